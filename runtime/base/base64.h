/* Base64 in the standard alphabet of RFC 4648. */
#ifndef WEIR_BASE_BASE64_H
#define WEIR_BASE_BASE64_H

#include <stdbool.h>

#include "base/builder.h"

/* Adds the bytes, encoded and padded. */
void base64_encode(struct builder *out, const void *data, size_t size);

/* Decodes in place, and lowers `*size`. Padding is optional. False if the text is not base64. */
bool base64_decode(char *text, size_t *size);

#endif
