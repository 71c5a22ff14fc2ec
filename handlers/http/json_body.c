#include <stdlib.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/text.h"
#include "base/util.h"
#include "http/internal.h"

/** http: Batches
 *
 * With `format = json` the body has from 1 to `batch` records:
 *
 *     {"records":[{"id":"9f...","topic":"orders","partition":2,"offset":81,
 *                  "timestamp":1772331004000,"attempt":1,"replay":false,"key":"o-17",
 *                  "value":{"total":5},"headers":[{"name":"type","value":"paid"}]}]}
 *
 * A key or value that is a JSON object or array is embedded as it was written. Other UTF-8 is a
 * string, and other bytes go in `key_base64` or `value_base64`, also in a header. The request has
 * `Weir-Time-Left-Ms`, and with one record also `Weir-Id`, `Weir-Replay` and the trace headers.
 * With traces on, any batch has a `traceparent`. */

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BODY_END "]}"
#define ID_LENGTH 32
/* What a record usually takes beside its topic, key, value and headers. */
#define RECORD_FRAME 192
#define HEADER_FRAME 48
#define PREFETCHED_MAX 512

weir_bytes without_byte_order_mark(weir_bytes bytes) {
    size_t mark = strlen(BYTE_ORDER_MARK);
    return bytes.size >= mark && memcmp(bytes.data, BYTE_ORDER_MARK, mark) == 0
               ? (weir_bytes){(const char *)bytes.data + mark, bytes.size - mark}
               : bytes;
}

bool is_json_document(weir_bytes bytes, struct raw_json *json) {
    bytes = without_byte_order_mark(bytes);
    if (bytes.size == 0) {
        return false;
    }
    const char *end = (const char *)bytes.data + bytes.size;
    const char *first = raw_json_skip_blanks(bytes.data, end);
    return first < end && (*first == '{' || *first == '[') &&
           raw_json_read(json, bytes.data, bytes.size) &&
           text_is_utf8(json->start, raw_json_size(*json));
}

static void add_bytes(struct builder *out, const char *name, weir_bytes bytes) {
    builder_add_text(out, ",\"");
    builder_add_text(out, name);
    if (bytes.data == NULL) {
        builder_add_text(out, "\":null");
    } else if (text_is_utf8(bytes.data, bytes.size)) {
        builder_add_text(out, "\":");
        raw_json_quote(out, bytes.data, bytes.size);
    } else {
        builder_add_text(out, "_base64\":\"");
        base64_encode(out, bytes.data, bytes.size);
        builder_add_text(out, "\"");
    }
}

/* What a schema has decoded is JSON, even if it is only a string or a number. */
static void add_part(struct builder *out, const char *name, weir_bytes bytes, bool is_decoded) {
    struct raw_json json;
    if (is_decoded ? raw_json_read(&json, bytes.data, bytes.size)
                   : is_json_document(bytes, &json)) {
        builder_add_text(out, ",\"");
        builder_add_text(out, name);
        builder_add_text(out, "\":");
        builder_add(out, json.start, raw_json_size(json));
    } else {
        add_bytes(out, name, bytes);
    }
}

static void add_name(struct builder *out, const char *name) {
    size_t size = strlen(name);
    if (text_is_utf8(name, size)) {
        raw_json_quote(out, name, size);
        return;
    }
    char *clean = xmalloc(size + 1);
    raw_json_quote(out, clean, text_clean(clean, size + 1, name));
    free(clean);
}

static void add_record(struct builder *out, const weir_record *record, const char *id) {
    builder_add_text(out, "{\"id\":\"");
    builder_add(out, id, ID_LENGTH);
    builder_add_text(out, "\",\"topic\":");
    add_name(out, record->topic);
    builder_add_text(out, ",\"partition\":");
    builder_add_number(out, record->partition);
    builder_add_text(out, ",\"offset\":");
    builder_add_number(out, record->offset);
    builder_add_text(out, ",\"timestamp\":");
    builder_add_number(out, record->timestamp_ms);
    builder_add_text(out, ",\"attempt\":");
    builder_add_number(out, record->attempt);
    builder_add_text(out, record->replay ? ",\"replay\":true" : ",\"replay\":false");
    add_part(out, "key", record->key, record->key_is_decoded);
    add_part(out, "value", record->value, record->value_is_decoded);
    builder_add_text(out, ",\"headers\":[");
    for (size_t i = 0; i < record->header_count; i++) {
        builder_add_text(out, i > 0 ? ",{\"name\":" : "{\"name\":");
        add_name(out, record->headers[i].name);
        add_bytes(out, "value", record->headers[i].value);
        builder_add_text(out, "}");
    }
    builder_add_text(out, "]}");
}

/* A body that grows by steps is copied at each. */
static size_t likely_size(const struct http_request *request) {
    size_t size = 0;
    for (size_t i = 0; i < request->count; i++) {
        const weir_record *record = request->records[i];
        size += RECORD_FRAME + record->key.size + record->value.size +
                record->header_count * HEADER_FRAME;
    }
    return MIN(size, (size_t)request->settings->batch_bytes);
}

/* Another core has written it, and waiting for it would take as long as checking it. */
static void prefetch(weir_bytes bytes) {
    for (size_t left = MIN(bytes.size, PREFETCHED_MAX); left > 0; left -= MIN(left, CACHE_LINE)) {
        __builtin_prefetch((const char *)bytes.data + left - 1);
    }
}

void json_body_write(struct http_request *request) {
    struct builder *out = &request->json;
    builder_room(out, likely_size(request));
    builder_add_text(out, "{\"records\":[");
    for (size_t i = 0; i < request->count; i++) {
        if (i + 1 < request->count) {
            prefetch(request->records[i + 1]->value);
        }
        size_t before = out->size;
        if (i > 0) {
            builder_add_text(out, ",");
        }
        add_record(out, request->records[i], weir_id(request->call, request->records[i]));
        if (i > 0 && out->size + strlen(BODY_END) > (size_t)request->settings->batch_bytes) {
            out->size = before;
            request->count = i;
        }
    }
    builder_add_text(out, BODY_END);
}
