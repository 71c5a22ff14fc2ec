/* A record packed into a slot. A big one goes to an extent of the file instead, which exists only
 * while its job does. */
#ifndef WEIR_IPC_WIRE_RECORD_H
#define WEIR_IPC_WIRE_RECORD_H

#include <weir.h>

#include "ipc/shared.h"

/* The parent's side. `offset` counts only if the size is above ORDER_INLINE_SIZE. */
size_t parcel_size(const struct record *record);
void parcel_pack(struct shared *shared, uint32_t slot, const struct record *record, int32_t attempt,
                 size_t size, off_t offset);

/* A worker's view of a parcel. It starts zeroed and is reused from call to call. */
struct parcel {
    weir_header *headers;
    size_t header_capacity;
    void *extent;
    size_t extent_size;
};

/* Fills in the record and its identity, which last until the parcel is closed. */
void parcel_open(struct parcel *parcel, const struct shared *shared, uint32_t slot,
                 weir_record *record, struct identity *identity);
void parcel_close(struct parcel *parcel);
void parcel_free(struct parcel *parcel);

#endif
