/* An Avro schema as a graph of types, which has cycles where a record holds itself. */
#ifndef WEIR_SCHEMA_AVRO_TYPES_H
#define WEIR_SCHEMA_AVRO_TYPES_H

#include "schema/decoder.h"

enum avro_kind {
    AVRO_NULL,
    AVRO_BOOLEAN,
    AVRO_INT,
    AVRO_LONG,
    AVRO_FLOAT,
    AVRO_DOUBLE,
    AVRO_BYTES,
    AVRO_STRING,
    AVRO_RECORD,
    AVRO_ENUM,
    AVRO_ARRAY,
    AVRO_MAP,
    AVRO_FIXED,
    AVRO_UNION,
};

enum avro_logic {
    LOGIC_NONE,
    LOGIC_DECIMAL,
    LOGIC_BIG_DECIMAL,
    LOGIC_UUID,
    LOGIC_DURATION,
    LOGIC_DATE,
    LOGIC_TIME,
    LOGIC_TIMESTAMP,
    LOGIC_LOCAL_TIMESTAMP,
};

/* A record's field, an enum's symbol or a union's branch. */
struct avro_member {
    struct bytes name; /* as a JSON string; a field's has its colon, and any comma before it */
    const struct avro_type *type;
};

struct avro_type {
    enum avro_kind kind;
    enum avro_logic logic;
    int scale;   /* the digits after the point, of a decimal or of a second */
    size_t size; /* of a fixed */
    const struct avro_type *item;
    struct avro_member *members;
    size_t member_count;
    struct avro_type *next; /* in its schema */
};

struct avro_schema {
    const struct avro_type *root;
    struct avro_type *types;
};

/* For struct decoder. */
void *avro_compile(const struct schema_source *sources, size_t count, struct error *error);
void avro_free(void *schema);

#endif
