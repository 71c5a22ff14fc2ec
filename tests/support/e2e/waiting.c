#include "tests/support/e2e/waiting.h"

#include <poll.h>

#include "base/clock.h"
#include "tests/support/e2e/instance.h"

enum {
    FIRST_PAUSE_MS = 5,
    LONGEST_PAUSE_MS = 150,
};

struct waiting waiting_begin(int64_t limit_ms) {
    return (struct waiting){.until_ms = clock_now_ms() + limit_ms, .pause_ms = FIRST_PAUSE_MS};
}

bool waiting_goes_on(struct waiting *waiting) {
    assert_no_weir_crashed();
    if (clock_now_ms() > waiting->until_ms) {
        save_statuses();
        return false;
    }
    poll(NULL, 0, (int)waiting->pause_ms);
    waiting->pause_ms = MIN(2 * waiting->pause_ms, LONGEST_PAUSE_MS);
    return true;
}
