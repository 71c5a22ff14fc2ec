#include "base/base64.h"

static const char digits[64] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct builder *out, const void *data, size_t size) {
    const unsigned char *bytes = data;
    char *end = builder_room(out, howmany(size, 3) * 4);
    for (size_t i = 0; i < size; i += 3) {
        size_t taken = MIN(size - i, 3);
        uint32_t bits = 0;
        for (size_t j = 0; j < taken; j++) {
            bits |= (uint32_t)bytes[i + j] << (16 - 8 * j);
        }
        for (size_t j = 0; j < 4; j++) {
            *end++ = (char)(j <= taken ? digits[bits >> (18 - 6 * j) & 0x3f] : '=');
        }
    }
    out->size = (size_t)(end - out->data);
}

bool base64_decode(char *text, size_t *size) {
    size_t length = *size;
    while (length > 0 && text[length - 1] == '=') {
        length--;
    }
    *size = 0;
    uint32_t bits = 0;
    for (size_t i = 0; i < length; i++) {
        const char *digit = memchr(digits, text[i], sizeof digits);
        if (digit == NULL) {
            return false;
        }
        bits = bits << 6 | (uint32_t)(digit - digits);
        if (i % 4 != 0) {
            text[(*size)++] = (char)(bits >> (6 - 2 * (i % 4)));
        }
    }
    return length % 4 != 1;
}
