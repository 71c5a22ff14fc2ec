/* One JSON object a line. A member that is not understood is an error, since a misspelt "value"
 * would otherwise run the handler on a tombstone. */
#include "cli/record_lines.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"

#define LINE_MAX_MB 256
#define BLANKS " \t\r\n"
#define UTF8_MARK "\xef\xbb\xbf"
#define EXAMPLE "{\"key\":\"k\",\"value\":{...}}"

static const char *const record_members[] = {
    "key",       "key_base64", "value",     "value_base64", "headers", "topic",
    "partition", "offset",     "timestamp", "attempt",      "note",    NULL,
};
static const char *const header_members[] = {"name", "value", "value_base64", NULL};

static enum line_result read_line(struct record_lines *lines, struct error *error) {
    lines->size = 0;
    lines->number++;
    for (int byte = 0; byte != '\n' && (byte = getc_unlocked(lines->file)) != EOF;) {
        if (lines->size >= (size_t)LINE_MAX_MB << 20) {
            error_set(error, "the line is longer than %d MB; put one record on each", LINE_MAX_MB);
            return LINE_BROKEN;
        }
        if (lines->size + 2 > lines->capacity) {
            lines->capacity = 2 * lines->capacity + BUFSIZ;
            lines->text = xreallocarray(lines->text, lines->capacity, 1);
        }
        lines->text[lines->size++] = (char)byte;
    }
    if (ferror(lines->file)) {
        error_set(error, "%s; name a file of JSON Lines, or - for standard input", strerror(errno));
        return LINE_BROKEN;
    }
    if (lines->size == 0) {
        return LINE_END;
    }
    lines->text[lines->size] = '\0';
    if (strncmp(lines->text, "\xff\xfe", 2) == 0 || strncmp(lines->text, "\xfe\xff", 2) == 0) {
        error_set(error, "the file is UTF-16; save it as UTF-8");
        return LINE_BROKEN;
    }
    if (strncmp(lines->text, UTF8_MARK, strlen(UTF8_MARK)) == 0) {
        memset(lines->text, ' ', strlen(UTF8_MARK));
    }
    return LINE_RECORD;
}

static const char *unknown_member(json_t *object, const char *const *known) {
    const char *name;
    json_t *member;
    json_object_foreach (object, name, member) {
        const char *const *match = known;
        while (*match != NULL && strcmp(*match, name) != 0) {
            match++;
        }
        if (*match == NULL) {
            return name;
        }
    }
    return NULL;
}

static bool decode_base64(struct record_lines *lines, const json_t *string, struct bytes *bytes) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const char *text = json_string_value(string);
    size_t length = strspn(text, digits);
    if (length + strspn(text + length, "=") != json_string_length(string) || length % 4 == 1) {
        return false;
    }
    unsigned char *out = lines->decoded + lines->decoded_size;
    size_t size = 0;
    uint32_t bits = 0;
    for (size_t i = 0; i < length; i++) {
        bits = bits << 6 | (uint32_t)(strchr(digits, text[i]) - digits);
        if (i % 4 != 0) {
            out[size++] = (unsigned char)(bits >> (6 - 2 * (i % 4)));
        }
    }
    lines->decoded_size += size;
    *bytes = (struct bytes){out, size};
    return true;
}

/* The JSON value that starts `text`, and where it ends. The line is known to be valid. */
static json_t *load_prefix(const char *text, const char *line_end, const char **end) {
    json_error_t where;
    json_t *json = json_loadb(text, (size_t)(line_end - text),
                              JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &where);
    *end = text + where.position;
    return json;
}

/* A member of the line as it was written. Encoding it afresh would turn 19.99 into 19.989999... */
static struct bytes source_of(const struct record_lines *lines, const char *name) {
    const char *line_end = lines->text + lines->size;
    const char *end = strchr(lines->text, '{') + 1;
    for (;;) {
        json_t *member = load_prefix(strchr(end, '"'), line_end, &end);
        bool wanted = strcmp(json_string_value(member), name) == 0;
        json_decref(member);
        const char *start = end + strspn(end, BLANKS ":");
        json_decref(load_prefix(start, line_end, &end));
        if (wanted) {
            return (struct bytes){start, (size_t)(end - start)};
        }
    }
}

static struct bytes string_bytes(const json_t *string) {
    return (struct bytes){json_string_value(string), json_string_length(string)};
}

/* Reads `name` or `name`_base64. With neither, the bytes are null. */
static int read_bytes(struct record_lines *lines, const json_t *object, const char *name,
                      struct bytes *bytes, struct error *error) {
    char coded_name[32];
    snprintf(coded_name, sizeof coded_name, "%s_base64", name);
    const json_t *plain = json_object_get(object, name);
    const json_t *coded = json_object_get(object, coded_name);
    *bytes = string_bytes(plain);
    if (plain != NULL && coded != NULL) {
        return error_set(error, "\"%s\" and \"%s\" are both given; keep one", name, coded_name);
    }
    if (coded != NULL && !json_is_null(coded) &&
        !(json_is_string(coded) && decode_base64(lines, coded, bytes))) {
        return error_set(error, "\"%s\" is not base64; give a string as `base64 -w0` writes it",
                         coded_name);
    }
    if (plain != NULL && !json_is_null(plain) && !json_is_string(plain)) {
        if (object != lines->json) {
            return error_set(error, "a header's value must be a string or null; put it in quotes");
        }
        *bytes = source_of(lines, name);
    }
    return 0;
}

static bool is_c_string(const json_t *json) {
    return json_is_string(json) && strlen(json_string_value(json)) == json_string_length(json);
}

static int read_header(struct record_lines *lines, json_t *item, struct header *header,
                       struct error *error) {
    const json_t *name = json_object_get(item, "name");
    if (!is_c_string(name) || unknown_member(item, header_members) != NULL) {
        return error_set(error, "write each header as {\"name\":\"n\",\"value\":\"v\"}");
    }
    header->name = json_string_value(name);
    return read_bytes(lines, item, "value", &header->value, error);
}

/* Turns the short form, an object, into the array that it stands for. */
static json_t *header_array(json_t *line) {
    json_t *headers = json_object_get(line, "headers");
    if (json_is_object(headers)) {
        json_t *array = json_array();
        const char *name;
        json_t *value;
        json_object_foreach (headers, name, value) {
            json_array_append_new(array, json_pack("{ss sO}", "name", name, "value", value));
        }
        json_object_set_new(line, "headers", array);
        return array;
    }
    return headers;
}

static int read_headers(struct record_lines *lines, struct error *error) {
    json_t *array = header_array(lines->json);
    if (array != NULL && !json_is_null(array) && !json_is_array(array)) {
        return error_set(error, "\"headers\" must be an array or an object, such as {\"n\":\"v\"}");
    }
    size_t count = json_array_size(array);
    lines->headers = xreallocarray(lines->headers, count, sizeof *lines->headers);
    for (size_t i = 0; i < count; i++) {
        if (read_header(lines, json_array_get(array, i), &lines->headers[i], error) != 0) {
            return error_wrap(error, "header %zu", i + 1);
        }
    }
    lines->record.headers = lines->headers;
    lines->record.header_count = count;
    return 0;
}

/* Leaves `number` alone if the member is absent. */
static int read_number(const json_t *line, const char *name, int64_t least, int64_t most,
                       int64_t *number, struct error *error) {
    const json_t *member = json_object_get(line, name);
    if (member == NULL) {
        return 0;
    }
    *number = json_integer_value(member);
    if (!json_is_integer(member) || *number < least || *number > most) {
        return error_set(error, "\"%s\" must be a whole number from %lld to %lld, without quotes",
                         name, (long long)least, (long long)most);
    }
    return 0;
}

static int read_position(struct record_lines *lines, struct error *error) {
    struct record *record = &lines->record;
    const json_t *topic = json_object_get(lines->json, "topic");
    if (topic != NULL && !is_c_string(topic)) {
        return error_set(error, "\"topic\" must be a name in quotes");
    }
    record->topic = topic != NULL ? json_string_value(topic) : lines->default_topic;
    record->offset = (int64_t)lines->number - 1;
    record->timestamp_ms = clock_wall_ms();
    int64_t partition = 0;
    int64_t attempt = 1;
    if (read_number(lines->json, "partition", 0, INT32_MAX, &partition, error) != 0 ||
        read_number(lines->json, "offset", 0, INT64_MAX, &record->offset, error) != 0 ||
        read_number(lines->json, "timestamp", -1, INT64_MAX, &record->timestamp_ms, error) != 0 ||
        read_number(lines->json, "attempt", 1, INT32_MAX, &attempt, error) != 0) {
        return -1;
    }
    record->partition = (int32_t)partition;
    lines->attempt = (int32_t)attempt;
    lines->has_position = topic != NULL && json_object_get(lines->json, "partition") != NULL &&
                          json_object_get(lines->json, "offset") != NULL;
    return 0;
}

static int parse_line(struct record_lines *lines, struct error *error) {
    json_error_t cause;
    json_decref(lines->json);
    lines->json = json_loadb(lines->text, lines->size,
                             JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &cause);
    if (lines->json == NULL) {
        return error_set(error,
                         "column %d: %s; write one JSON object on each line, as `jq -c` does, and "
                         "give a value that is not plain JSON as a string or as \"value_base64\"",
                         cause.column, cause.text);
    }
    if (!json_is_object(lines->json)) {
        return error_set(error, "this is not an object; write each record as " EXAMPLE);
    }
    const char *unknown = unknown_member(lines->json, record_members);
    if (unknown != NULL) {
        return error_set(error,
                         "a record has no member \"%.100s\"; put the event under \"value\", as in "
                         "%s, or see `weir try --help`",
                         unknown, EXAMPLE);
    }
    lines->decoded = xreallocarray(lines->decoded, lines->size, 1);
    lines->decoded_size = 0;
    if (read_bytes(lines, lines->json, "key", &lines->record.key, error) != 0 ||
        read_bytes(lines, lines->json, "value", &lines->record.value, error) != 0 ||
        read_headers(lines, error) != 0) {
        return -1;
    }
    return read_position(lines, error);
}

enum line_result record_lines_next(struct record_lines *lines, struct error *error) {
    enum line_result result;
    do {
        result = read_line(lines, error);
    } while (result == LINE_RECORD && strspn(lines->text, BLANKS) == lines->size);
    return result == LINE_RECORD && parse_line(lines, error) != 0 ? LINE_BAD : result;
}

void record_lines_free(struct record_lines *lines) {
    json_decref(lines->json);
    free(lines->text);
    free(lines->headers);
    free(lines->decoded);
}
