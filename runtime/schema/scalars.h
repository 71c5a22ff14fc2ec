/* Numbers, times and ids as JSON values. Each function adds one, with the quotes that it needs. */
#ifndef WEIR_SCHEMA_SCALARS_H
#define WEIR_SCHEMA_SCALARS_H

#include "base/builder.h"
#include "core/record.h"

#define DECIMAL_BYTES_MAX 1024
#define DECIMAL_SCALE_MAX 10000
#define UUID_SIZE 16

/* The fewest digits that read back as the same value, or "NaN", "Infinity" or "-Infinity". */
void scalar_add_real(struct builder *json, double value, bool is_float);

/* `unscaled` is big-endian two's complement. False beyond the limits. */
bool scalar_add_decimal(struct builder *json, struct bytes unscaled, int64_t scale);

/* ISO 8601. `scale` is the digits of a second that `ticks` counts, up to 9. */
void scalar_add_date(struct builder *json, int64_t days);
/* False if it is no time of day. */
bool scalar_add_time(struct builder *json, int64_t ticks, int scale);
void scalar_add_timestamp(struct builder *json, int64_t ticks, int scale, bool is_utc);
void scalar_add_duration(struct builder *json, uint32_t months, uint32_t days, uint32_t ms);

struct uuid_text {
    char text[sizeof "01234567-89ab-cdef-0123-456789abcdef"];
};

struct uuid_text uuid_format(const uint8_t bytes[UUID_SIZE]);

#endif
