/* Input: a line whose length is the number of records, 0 for `format = raw`; then a reply's body.
 */
#include "host/call.h"
#include "http/internal.h"
#include "tests/fuzz/fuzz.h"

#define RECORDS_MAX 8

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct bytes input = {data, size}, line = take_line(&input);
    struct http_settings settings = {.format = line.size > 0 ? FORMAT_JSON : FORMAT_RAW,
                                     .error_body = true};
    struct batch batch;
    batch_init(&batch, RECORDS_MAX);
    while (batch.count < MAX(1, MIN(line.size, RECORDS_MAX))) {
        struct call_item *item = batch_add(&batch);
        batch.records[batch.count - 1] = &item->record;
    }
    weir_call call;
    call_init(&call, &(struct call_services){0});
    call_begin(&call, batch.items, batch.count, NULL, NEVER);

    struct http_request request = {
        .settings = &settings, .call = &call, .records = batch.records, .count = batch.count};
    struct error error;
    bool understood = results_apply(&request, (weir_bytes){input.data, input.size}, &error) == 0;
    for (size_t i = 0; i < batch.count; i++) {
        const struct call_item *item = &batch.items[i];
        INVARIANT(!item->has_verdict ||
                  (understood && item->verdict > WEIR_OK && item->verdict <= WEIR_UNAVAILABLE));
    }
    INVARIANT(call.retry_after_ms >= 0 && call.retry_after_ms <= RETRY_AFTER_MAX_MS);

    call_destroy(&call);
    batch_free(&batch);
    free((void *)line.data);
    return 0;
}
