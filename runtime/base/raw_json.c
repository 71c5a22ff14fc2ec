/* The grammar is RFC 8259's. Nesting is tracked in a stack of its own, so it has no limit. */
#include "base/raw_json.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"

#define USUAL_DEPTH 64

static const char escapes[] = "\"\\/bfnrt", escaped[] = "\"\\/\b\f\n\r\t";

struct scan {
    const char *at, *end;
    char *closers; /* of the open arrays and objects */
    size_t depth, capacity;
    char usual_closers[USUAL_DEPTH];
};

static bool take(struct scan *scan, char wanted) {
    bool found = scan->at < scan->end && *scan->at == wanted;
    scan->at += found;
    return found;
}

static void skip_blanks(struct scan *scan) {
    while (scan->at < scan->end &&
           (*scan->at == ' ' || *scan->at == '\n' || *scan->at == '\r' || *scan->at == '\t')) {
        scan->at++;
    }
}

static bool take_mark(struct scan *scan, char wanted) {
    skip_blanks(scan);
    return take(scan, wanted);
}

static bool take_word(struct scan *scan, const char *word) {
    size_t length = strlen(word);
    bool found = (size_t)(scan->end - scan->at) >= length && memcmp(scan->at, word, length) == 0;
    scan->at += found ? length : 0;
    return found;
}

static bool take_digits(struct scan *scan) {
    const char *start = scan->at;
    while (scan->at < scan->end && *scan->at >= '0' && *scan->at <= '9') {
        scan->at++;
    }
    return scan->at > start;
}

static bool take_number(struct scan *scan) {
    take(scan, '-');
    if ((!take(scan, '0') && !take_digits(scan)) || (take(scan, '.') && !take_digits(scan))) {
        return false;
    }
    if (!take(scan, 'e') && !take(scan, 'E')) {
        return true;
    }
    if (!take(scan, '+')) {
        take(scan, '-');
    }
    return take_digits(scan);
}

/* After the backslash. */
static bool take_escape(struct scan *scan) {
    if (!take(scan, 'u')) {
        return scan->at < scan->end && *scan->at != '\0' && strchr(escapes, *scan->at++) != NULL;
    }
    for (int i = 0; i < 4; i++, scan->at++) {
        if (scan->at == scan->end || !isxdigit((unsigned char)*scan->at)) {
            return false;
        }
    }
    return true;
}

/* After the opening quote. */
static bool take_string(struct scan *scan) {
    do {
        const char *at = scan->at;
        while (at < scan->end && (unsigned char)*at >= ' ' && *at != '"' && *at != '\\') {
            at++;
        }
        scan->at = at;
        if (take(scan, '"')) {
            return true;
        }
    } while (take(scan, '\\') && take_escape(scan));
    return false;
}

static bool take_scalar(struct scan *scan) {
    if (take(scan, '"')) {
        return take_string(scan);
    }
    return take_word(scan, "true") || take_word(scan, "false") || take_word(scan, "null") ||
           take_number(scan);
}

static void descend(struct scan *scan, char closer) {
    if (scan->depth == scan->capacity) {
        char *more = memcpy(xmalloc(2 * scan->capacity), scan->closers, scan->depth);
        if (scan->closers != scan->usual_closers) {
            free(scan->closers);
        }
        scan->closers = more;
        scan->capacity *= 2;
    }
    scan->closers[scan->depth++] = closer;
}

/* Each turn takes the start of one value, and the ends of all that end with it. */
static bool take_value(struct scan *scan) {
    for (;;) {
        if (scan->depth > 0 && scan->closers[scan->depth - 1] == '}' &&
            !(take_mark(scan, '"') && take_string(scan) && take_mark(scan, ':'))) {
            return false;
        }
        char closer = take_mark(scan, '{') ? '}' : take(scan, '[') ? ']' : '\0';
        if (closer != '\0' && !take_mark(scan, closer)) {
            descend(scan, closer);
            continue;
        }
        if (closer == '\0' && !take_scalar(scan)) {
            return false;
        }
        while (scan->depth > 0 && take_mark(scan, scan->closers[scan->depth - 1])) {
            scan->depth--;
        }
        if (scan->depth == 0 || !take(scan, ',')) {
            return scan->depth == 0;
        }
    }
}

/* The value that comes next, whatever follows it. */
static bool read_value(struct scan *scan, struct raw_json *json) {
    scan->closers = scan->usual_closers;
    scan->capacity = USUAL_DEPTH;
    skip_blanks(scan);
    json->start = scan->at;
    bool found = take_value(scan);
    json->end = scan->at;
    if (scan->closers != scan->usual_closers) {
        free(scan->closers);
    }
    return found;
}

bool raw_json_read(struct raw_json *json, const char *text, size_t size) {
    struct scan scan = {.at = text, .end = text + size};
    bool found = read_value(&scan, json);
    skip_blanks(&scan);
    if (found && scan.at != scan.end) {
        json->end = scan.at;
        return false;
    }
    return found;
}

bool raw_json_next(struct raw_json container, struct raw_json *item) {
    struct scan scan = {.at = item->start != NULL ? item->end : container.start + 1,
                        .end = container.end - 1};
    if (!take_mark(&scan, ',')) {
        take(&scan, ':');
    }
    return read_value(&scan, item);
}

/* The number in a \uXXXX. */
static uint32_t code_at(const char *escape) {
    char digits[5] = "";
    return (uint32_t)strtoul(memcpy(digits, escape + 2, 4), NULL, 16);
}

static char *put_utf8(char *out, uint32_t code) {
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(leads[more] | code >> 6 * more);
    while (more-- > 0) {
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    }
    return out;
}

size_t raw_json_unquote(struct raw_json string, char *out) {
    char *end = out;
    for (const char *at = string.start + 1; at < string.end - 1;) {
        if (*at != '\\') {
            *end++ = *at++;
        } else if (at[1] != 'u') {
            *end++ = escaped[strchr(escapes, at[1]) - escapes];
            at += 2;
        } else {
            uint32_t code = code_at(at);
            at += 6;
            if ((code & 0xfc00) == 0xd800 && at[0] == '\\' && at[1] == 'u' &&
                (code_at(at) & 0xfc00) == 0xdc00) {
                code = 0x10000 + ((code & 0x3ff) << 10 | (code_at(at) & 0x3ff));
                at += 6;
            }
            end = put_utf8(end, code);
        }
    }
    *end = '\0';
    return (size_t)(end - out);
}
