/* weir's handler in the comparisons. `[handler] tally` is the file that it counts in. */
#include <weir.h>

#include "tests/support/bench/tally.h"

static struct tally *_Atomic shared_tally;
static _Atomic pid_t instance;

static weir_verdict open_worker(weir_call *call, void **state) {
    static atomic_flag mapped = ATOMIC_FLAG_INIT;
    (void)state;
    if (!atomic_flag_test_and_set(&mapped)) {
        shared_tally = tally_map(weir_setting(call, "tally"));
        instance = getppid();
    }
    return WEIR_OK;
}

static void note_pause(struct pauses *pauses) {
    int64_t now_us = tally_now_us();
    int64_t last_us = atomic_exchange(&pauses->last_us, now_us);
    if (last_us != 0 && now_us - last_us > pauses->longest_us) {
        pauses->longest_us = now_us - last_us;
    }
    pauses->moves += atomic_exchange(&pauses->owner, instance) != instance;
}

static weir_verdict handle(weir_call *call, const weir_record *record, void *state) {
    (void)call, (void)state;
    struct tally *tally = shared_tally;
    if (tally_record(tally, record->value.data) && record->partition < WATCHED_PARTITIONS) {
        note_pause(&tally->pauses[record->partition]);
    }
    return WEIR_OK;
}

WEIR_HANDLER(.handle = handle, .open = open_worker);
