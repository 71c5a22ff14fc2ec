/* A handler that does nothing, so that a benchmark measures weir alone. */
#include <weir.h>

static weir_verdict handle(weir_call *call, const weir_record *record, void *state) {
    (void)call, (void)record, (void)state;
    return WEIR_OK;
}

WEIR_HANDLER(.handle = handle);
