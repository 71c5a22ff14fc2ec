#include "tests/support/http/trial.h"

#include <stdio.h>

void expect_header(int request, const char *lines) {
    const char *head = app_request(request).head, *whole = formatted("\r\n%s\r\n", lines);
    ASSERT_HAS(head, whole);
}

const char *header_of(int request, const char *name) {
    const char *start = formatted("\r\n%s: ", name);
    const char *line = strcasestr(app_request(request).head, start);
    const char *value = line != NULL ? line + strlen(start) : NULL;
    return value != NULL ? keep(strndup(value, strcspn(value, "\r"))) : NULL;
}

void use_url(const char *url) {
    configure("main", "handler = %s", url);
    unconfigure("handler", "folder");
}

const char *try_lines(const char *lines) {
    const char *path = in_folder("records.jsonl");
    FILE *file = fopen(path, "we");
    ck_assert_ptr_nonnull(file);
    fputs(lines, file);
    ck_assert_int_eq(fclose(file), 0);
    the.bootstrap = "unused";
    struct printed printed = weir_command(NULL, WORDS("try", path));
    return formatted("%s%s", printed.output, printed.errors);
}

const char *try_value(const char *value) {
    json_t *record = json_pack("{ss}", "value", value);
    const char *line = keep(json_dumps(record, 0));
    json_decref(record);
    return try_lines(line);
}

void expect_outcome(const char *output, int line, const char *outcome, const char *text) {
    const char *start = formatted("line %-4d %s ", line, outcome);
    ASSERT_HAS(output, start);
    start = strstr(output, start);
    const char *whole_line = keep(strndup(start, strcspn(start, "\n") + 1));
    ASSERT_HAS(whole_line, text);
}
