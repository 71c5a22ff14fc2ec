/* The well-known types that JSON has as strings. Each adds nothing, and is false, if the value is
 * one that the mapping does not allow. */
#ifndef WEIR_SCHEMA_PROTOBUF_WELL_KNOWN_H
#define WEIR_SCHEMA_PROTOBUF_WELL_KNOWN_H

#include "base/builder.h"
#include "core/record.h"

bool pb_add_timestamp(struct builder *json, int64_t seconds, int64_t nanos);
bool pb_add_duration(struct builder *json, int64_t seconds, int64_t nanos);
/* One path of a FieldMask, in camel case and without quotes. */
bool pb_add_mask_path(struct builder *json, struct bytes path);

#endif
