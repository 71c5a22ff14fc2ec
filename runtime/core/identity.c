/* An identity is XXH3-128 of a series of fields: each part's name, then its value. A field is a
 * type letter and eight bytes, which are a number or the length of the bytes that follow, so no two
 * series give the same input. */
#include "core/identity.h"

#include <endian.h>
#include <jansson.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/alloc.h"
#include "base/strings.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum part_kind {
    PART_POSITION,
    PART_TOPIC,
    PART_KEY,
    PART_HEADER,
    PART_JSON,
};

struct part {
    enum part_kind kind;
    char *name;           /* "key", "header:NAME" and so on, with the kind in lower case */
    const char *argument; /* within the name: what follows the colon */
    char *steps;          /* of a JSON pointer, unescaped, with a NUL for each slash */
    size_t step_count;
};

struct identity_rule {
    struct part parts[IDENTITY_MAX_PARTS];
    size_t count;
};

/* Parsing a rule. */

/* RFC 6901. The empty pointer is the whole value. */
static int parse_pointer(struct part *part, struct error *error) {
    const char *in = part->argument;
    if (*in != '\0' && *in != '/') {
        return error_set(error, "a JSON pointer starts with /, as in json:/order/id");
    }
    part->steps = xcalloc(strlen(in) + 1, 1);
    for (char *out = part->steps; *in != '\0'; in++, out++) {
        if (*in == '/') {
            part->step_count++;
        } else if (*in != '~') {
            *out = *in;
        } else if (in[1] == '0' || in[1] == '1') {
            *out = *++in == '0' ? '~' : '/';
        } else {
            return error_set(error, "in a JSON pointer, write ~0 for ~ and ~1 for /");
        }
    }
    return 0;
}

static int check_header_name(const char *name, struct error *error) {
    if (name[0] == '\0') {
        return error_set(error, "name the header, as in header:event-id");
    }
    if (name[0] == '"' || name[0] == '\'') {
        return error_set(error, "a header's name takes no quotes; remove them");
    }
    if (starts_with(name, "weir.")) {
        return error_set(error,
                         "headers that start with weir. are weir's own; name the producer's");
    }
    return 0;
}

static char *canonical_name(const char *text, size_t length) {
    size_t kind_length = MIN(strcspn(text, ":"), length);
    char *kind = trimmed_copy(text, kind_length);
    lower_case(kind);
    if (kind_length == length) {
        return kind;
    }
    char *argument = trimmed_copy(text + kind_length + 1, length - kind_length - 1);
    char *name = xasprintf("%s:%s", kind, argument);
    free(kind);
    free(argument);
    return name;
}

static int parse_part(struct part *part, struct error *error) {
    /* A second part follows, behind something other than a comma. */
    if (MATCHES(part->name, "*[ ;+|&]json:/*", "*[ ;+|&]header:*", "*;", "*[;+|&]key",
                "*[;+|&] key", "*[;+|&]topic", "*[;+|&] topic")) {
        return error_set(error, "separate the parts with commas");
    }
    static const char *const plain[] = {
        [PART_POSITION] = "position", [PART_TOPIC] = "topic", [PART_KEY] = "key"};
    for (part->kind = 0; part->kind < COUNT_OF(plain); part->kind++) {
        if (strcmp(part->name, plain[part->kind]) == 0) {
            return 0;
        }
    }
    if (starts_with(part->name, "header:")) {
        part->kind = PART_HEADER;
        part->argument = part->name + strlen("header:");
        return check_header_name(part->argument, error);
    }
    if (starts_with(part->name, "json:")) {
        part->kind = PART_JSON;
        part->argument = part->name + strlen("json:");
        return parse_pointer(part, error);
    }
    return error_set(error, "expected position, topic, key, header:NAME or json:/pointer, with "
                            "commas between the parts");
}

static size_t count_parts(const struct identity_rule *rule, enum part_kind kind) {
    size_t count = 0;
    for (size_t i = 0; i < rule->count; i++) {
        count += rule->parts[i].kind == kind;
    }
    return count;
}

bool identity_rule_names_topic(const struct identity_rule *rule) {
    return count_parts(rule, PART_TOPIC) + count_parts(rule, PART_POSITION) > 0;
}

static int parse_parts(struct identity_rule *rule, const char *text, struct error *error) {
    while (*(text += strspn(text, ", \t")) != '\0') {
        if (rule->count == IDENTITY_MAX_PARTS) {
            return error_set(error, "more than the limit of %d parts", IDENTITY_MAX_PARTS);
        }
        size_t length = strcspn(text, ",");
        struct part *part = &rule->parts[rule->count++];
        part->name = canonical_name(text, length);
        if (parse_part(part, error) != 0) {
            return error_wrap(error, "part %zu", rule->count);
        }
        text += length;
    }
    if (rule->count == 0) {
        return error_set(error, "name a part, such as position or key");
    }
    if (count_parts(rule, PART_TOPIC) == rule->count) {
        return error_set(error, "all the records of a topic would be copies; add the part that "
                                "tells events apart, as in topic, json:/event_id");
    }
    return 0;
}

struct identity_rule *identity_rule_parse(const char *text, struct error *error) {
    struct identity_rule *rule = xcalloc(1, sizeof *rule);
    if (parse_parts(rule, text, error) != 0) {
        identity_rule_free(rule);
        return NULL;
    }
    return rule;
}

void identity_rule_free(struct identity_rule *rule) {
    for (size_t i = 0; rule != NULL && i < rule->count; i++) {
        free(rule->parts[i].steps);
        free(rule->parts[i].name);
    }
    free(rule);
}

/* Hashing a record. */

enum field_type {
    FIELD_NAME = 'p',
    FIELD_NULL = 'n',
    FIELD_BYTES = 's',
    FIELD_INTEGER = 'i',
    FIELD_BOOLEAN = 'b',
};

struct digest {
    XXH3_state_t state;
    const struct record *record;
    json_t *document; /* the value, from the first pointer on */
};

static void add_number(struct digest *digest, enum field_type type, int64_t number) {
    uint64_t big_endian = htobe64((uint64_t)number);
    uint8_t field[1 + sizeof big_endian] = {(uint8_t)type};
    memcpy(field + 1, &big_endian, sizeof big_endian);
    XXH3_128bits_update(&digest->state, field, sizeof field);
}

static void add_bytes(struct digest *digest, enum field_type type, struct bytes bytes) {
    if (bytes.data == NULL) {
        add_number(digest, FIELD_NULL, 0);
        return;
    }
    add_number(digest, type, (int64_t)bytes.size);
    XXH3_128bits_update(&digest->state, bytes.data, bytes.size);
}

static void add_text(struct digest *digest, enum field_type type, const char *text) {
    add_bytes(digest, type, (struct bytes){text, strlen(text)});
}

/* More than the offset, since a topic that is created again reuses its offsets. */
static void add_position(struct digest *digest) {
    const struct record *record = digest->record;
    add_text(digest, FIELD_BYTES, record->topic);
    add_number(digest, FIELD_INTEGER, record->partition);
    add_number(digest, FIELD_INTEGER, record->offset);
    add_number(digest, FIELD_INTEGER, record->timestamp_ms);
    add_bytes(digest, FIELD_BYTES, record->key);
    add_bytes(digest, FIELD_BYTES, record->value);
}

#define LITERAL(text)                                                                              \
    { text, sizeof(text) - 1 }

/* What a UUID or a time that was never set is written as. No producer picks these for an event,
 * as it may pick 0 or false. */
static bool is_zero_value(struct bytes bytes) {
    static const struct bytes zero_values[] = {
        LITERAL("00000000-0000-0000-0000-000000000000"),
        LITERAL("00000000000000000000000000000000"),
        LITERAL("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"),
        LITERAL("0001-01-01T00:00:00Z"),
        LITERAL("0001-01-01T00:00:00"),
        LITERAL("0001-01-01T00:00:00+00:00"),
    };
    for (size_t i = 0; i < COUNT_OF(zero_values); i++) {
        if (bytes.size == zero_values[i].size &&
            memcmp(bytes.data, zero_values[i].data, bytes.size) == 0) {
            return true;
        }
    }
    return false;
}

/* The functions that return text return NULL, or what is wrong with the part. */

static const char *add_if_set(struct digest *digest, struct bytes bytes) {
    if (bytes.data == NULL) {
        return "it is null";
    }
    if (bytes.size == 0) {
        return "it is empty";
    }
    if (is_zero_value(bytes)) {
        return "it is the zero value of a UUID or a time";
    }
    add_bytes(digest, FIELD_BYTES, bytes);
    return NULL;
}

static const char *add_header(struct digest *digest, const char *name) {
    const struct record *record = digest->record;
    for (size_t i = record->header_count; i-- > 0;) {
        if (strcmp(record->headers[i].name, name) == 0) {
            return add_if_set(digest, record->headers[i].value);
        }
    }
    return "it is missing";
}

/* jansson's own words quote the input. */
static const char *describe(const json_error_t *error) {
    switch (json_error_code(error)) {
    case json_error_stack_overflow:
        return "the value is nested too deeply";
    case json_error_duplicate_key:
        return "the value has an object in which a name repeats";
    case json_error_numeric_overflow:
        return "the value has a number that is out of range";
    default:
        return "the value is not valid JSON";
    }
}

static const char *parse_value(struct digest *digest) {
    const char *text = digest->record->value.data;
    size_t size = digest->record->value.size;
    if (text == NULL) {
        return "the value is null";
    }
    if (size > IDENTITY_MAX_JSON_BYTES) {
        return "the value is over the limit of 1MB; put the id in a header";
    }
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (size >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0) {
        text += mark;
        size -= mark;
    }
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES;
    json_error_t error;
    digest->document = json_loadb(text, size, flags, &error);
    if (digest->document == NULL && json_error_code(&error) == json_error_numeric_overflow) {
        /* One huge integer spoils the document's numbers, but need not spoil its strings. */
        digest->document = json_loadb(text, size, flags | JSON_DECODE_INT_AS_REAL, &error);
    }
    return digest->document != NULL ? NULL : describe(&error);
}

static const json_t *follow(const json_t *node, const char *step) {
    if (!json_is_array(node)) {
        return json_object_get(node, step);
    }
    size_t digits = strspn(step, "0123456789");
    bool is_index = digits > 0 && step[digits] == '\0' && (step[0] != '0' || digits == 1);
    return is_index ? json_array_get(node, strtoul(step, NULL, 10)) : NULL;
}

static const char *add_node(struct digest *digest, const json_t *node) {
    switch (json_typeof(node)) {
    case JSON_STRING:
        return add_if_set(digest,
                          (struct bytes){json_string_value(node), json_string_length(node)});
    case JSON_INTEGER:
        add_number(digest, FIELD_INTEGER, json_integer_value(node));
        return NULL;
    case JSON_TRUE:
    case JSON_FALSE:
        add_number(digest, FIELD_BOOLEAN, json_is_true(node));
        return NULL;
    case JSON_REAL: /* different texts round to the same double */
        return "the number cannot be read exactly; send it as a string";
    case JSON_NULL:
        return "it is null";
    default:
        return "it is an object or an array; point at its members";
    }
}

static const char *add_pointer(struct digest *digest, const struct part *part) {
    const char *problem = digest->document == NULL ? parse_value(digest) : NULL;
    if (problem != NULL) {
        return problem;
    }
    const json_t *node = digest->document;
    const char *step = part->steps;
    for (size_t i = 0; i < part->step_count && node != NULL; i++) {
        step += strlen(step) + 1;
        node = follow(node, step);
    }
    return node != NULL ? add_node(digest, node) : "it is missing";
}

static const char *add_part(struct digest *digest, const struct part *part) {
    add_text(digest, FIELD_NAME, part->name);
    switch (part->kind) {
    case PART_KEY:
        return add_if_set(digest, digest->record->key);
    case PART_HEADER:
        return add_header(digest, part->argument);
    case PART_JSON:
        return add_pointer(digest, part);
    case PART_TOPIC:
        add_text(digest, FIELD_BYTES, digest->record->topic);
        break;
    case PART_POSITION:
        add_position(digest);
        break;
    }
    return NULL;
}

bool identity_of(const struct identity_rule *rule, const struct record *record,
                 struct identity *identity, struct error *why) {
    struct digest digest = {.record = record};
    XXH3_128bits_reset(&digest.state);
    const char *problem = NULL;
    for (size_t i = 0; i < rule->count && problem == NULL; i++) {
        problem = add_part(&digest, &rule->parts[i]);
        if (problem != NULL) {
            error_set(why, "%s: %s", rule->parts[i].name, problem);
            XXH3_128bits_reset(&digest.state);
            add_part(&digest, &(struct part){.kind = PART_POSITION, .name = "position"});
        }
    }
    json_decref(digest.document);

    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits_digest(&digest.state));
    memcpy(identity->bytes, hash.digest, sizeof identity->bytes);
    return problem == NULL;
}

static void put_hex(char *out, const unsigned char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        *out++ = "0123456789abcdef"[bytes[i] >> 4];
        *out++ = "0123456789abcdef"[bytes[i] & 15];
    }
    *out = '\0';
}

static XXH128_canonical_t hash_bytes(const void *data, size_t size) {
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(data, size));
    return hash;
}

void idempotency_prefix(const char *group, char prefix[IDEMPOTENCY_PREFIX_SIZE]) {
    XXH128_canonical_t hash = hash_bytes(group, strlen(group));
    put_hex(prefix, hash.digest, IDEMPOTENCY_PREFIX_SIZE / 2);
}

void idempotency_key(const char *group, const struct record *record,
                     char key[IDEMPOTENCY_KEY_SIZE]) {
    static const struct identity none;
    static const struct identity_rule by_position = {
        .parts = {{.kind = PART_POSITION, .name = "position"}}, .count = 1};
    struct {
        XXH128_canonical_t group;
        struct identity identity;
    } both = {hash_bytes(group, strlen(group)), record->identity};
    if (memcmp(&both.identity, &none, sizeof none) == 0) {
        identity_of(&by_position, record, &both.identity, NULL);
    }
    size_t prefix_bytes = IDEMPOTENCY_PREFIX_SIZE / 2;
    XXH128_canonical_t hash = hash_bytes(&both, sizeof both);
    memcpy(hash.digest, both.group.digest, prefix_bytes);
    put_hex(key, hash.digest, sizeof hash.digest);
}
