/* What the libFuzzer targets share. */
#ifndef WEIR_TESTS_FUZZ_H
#define WEIR_TESTS_FUZZ_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "core/record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Takes a line off the input. It gets memory of exactly its size, so that ASan sees any overrun.
 * The caller frees it. */
static inline struct bytes take_line(struct bytes *input) {
    const char *end = memchr(input->data, '\n', input->size);
    size_t size = end != NULL ? (size_t)(end - (const char *)input->data) : input->size;
    struct bytes line = {memcpy(xmalloc(size), input->data, size), size};
    size_t taken = size + (end != NULL);
    *input = (struct bytes){(const char *)input->data + taken, input->size - taken};
    return line;
}

static inline char *take_text(struct bytes *input) {
    struct bytes line = take_line(input);
    char *text = strndup(line.data, line.size);
    free((void *)line.data);
    return text;
}

#endif
