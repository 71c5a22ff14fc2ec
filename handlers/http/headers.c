#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/raw_json.h"
#include "base/text.h"
#include "http/internal.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define CONTENT_TYPE "Content-Type"
#define USER_PREFIX "Weir-Header-"
#define PASSED_ON_MAX 1024

/* A record's header of such a name is also sent under that name, in place of a static one. */
static const char *const passed_on[] = {CONTENT_TYPE, "traceparent", "tracestate"};

struct lines {
    struct curl_slist *first, *last;
    char *line; /* with room for the longest */
};

bool is_plain_text(const void *data, size_t size) {
    for (const unsigned char *byte = data; size > 0; byte++, size--) {
        if ((*byte < ' ' || *byte > '~') && *byte != '\t') {
            return false;
        }
    }
    return true;
}

static bool is_unreserved(unsigned char byte) {
    return (byte < 128 && isalnum(byte)) || byte == '-' || byte == '.' || byte == '_' ||
           byte == '~';
}

static weir_bytes bytes_of(const char *text) {
    return (weir_bytes){text, strlen(text)};
}

static size_t encoded_size(weir_bytes bytes) {
    const unsigned char *data = bytes.data;
    size_t size = bytes.size;
    for (size_t i = 0; i < bytes.size && size <= RECORD_HEADERS_MAX; i++) {
        size += is_unreserved(data[i]) ? 0 : 2;
    }
    return size;
}

/* Returns the end, as stpcpy does. */
static char *encode(char *out, weir_bytes bytes) {
    static const char digits[] = "0123456789ABCDEF";
    const unsigned char *data = bytes.data;
    for (size_t i = 0; i < bytes.size; i++) {
        if (is_unreserved(data[i])) {
            *out++ = (char)data[i];
        } else {
            *out++ = '%';
            *out++ = digits[data[i] / 16];
            *out++ = digits[data[i] % 16];
        }
    }
    *out = '\0';
    return out;
}

/* libcurl drops "Name:", and sends "Name;" as a header without a value. */
static const char *separator_before(size_t value_size) {
    return value_size > 0 ? ": " : ";";
}

static struct curl_slist *append(struct curl_slist *list, const char *line) {
    list = curl_slist_append(list, line);
    if (list == NULL) {
        abort();
    }
    return list;
}

struct curl_slist *headers_add_static(struct curl_slist *list, const char *name,
                                      const char *value) {
    value += strspn(value, " \t");
    char *line = xasprintf("%s%s%s", name, separator_before(strlen(value)), value);
    list = append(list, line);
    free(line);
    return list;
}

/* libcurl would walk the whole list for each line. */
static void add_line(struct lines *builder, const char *line) {
    struct curl_slist *node = append(NULL, line);
    *(builder->last != NULL ? &builder->last->next : &builder->first) = node;
    builder->last = node;
}

static void add_number(struct lines *builder, const char *name, int64_t number) {
    char line[64];
    snprintf(line, sizeof line, "%s: %" PRId64, name, number);
    add_line(builder, line);
}

static void add_encoded(struct lines *builder, const char *prefix, const char *name,
                        weir_bytes value) {
    char *end = encode(stpcpy(builder->line, prefix), bytes_of(name));
    encode(stpcpy(end, separator_before(value.size)), value);
    add_line(builder, builder->line);
}

/* `name` may be a whole line. */
static bool has_line(const struct lines *builder, const char *name) {
    size_t length = strcspn(name, ":;");
    for (const struct curl_slist *node = builder->first; node != NULL; node = node->next) {
        if (strncasecmp(node->data, name, length) == 0 && strcspn(node->data, ":;") == length) {
            return true;
        }
    }
    return false;
}

static bool can_pass_on(weir_bytes value) {
    return value.size > 0 && value.size <= PASSED_ON_MAX && is_plain_text(value.data, value.size) &&
           !isblank(*(const unsigned char *)value.data);
}

static void pass_on(struct lines *builder, const weir_record *record, const char *name) {
    for (size_t i = record->header_count; i-- > 0;) {
        const weir_header *header = &record->headers[i];
        if (strcasecmp(header->name, name) == 0 && can_pass_on(header->value)) {
            char line[PASSED_ON_MAX + 32];
            snprintf(line, sizeof line, "%s: %.*s", name, (int)header->value.size,
                     (const char *)header->value.data);
            add_line(builder, line);
            return;
        }
    }
}

/* Whether it is a well-formed JSON object or array, in UTF-8. A byte-order mark may come first. */
static bool is_json_document(weir_bytes value) {
    const char *text = value.data;
    size_t mark = strlen(BYTE_ORDER_MARK);
    size_t skipped = value.size >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
    struct raw_json json;
    return value.size > 0 && raw_json_read(&json, text + skipped, value.size - skipped) &&
           (raw_json_is(json, '{') || raw_json_is(json, '[')) &&
           text_is_utf8(json.start, (size_t)(json.end - json.start));
}

static void add_standard(struct lines *builder, const weir_record *record,
                         const struct curl_slist *static_headers) {
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        pass_on(builder, record, passed_on[i]);
    }
    for (; static_headers != NULL; static_headers = static_headers->next) {
        if (!has_line(builder, static_headers->data)) {
            add_line(builder, static_headers->data);
        }
    }
    /* An app's JSON parser passes over a body of any other type, often without a word. */
    if (!has_line(builder, CONTENT_TYPE)) {
        add_line(builder, is_json_document(record->value) ? CONTENT_TYPE ": application/json"
                                                          : CONTENT_TYPE
                              ": application/octet-stream");
    }
    /* Otherwise libcurl asks leave to send a large body, and waits a second for it. */
    add_line(builder, "Expect:");
}

static size_t size_of_lines(const weir_record *record) {
    size_t size = encoded_size(bytes_of(record->topic)) + encoded_size(record->key);
    for (size_t i = 0; i < record->header_count && size <= RECORD_HEADERS_MAX; i++) {
        size += strlen(USER_PREFIX ": \r\n") + encoded_size(bytes_of(record->headers[i].name)) +
                encoded_size(record->headers[i].value);
    }
    return size;
}

struct curl_slist *headers_for(const weir_record *record, int64_t time_left_ms,
                               const struct curl_slist *static_headers) {
    size_t size = size_of_lines(record);
    if (size > RECORD_HEADERS_MAX) {
        return NULL;
    }
    struct lines builder = {.line = xmalloc(size + sizeof "Weir-Topic: ")};
    add_standard(&builder, record, static_headers);
    add_encoded(&builder, "Weir-Topic", "", bytes_of(record->topic));
    add_number(&builder, "Weir-Partition", record->partition);
    add_number(&builder, "Weir-Offset", record->offset);
    add_number(&builder, "Weir-Timestamp", record->timestamp_ms);
    add_number(&builder, "Weir-Attempt", record->attempt);
    add_number(&builder, "Weir-Time-Left-Ms", time_left_ms);
    if (record->key.data != NULL) {
        add_encoded(&builder, "Weir-Key", "", record->key);
    }
    if (record->value.data == NULL) {
        add_line(&builder, "Weir-Null: 1");
    }
    for (size_t i = 0; i < record->header_count; i++) {
        add_encoded(&builder, USER_PREFIX, record->headers[i].name, record->headers[i].value);
    }
    free(builder.line);
    return builder.first;
}
