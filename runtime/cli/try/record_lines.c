/* One JSON object a line, or an indented one that starts with a line of only "{", as rpk and jq
 * print them. */
#include "cli/try/input.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"

#define LINE_MAX_MB 256
#define BLANKS " \t\r\n"
#define UTF8_MARK "\xef\xbb\xbf"

/* Appends to the text. */
static enum line_result read_line(struct record_lines *lines, struct error *error) {
    size_t start = lines->size;
    lines->count++;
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
    if (lines->size == start) {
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

static bool is_lone_bracket(const char *line) {
    line += strspn(line, BLANKS);
    return (*line == '{' || *line == '[') && line[1 + strspn(line + 1, BLANKS)] == '\0';
}

/* The indented lines that follow, and the one that closes them. */
static enum line_result read_indented(struct record_lines *lines, struct error *error) {
    for (bool closed = false; !closed;) {
        int next = ungetc(getc_unlocked(lines->file), lines->file);
        closed = next == '}' || next == ']';
        if (!closed && next != ' ' && next != '\t') {
            break;
        }
        if (read_line(lines, error) == LINE_BROKEN) {
            return LINE_BROKEN;
        }
    }
    return LINE_RECORD;
}

static int parse(struct record_lines *lines, struct error *error) {
    struct raw_json json;
    if (!raw_json_read(&json, lines->text, lines->size)) {
        return error_set(
            error,
            "this is not JSON from byte %td on; write one JSON object on each line, as "
            "`jq -c` does, and give a value that is not plain JSON as a string or as "
            "\"value_base64\"",
            json.end - lines->text + 1);
    }
    return record_json_read(&lines->parsed, json, lines->default_topic, (int64_t)lines->number - 1,
                            error);
}

enum line_result record_lines_next(struct record_lines *lines, struct error *error) {
    enum line_result result;
    do {
        lines->size = 0;
        result = read_line(lines, error);
    } while (result == LINE_RECORD && strspn(lines->text, BLANKS) == lines->size);
    lines->number = lines->count;
    if (result == LINE_RECORD && is_lone_bracket(lines->text)) {
        result = read_indented(lines, error);
    }
    return result == LINE_RECORD && parse(lines, error) != 0 ? LINE_BAD : result;
}

void record_lines_free(struct record_lines *lines) {
    free(lines->parsed.headers);
    free(lines->parsed.strings);
    free(lines->text);
}
