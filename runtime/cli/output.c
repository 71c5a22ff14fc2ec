#include "cli/output.h"

#include <stdarg.h>
#include <string.h>

#include "admin/table.h"
#include "base/alloc.h"
#include "base/base64.h"
#include "base/invariant.h"
#include "base/text.h"
#include "config/units.h"

int read_timeout(const struct invocation *invocation, const char *fallback, int *timeout_ms,
                 struct error *error) {
    const char *text = cli_option(invocation, "timeout");
    int64_t ms = 0;
    if (!amount_parse(MEASURE_TIME, text != NULL ? text : fallback, &ms) || ms == 0 || ms > HOUR) {
        return error_set(error, "--timeout takes a duration from 1ms to 1h, such as 30s");
    }
    *timeout_ms = (int)ms;
    return 0;
}

void print_line(FILE *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprint(out, format, arguments);
    va_end(arguments);
    fputc('\n', out);
}

void print_json(json_t *json) {
    json_dumpf(json, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(json);
}

void print_rows(const json_t *rows, const char *alignment, const char *heading,
                const char *const *members) {
    if (json_array_size(rows) == 0) {
        return;
    }
    struct table table = {.alignment = alignment};
    table_add_row(&table, heading);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        for (size_t column = 0; alignment[column] != '\0'; column++) {
            const json_t *cell = json_object_get(json_array_get(rows, i), members[column]);
            if (json_is_integer(cell)) {
                table_add(&table, "%" JSON_INTEGER_FORMAT, json_integer_value(cell));
            } else {
                table_add(&table, "%s",
                          json_string_length(cell) > 0 ? json_string_value(cell) : "-");
            }
        }
    }
    putchar('\n');
    table_print(&table, stdout);
}

json_t *json_clean_string(const char *text) {
    char *clean = xstrdup(text);
    text_clean(clean, strlen(text) + 1, text);
    json_t *json = json_string(clean);
    free(clean);
    return json;
}

json_t *json_known(int64_t number) {
    return number < 0 ? json_null() : json_integer(number);
}

static json_t *base64_of(struct bytes bytes) {
    struct builder text = {0};
    base64_encode(&text, bytes.data, bytes.size);
    json_t *json = json_stringn_nocheck(text.data, text.size);
    free(text.data);
    return json;
}

void json_set_bytes(json_t *object, const char *name, const char *coded_name, struct bytes bytes) {
    if (bytes.data == NULL) {
        json_object_set_new(object, name, json_null());
        return;
    }
    bool has_nul = memchr(bytes.data, '\0', bytes.size) != NULL;
    json_t *plain = has_nul ? NULL : json_stringn(bytes.data, bytes.size);
    json_object_set_new(object, plain != NULL ? name : coded_name,
                        plain != NULL ? plain : base64_of(bytes));
}

json_t *json_headers(const struct header *items, size_t count) {
    json_t *headers = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *header = json_pack("{so}", "name", json_clean_string(items[i].name));
        json_set_bytes(header, "value", "value_base64", items[i].value);
        json_array_append_new(headers, header);
    }
    return headers;
}

void json_add_dumped(struct builder *out, json_t *json, size_t trimmed_start, size_t trimmed_end) {
    char *text = json_dumps(json, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    INVARIANT(text != NULL);
    builder_add(out, text + trimmed_start, strlen(text) - trimmed_start - trimmed_end);
    free(text);
    json_decref(json);
}

/* Control characters lie only between tokens, and characters above ASCII only in strings. */
void json_add_as_ascii(struct builder *out, struct bytes json) {
    const unsigned char *bytes = json.data;
    for (size_t i = 0, end = 0; i < json.size; i = MAX(end, i + 1)) {
        for (end = i; end < json.size && bytes[end] >= 0x80;) {
            end++;
        }
        if (end > i) {
            json_add_dumped(out, json_stringn((const char *)bytes + i, end - i), 1, 1);
        } else if (bytes[i] >= ' ') {
            builder_add(out, bytes + i, 1);
        }
    }
}

enum exit_status finish_output(enum exit_status status) {
    if (fflush(stdout) != 0 || ferror(stdout)) {
        return cli_fail(EXIT_FAILED, "could not write all of the output; is the disk full?");
    }
    return status;
}
