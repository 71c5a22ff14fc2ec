#include "http/content_type.h"

#include "base/raw_json.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool is_utf8(const unsigned char *byte, const unsigned char *end) {
    static const uint32_t lowest[] = {[1] = 0x80, [2] = 0x800, [3] = 0x10000};
    while (byte < end) {
        uint32_t code = *byte++;
        if (code < 0x80) {
            continue;
        }
        int more = (code >= 0xc0) + (code >= 0xe0) + (code >= 0xf0);
        if (more == 0 || code >= 0xf8 || end - byte < more) {
            return false;
        }
        code &= 0x3fU >> more;
        for (int i = 0; i < more; i++, byte++) {
            if ((*byte & 0xc0) != 0x80) {
                return false;
            }
            code = code << 6 | (*byte & 0x3fU);
        }
        if (code < lowest[more] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) {
            return false;
        }
    }
    return true;
}

bool is_json_document(weir_bytes value) {
    const char *text = value.data;
    size_t mark = strlen(BYTE_ORDER_MARK);
    size_t skipped = value.size >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
    struct raw_json json;
    return value.size > 0 && raw_json_read(&json, text + skipped, value.size - skipped) &&
           (raw_json_is(json, '{') || raw_json_is(json, '[')) &&
           is_utf8((const unsigned char *)json.start, (const unsigned char *)json.end);
}
