/* The signed integers of Avro, and of the path in a Protobuf frame. */
#ifndef WEIR_SCHEMA_ZIGZAG_H
#define WEIR_SCHEMA_ZIGZAG_H

#include "core/record.h"

/* Takes one off the front. False if it is cut short, or has more than 64 bits. */
static inline bool zigzag_take(struct bytes *input, int64_t *number) {
    const uint8_t *bytes = input->data;
    uint64_t bits = 0;
    for (size_t i = 0; i < input->size && (i < 9 || bytes[i] <= 1); i++) {
        bits |= (uint64_t)(bytes[i] & 0x7f) << (7 * i);
        if (bytes[i] < 0x80) {
            *input = (struct bytes){bytes + i + 1, input->size - i - 1};
            *number = (int64_t)((bits >> 1) ^ -(bits & 1));
            return true;
        }
    }
    return false;
}

#endif
