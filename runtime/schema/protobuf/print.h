/* Protobuf's JSON mapping, written straight from the binary form. libprotobuf's own converter takes
 * several times the CPU, and has no limit on what it writes. */
#ifndef WEIR_SCHEMA_PROTOBUF_PRINT_H
#define WEIR_SCHEMA_PROTOBUF_PRINT_H

#include "schema/protobuf/model.h"

int pb_print(const struct pb_schema *schema, const struct pb_message *type, struct bytes data,
             struct builder *json, struct error *error);

#endif
