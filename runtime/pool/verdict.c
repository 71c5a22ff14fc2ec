/* Success counts however late it comes, and so does an outage. Any other late verdict may be the
 * cancellation's doing, so it is a timeout and never a rejection. */
#include "pool/verdict.h"

#include <inttypes.h>
#include <weir.h>

#include "base/alloc.h"

static char *explain(const char *text, const char *verdict_name) {
    return text[0] != '\0' ? xstrdup(text) : xasprintf("the handler returned %s", verdict_name);
}

enum outcome verdict_judge(enum ending ending, int32_t verdict, const char *text, bool late,
                           struct call_times times, char **error) {
    *error = NULL;
    if (ending == ENDING_DUPLICATE) {
        return OUTCOME_DUPLICATE;
    }
    if (ending == ENDING_BUSY) {
        return OUTCOME_BUSY;
    }
    if (ending == ENDING_OUTAGE) {
        *error = xstrdup(text);
        return OUTCOME_OUTAGE;
    }
    if (ending != ENDING_VERDICT && verdict == WEIR_OK) {
        verdict = WEIR_RETRY;
        text = "its batch was rolled back";
    }
    const char *colon = text[0] != '\0' ? ": " : "";
    if (verdict == WEIR_OK) {
        return OUTCOME_OK;
    }
    if (verdict == WEIR_UNAVAILABLE) {
        *error = explain(text, "WEIR_UNAVAILABLE");
        return OUTCOME_UNAVAILABLE;
    }
    if (late && times.overdue_ms > 0) {
        *error =
            xasprintf("given up after the %" PRId64 "ms deadline and %" PRId64 "ms of grace%s%s",
                      times.overdue_ms, times.cancel_ms - times.overdue_ms, colon, text);
        return OUTCOME_TIMEOUT;
    }
    if (late) {
        *error =
            xasprintf("cancelled at the %" PRId64 "ms deadline%s%s", times.cancel_ms, colon, text);
        return OUTCOME_TIMEOUT;
    }
    if (verdict == WEIR_REJECT) {
        *error = explain(text, "WEIR_REJECT");
        return OUTCOME_REJECTED;
    }
    *error = verdict == WEIR_RETRY
                 ? explain(text, "WEIR_RETRY")
                 : xasprintf("the handler returned %" PRId32 ", which is not a verdict%s%s",
                             verdict, colon, text);
    return OUTCOME_FAILED;
}
