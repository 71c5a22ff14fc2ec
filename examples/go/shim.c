/* The plugin's table. A worker's state is a cgo.Handle, which Go must never see as a pointer. */
#include "_cgo_export.h"

void shim_error(weir_call *call, const char *text, size_t size) {
    weir_error(call, "%.*s", (int)size, text);
}

void shim_log(weir_call *call, const char *text, size_t size) {
    weir_log(call, WEIR_LOG_INFO, "%.*s", (int)size, text);
}

static weir_verdict open_worker(weir_call *call, void **state) {
    uintptr_t handle = 0;
    weir_verdict verdict = go_open(call, &handle);
    *state = (void *)handle;
    return verdict;
}

static weir_verdict handle(weir_call *call, const weir_record *record, void *state) {
    return go_handle(call, (weir_record *)record, (uintptr_t)state);
}

static void close_worker(weir_call *call, void *state) {
    go_close(call, (uintptr_t)state);
}

WEIR_HANDLER(.handle = handle, .open = open_worker, .close = close_worker);
