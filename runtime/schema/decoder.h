/* What each format provides: a schema is compiled once, and then turns data into JSON. Both read
 * bytes that anyone can produce. One thread uses a compiled schema at a time. */
#ifndef WEIR_SCHEMA_DECODER_H
#define WEIR_SCHEMA_DECODER_H

#include "base/builder.h"
#include "base/error.h"
#include "core/record.h"

/* Beyond these a decoder fails at once, and names the limit. */
#define DECODED_SIZE_MAX ((size_t)64 << 20)
#define DECODED_DEPTH_MAX 100

struct schema_source {
    const char *name;  /* by which others refer to it; "" for the last */
    struct bytes text; /* Avro's JSON, or Protobuf's FileDescriptorProto */
};

struct decoder {
    /* The last source is the schema. Each comes once, and after those that it refers to. */
    void *(*compile)(const struct schema_source *sources, size_t count, struct error *error);
    /* Adds one JSON value in UTF-8. After a failure, `json` may hold a part of one. `path` picks
     * a Protobuf message, by its index at each level. The error quotes no data. */
    int (*decode)(void *schema, const uint32_t *path, size_t path_length, struct bytes data,
                  struct builder *json, struct error *error);
    void (*free)(void *schema);
};

extern const struct decoder avro_decoder;

/* Loads what the format needs, the first time. NULL if that is not installed. */
const struct decoder *protobuf_decoder(struct error *error);

#endif
