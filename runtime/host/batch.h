/* The records of one call of the handler, be they one or many. Any thread that runs plugin code. */
#ifndef WEIR_HOST_BATCH_H
#define WEIR_HOST_BATCH_H

#include "host/call.h"

struct batch {
    struct call_item *items;
    size_t count, capacity;

    /* What handle_batch is given. */
    const weir_record **records;
    weir_verdict *verdicts;
};

void batch_init(struct batch *batch, size_t capacity);
void batch_free(struct batch *batch);

/* The caller fills in the item's record and identity. */
struct call_item *batch_add(struct batch *batch);
/* Drops the items, with what they emitted. */
void batch_clear(struct batch *batch);

/* Runs the handler, in a call that has begun with these items, and gives each its verdict, its
 * error and its ending. */
void batch_run(struct batch *batch, const weir_plugin *plugin, weir_call *call, void *state);
/* In place of batch_run, for a call that was cancelled before it could start. */
void batch_skip(struct batch *batch);

#endif
