/* A batch handler for measuring memory. Each call sleeps `[handler] sleep` milliseconds. Each
 * record emits `emits` messages of `emit.bytes` bytes to `output`, and gets the verdict `verdict`;
 * but the one at offset 0 first sleeps `first.sleep`. */
#include <stdlib.h>
#include <weir.h>

static unsigned char noise[1 << 20];

/* So that no compression shrinks the producer's copies. */
__attribute__((constructor)) static void make_noise(void) {
    uint64_t state = 1;
    for (size_t i = 0; i < sizeof noise; i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        noise[i] = (unsigned char)(state >> 56);
    }
}

static int number(weir_call *call, const char *name, int fallback) {
    const char *text = weir_setting(call, name);
    return text != NULL ? atoi(text) : fallback;
}

static void handle_batch(weir_call *call, const weir_record *const *records, size_t count,
                         weir_verdict *verdicts, void *state) {
    (void)state;
    size_t size = (size_t)number(call, "emit.bytes", 0);
    weir_message message = {.topic = weir_setting(call, "output"),
                            .value = {noise, size < sizeof noise ? size : sizeof noise}};
    int sleep_ms = number(call, records[0]->offset == 0 ? "first.sleep" : "sleep", 0);
    if (sleep_ms > 0) {
        weir_sleep(call, sleep_ms);
    }
    for (size_t i = 0; i < count; i++) {
        for (int left = number(call, "emits", 0); left > 0; left--) {
            weir_emit(call, records[i], &message);
        }
        verdicts[i] = number(call, "verdict", WEIR_OK);
    }
}

WEIR_HANDLER(.handle_batch = handle_batch);
