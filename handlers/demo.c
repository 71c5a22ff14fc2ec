/* The handler of `weir demo`. Each order event names a way to misbehave, and the handler obliges.
 * Its "work" is to append the event's id to a ledger file, with the milliseconds that the event
 * waited for its call. The demo checks that afterwards. */
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>
#include <weir.h>

#define WORK_MS 20
#define IMPORT_WORK_MS 4
/* Over the main lane's deadline in the demo, and under the retry lane's. */
#define SLOW_WORK_MS 500

static _Thread_local int ledger = -1;

static weir_verdict open_ledger(weir_call *call, void **state) {
    (void)state;
    const char *path = weir_setting(call, "ledger");
    if (path == NULL) {
        weir_error(call, "set [handler] ledger to a file for the ids of handled events");
        return WEIR_RETRY;
    }
    ledger = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (ledger < 0) {
        weir_error(call, "cannot open %s: %s", path, strerror(errno));
        return WEIR_RETRY;
    }
    return WEIR_OK;
}

static void close_ledger(weir_call *call, void *state) {
    (void)call, (void)state;
    close(ledger);
}

static weir_verdict work(weir_call *call, const weir_record *record, json_int_t id,
                         int64_t duration_ms) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long long waited_ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000 - record->timestamp_ms;
    if (!weir_sleep(call, duration_ms)) {
        weir_error(call, "the payment service was too slow");
        return WEIR_RETRY;
    }
    if (dprintf(ledger, "%" JSON_INTEGER_FORMAT " %lld\n", id, waited_ms) < 0) {
        weir_error(call, "cannot write the ledger: %s", strerror(errno));
        return WEIR_UNAVAILABLE;
    }
    return WEIR_OK;
}

static weir_verdict act(weir_call *call, const weir_record *record, json_int_t id,
                        const char *kind) {
    if (strcmp(kind, "flaky") == 0 && record->attempt < 3) {
        weir_error(call, "the payment service reset the connection");
        return WEIR_RETRY;
    }
    if (strcmp(kind, "poison") == 0) {
        weir_error(call, "the amount is not a number");
        return WEIR_REJECT;
    }
    if (strcmp(kind, "crash") == 0) {
        raise(SIGSEGV);
    }
    if (strcmp(kind, "hung") == 0) {
        for (;;) {
            pause();
        }
    }
    if (strcmp(kind, "import") == 0) {
        return work(call, record, id, IMPORT_WORK_MS);
    }
    return work(call, record, id, strcmp(kind, "slow") == 0 ? SLOW_WORK_MS : WORK_MS);
}

static weir_verdict handle(weir_call *call, const weir_record *record, void *state) {
    (void)state;
    json_t *event = json_loadb(record->value.data, record->value.size, 0, NULL);
    json_int_t id = 0;
    const char *kind = NULL;
    weir_verdict verdict = WEIR_REJECT;
    if (json_unpack(event, "{sI ss}", "id", &id, "kind", &kind) == 0) {
        verdict = act(call, record, id, kind);
    } else {
        weir_error(call, "this is not one of the demo's events");
    }
    json_decref(event);
    return verdict;
}

WEIR_HANDLER(.handle = handle, .open = open_ledger, .close = close_ledger);
