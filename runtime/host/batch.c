#include "host/batch.h"

#include "base/alloc.h"

void batch_init(struct batch *batch, size_t capacity) {
    *batch = (struct batch){
        .parts = xreallocarray(NULL, capacity, sizeof(struct part)),
        .capacity = capacity,
        .records = xreallocarray(NULL, capacity, sizeof(const weir_record *)),
        .verdicts = xreallocarray(NULL, capacity, sizeof(weir_verdict)),
    };
}

void batch_free(struct batch *batch) {
    batch_clear(batch);
    free(batch->parts);
    free(batch->records);
    free(batch->verdicts);
}

/* Member by member, since clearing the whole text would cost as much as an empty call. */
struct part *batch_add(struct batch *batch) {
    struct part *part = &batch->parts[batch->count++];
    part->ending = ENDING_VERDICT;
    part->verdict = 0;
    part->refused = false;
    part->emits = (struct emits_builder){0};
    part->error[0] = '\0';
    return part;
}

void batch_clear(struct batch *batch) {
    for (; batch->count > 0; batch->count--) {
        struct part *part = &batch->parts[batch->count - 1];
        if (part->emits.data != NULL) {
            emits_free(&part->emits);
        }
    }
}

static void call_plugin(struct batch *batch, const weir_plugin *plugin, weir_call *call,
                        void *state) {
    if (batch->capacity == 1 && plugin->handle != NULL) {
        batch->verdicts[0] = plugin->handle(call, &batch->parts->record, state);
        return;
    }
    for (size_t i = 0; i < batch->count; i++) {
        batch->records[i] = &batch->parts[i].record;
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
        struct part *part = &batch->parts[i];
        part->verdict = batch->verdicts[i];
        if (part->verdict == WEIR_OK && part->refused) {
            part->verdict = WEIR_RETRY;
        }
        if (part->verdict != WEIR_OK) {
            part->ending = ending_of_failure(batch, call, part->verdict);
            if (part->error[0] == '\0') {
                memcpy(part->error, call->error, sizeof part->error);
            }
        }
    }
}

void batch_skip(struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        struct part *part = &batch->parts[i];
        part->ending = ENDING_UNDONE;
        part->verdict = WEIR_RETRY;
        snprintf(part->error, sizeof part->error, "cancelled before the handler was called");
    }
}
