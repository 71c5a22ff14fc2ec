/* Gives a batch to the handler. Any thread that runs plugin code. */
#include "base/alloc.h"
#include "host/call.h"

void batch_init(struct batch *batch, size_t capacity) {
    *batch = (struct batch){
        .items = xreallocarray(NULL, capacity, sizeof(struct call_item)),
        .capacity = capacity,
        .records = xreallocarray(NULL, capacity, sizeof(const weir_record *)),
        .verdicts = xreallocarray(NULL, capacity, sizeof(weir_verdict)),
    };
}

void batch_free(struct batch *batch) {
    batch_clear(batch);
    free(batch->items);
    free(batch->records);
    free(batch->verdicts);
}

/* Sets each field by itself, since clearing the whole text would cost as much as an empty call. */
struct call_item *batch_add(struct batch *batch) {
    struct call_item *item = &batch->items[batch->count++];
    item->ending = ENDING_VERDICT;
    item->verdict = 0;
    item->refused = false;
    item->emits = (struct emits_builder){0};
    item->error[0] = '\0';
    return item;
}

void batch_clear(struct batch *batch) {
    for (; batch->count > 0; batch->count--) {
        struct call_item *item = &batch->items[batch->count - 1];
        if (item->emits.data != NULL) {
            emits_free(&item->emits);
        }
    }
}

static void call_plugin(struct batch *batch, const weir_plugin *plugin, weir_call *call,
                        void *state) {
    if (batch->capacity == 1 && plugin->handle != NULL) {
        batch->verdicts[0] = plugin->handle(call, &batch->items->record, state);
        return;
    }
    for (size_t i = 0; i < batch->count; i++) {
        batch->records[i] = &batch->items[i].record;
        batch->verdicts[i] = 0;
    }
    plugin->handle_batch(call, batch->records, batch->count, batch->verdicts, state);
}

/* A failure in a cancelled batch may be any record's doing, or none's. */
static enum ending ending_of_failure(const struct batch *batch, weir_call *call,
                                     weir_verdict verdict) {
    if (batch->count == 1 || verdict == WEIR_UNAVAILABLE || !weir_cancelled(call)) {
        return ENDING_VERDICT;
    }
    return weir_cancel_reason(call) == WEIR_CANCEL_DEADLINE ? ENDING_UNCLEAR : ENDING_UNDONE;
}

void batch_run(struct batch *batch, const weir_plugin *plugin, weir_call *call, void *state) {
    call_plugin(batch, plugin, call, state);
    for (size_t i = 0; i < batch->count; i++) {
        struct call_item *item = &batch->items[i];
        item->verdict = batch->verdicts[i];
        if (item->verdict == WEIR_OK && item->refused) {
            item->verdict = WEIR_RETRY;
        }
        if (item->verdict != WEIR_OK) {
            item->ending = ending_of_failure(batch, call, item->verdict);
            if (item->error[0] == '\0') {
                memcpy(item->error, call->error, sizeof item->error);
            }
        }
    }
}

void call_item_end(struct call_item *item, enum ending ending, const char *error) {
    item->ending = ending;
    item->verdict = WEIR_RETRY;
    snprintf(item->error, sizeof item->error, "%s", error);
}

void batch_end(struct batch *batch, enum ending ending, const char *error) {
    for (size_t i = 0; i < batch->count; i++) {
        call_item_end(&batch->items[i], ending, error);
    }
}
