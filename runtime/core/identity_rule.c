#include "core/identity_rule.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/strings.h"

static int unescape_step(char *step, struct error *error) {
    char *out = step;
    for (const char *in = step; *in != '\0'; in++) {
        if (*in != '~') {
            *out++ = *in;
        } else if (in[1] == '0' || in[1] == '1') {
            *out++ = *++in == '0' ? '~' : '/';
        } else {
            return error_set(error, "in a JSON pointer, write ~0 for ~ and ~1 for /");
        }
    }
    *out = '\0';
    return 0;
}

/* RFC 6901. The empty pointer is the whole value. */
static int parse_pointer(struct part *part, struct error *error) {
    const char *rest = part->argument;
    if (*rest != '\0' && *rest != '/') {
        return error_set(error, "a JSON pointer starts with /, as in json:/order/id");
    }
    while (*rest++ == '/') {
        size_t length = strcspn(rest, "/");
        char *step = xasprintf("%.*s", (int)length, rest);
        part->steps = xreallocarray(part->steps, part->step_count + 1, sizeof *part->steps);
        part->steps[part->step_count++] = step;
        if (unescape_step(step, error) != 0) {
            return -1;
        }
        rest += length;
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

/* Whether a second part follows, behind something other than a comma. */
static bool runs_on(const char *name) {
    static const char *const patterns[] = {
        "*[ ;+|&]json:/*", "*[ ;+|&]header:*", "*;", "*[;+|&]key", "*[;+|&] key",
        "*[;+|&]topic",    "*[;+|&] topic",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (fnmatch(patterns[i], name, 0) == 0) {
            return true;
        }
    }
    return false;
}

static int parse_part(struct part *part, struct error *error) {
    if (runs_on(part->name)) {
        return error_set(error, "separate the parts with commas");
    }
    if (strcmp(part->name, "position") == 0) {
        part->kind = PART_POSITION;
        return 0;
    }
    if (strcmp(part->name, "topic") == 0) {
        part->kind = PART_TOPIC;
        return 0;
    }
    if (strcmp(part->name, "key") == 0) {
        part->kind = PART_KEY;
        return 0;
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
        struct part *part = &rule->parts[i];
        for (size_t step = 0; step < part->step_count; step++) {
            free(part->steps[step]);
        }
        free(part->steps);
        free(part->name);
    }
    free(rule);
}
