/* How a key or a value names its schema: by a prefix, or by a header that holds that prefix. */
#ifndef WEIR_SCHEMA_FRAMING_H
#define WEIR_SCHEMA_FRAMING_H

#include "schema/decoder.h"
#include "schema/schemas.h"

#define FRAME_PATH_MAX DECODED_DEPTH_MAX

enum framing {
    FRAMING_NONE,
    FRAMING_PREFIX,
    FRAMING_HEADER,
    FRAMING_BAD,
};

/* It points into the record. */
struct frame {
    struct bytes id;          /* byte 0 and a number, or byte 1 and a GUID */
    struct bytes header_rest; /* after the id; null with a prefix */
    struct bytes data;
};

struct id_text {
    char text[40];
};

/* The one that holds the part's schema id, or NULL. */
const struct header *frame_header(const struct record *record, enum record_part part);
enum framing frame_read(const struct record *record, enum record_part part, struct frame *frame,
                        struct error *error);
/* Takes what follows the id of a Protobuf schema. */
int frame_take_path(struct frame *frame, uint32_t path[FRAME_PATH_MAX], size_t *length,
                    struct error *error);

bool id_is_guid(struct bytes id);
uint32_t id_number(struct bytes id);
/* As a registry's URLs have it. */
struct id_text id_format(struct bytes id);

#endif
