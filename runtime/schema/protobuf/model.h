/* A Protobuf schema as plain tables. protobuf.so makes them with libprotobuf, so weir itself needs
 * neither that nor C++. */
#ifndef WEIR_SCHEMA_PROTOBUF_MODEL_H
#define WEIR_SCHEMA_PROTOBUF_MODEL_H

#include "schema/decoder.h"

/* In the order of descriptor.proto. */
enum pb_type {
    PB_DOUBLE = 1,
    PB_FLOAT,
    PB_INT64,
    PB_UINT64,
    PB_INT32,
    PB_FIXED64,
    PB_FIXED32,
    PB_BOOL,
    PB_STRING,
    PB_GROUP,
    PB_MESSAGE,
    PB_BYTES,
    PB_UINT32,
    PB_ENUM,
    PB_SFIXED32,
    PB_SFIXED64,
    PB_SINT32,
    PB_SINT64,
};

/* How a message is written as JSON. It has a special form only if it has that form's fields. */
enum pb_form {
    PB_OBJECT,
    PB_MAP_ENTRY,
    PB_WRAPPER, /* as its one field, like Struct and ListValue too */
    PB_VALUE,
    PB_ANY,
    PB_TIMESTAMP,
    PB_DURATION,
    PB_FIELD_MASK,
};

struct pb_symbol {
    int32_t number;
    const char *json;
};

struct pb_enum {
    const struct pb_symbol *symbols; /* in order of number */
    size_t symbol_count;
};

struct pb_field {
    uint32_t number;
    enum pb_type type;
    uint32_t oneof; /* from 1; 0 is none */
    bool repeated;
    bool omits_default;
    const struct pb_message *message;
    const struct pb_enum *enumeration;
    const char *full_name;
    struct bytes key; /* "name": */
};

struct pb_message {
    const char *full_name;
    enum pb_form form;
    const struct pb_field *fields; /* in order of number, with the extensions */
    size_t field_count;
    const struct pb_message *const *nested;
    size_t nested_count;
};

struct pb_schema {
    const struct pb_message *const *top; /* of the last source */
    size_t top_count;
    const struct pb_message *const *all; /* in order of name */
    size_t all_count;
};

/* protobuf.so exports one of these under this name. Change its number along with this file. */
#define PB_LINKER weir_protobuf_linker_1
struct pb_linker {
    void *(*link)(const struct schema_source *sources, size_t count, struct error *error);
    void (*free)(void *schema);
};

#endif
