/* The tally plugin's work, but a record's id says whose it is. With `[handler] trouble = down`,
 * those of the troubled tenant are unavailable. */
#include <string.h>
#include <weir.h>

#include "tests/support/bench/tally.h"

static struct tally *_Atomic shared_tally;
static atomic_bool is_down;

static weir_verdict open_worker(weir_call *call, void **state) {
    static atomic_flag mapped = ATOMIC_FLAG_INIT;
    (void)state;
    if (!atomic_flag_test_and_set(&mapped)) {
        shared_tally = tally_map(weir_setting(call, "tally"));
        is_down = strcmp(weir_setting(call, "trouble"), "down") == 0;
    }
    return WEIR_OK;
}

static weir_verdict handle(weir_call *call, const weir_record *record, void *state) {
    (void)call, (void)state;
    const char *value = record->value.data;
    int64_t id = take_number(&(const char *){value + ID_AT});
    if (id == ID_TROUBLED && is_down) {
        return WEIR_UNAVAILABLE;
    }
    if (id == ID_FAILS_ONCE && record->attempt == 1) {
        return WEIR_RETRY;
    }
    tally_record(shared_tally, value);
    return WEIR_OK;
}

WEIR_HANDLER(.handle = handle, .open = open_worker);
