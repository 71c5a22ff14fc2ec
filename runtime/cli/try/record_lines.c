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
static enum line_result read_line(struct record_lines *lines, struct input_line *line,
                                  struct error *error) {
    size_t start = line->size;
    lines->count++;
    for (int byte = 0; byte != '\n' && (byte = getc_unlocked(lines->file)) != EOF;) {
        if (line->size >= (size_t)LINE_MAX_MB << 20) {
            error_set(error, "the line is longer than %d MB; put one record on each", LINE_MAX_MB);
            return LINE_BROKEN;
        }
        if (line->size + 2 > line->capacity) {
            line->capacity = 2 * line->capacity + BUFSIZ;
            line->text = xreallocarray(line->text, line->capacity, 1);
        }
        line->text[line->size++] = (char)byte;
    }
    if (ferror(lines->file)) {
        error_set(error, "%s; name a file of JSON Lines, or - for standard input", strerror(errno));
        return LINE_BROKEN;
    }
    if (line->size == start) {
        return LINE_END;
    }
    line->text[line->size] = '\0';
    if (strncmp(line->text, "\xff\xfe", 2) == 0 || strncmp(line->text, "\xfe\xff", 2) == 0) {
        error_set(error, "the file is UTF-16; save it as UTF-8");
        return LINE_BROKEN;
    }
    if (strncmp(line->text, UTF8_MARK, strlen(UTF8_MARK)) == 0) {
        memset(line->text, ' ', strlen(UTF8_MARK));
    }
    return LINE_RECORD;
}

static bool is_lone_bracket(const char *line) {
    line += strspn(line, BLANKS);
    return (*line == '{' || *line == '[') && line[1 + strspn(line + 1, BLANKS)] == '\0';
}

/* The indented lines that follow, and the one that closes them. */
static enum line_result read_indented(struct record_lines *lines, struct input_line *line,
                                      struct error *error) {
    for (bool closed = false; !closed;) {
        int next = ungetc(getc_unlocked(lines->file), lines->file);
        closed = next == '}' || next == ']';
        if (!closed && next != ' ' && next != '\t') {
            break;
        }
        if (read_line(lines, line, error) == LINE_BROKEN) {
            return LINE_BROKEN;
        }
    }
    return LINE_RECORD;
}

static int parse(struct record_lines *lines, struct input_line *line, struct error *error) {
    struct raw_json json;
    if (!raw_json_read(&json, line->text, line->size)) {
        return error_set(
            error,
            "this is not JSON from byte %td on; write one JSON object on each line, as "
            "`jq -c` does, and give a value that is not plain JSON as a string or as "
            "\"value_base64\"",
            json.end - line->text + 1);
    }
    return record_json_read(&line->parsed, json, lines->default_topic, (int64_t)line->number - 1,
                            error);
}

enum line_result record_lines_next(struct record_lines *lines, struct input_line *line,
                                   struct error *error) {
    *line = (struct input_line){0};
    enum line_result result;
    do {
        line->size = 0;
        result = read_line(lines, line, error);
    } while (result == LINE_RECORD && strspn(line->text, BLANKS) == line->size);
    line->number = lines->count;
    if (result == LINE_RECORD && is_lone_bracket(line->text)) {
        result = read_indented(lines, line, error);
    }
    return result == LINE_RECORD && parse(lines, line, error) != 0 ? LINE_BAD : result;
}

void input_line_free(struct input_line *line) {
    free(line->parsed.headers);
    free(line->parsed.strings);
    free(line->text);
}
