/* A plugin with no entry but the one for batches. */
#include <weir.h>

static void handle_batch(weir_call *call, const weir_record *const *records, size_t count,
                         weir_verdict *verdicts, void *state) {
    (void)state;
    for (size_t i = 0; i < count; i++) {
        weir_record_error(call, records[i], "%zu of %zu", i + 1, count);
        verdicts[i] = WEIR_REJECT;
    }
}

WEIR_HANDLER(.handle_batch = handle_batch);
