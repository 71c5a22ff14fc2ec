/* A plugin whose calls are all pending, and completed by one thread of its own. A record's value
 * says how:
 *
 *     ok, retry, reject, busy    with that verdict; the last is unavailable for overload
 *     early                      before the handler has returned
 *     emit                       after an emit
 *     id                         failing, with the idempotency key and any replay as the error
 *     left                       failing, with the time that is left as the error
 *     hang                       never
 *     crash, twice               by crashing, or by completing it twice
 *     own-ok, own-reject, leave  in a batch, with a verdict for this record alone
 *
 * With "NAME:" in front, it first waits for that file in the setting `folder`, or a cancellation.
 */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <weir.h>

struct pending {
    weir_call *call;
    const weir_record *const *records;
    size_t count;
    struct pending *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pending *arrived;
static const char *folder;
static int *volatile nowhere;

static void note(const char *word, size_t number) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/journal", folder);
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    dprintf(fd, "%s %zu\n", word, number);
    close(fd);
}

/* Values end in a NUL here, which the plugin of a user could not rely on. */
static bool says(const weir_record *record, const char *word) {
    const char *colon = strchr(record->value.data, ':');
    return strcmp(colon != NULL ? colon + 1 : record->value.data, word) == 0;
}

static bool is_held(const weir_record *record) {
    const char *text = record->value.data;
    if (strchr(text, ':') == NULL) {
        return says(record, "hang");
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%.*s", folder, (int)strcspn(text, ":"), text);
    return access(path, F_OK) != 0;
}

static weir_verdict act(weir_call *call, const weir_record *record, weir_verdict so_far) {
    if (says(record, "crash")) {
        *nowhere = 1;
    } else if (says(record, "emit")) {
        char value[3];
        memset(value, '0' + (int)(record->offset % 10), sizeof value);
        weir_emit(
            call, record,
            &(weir_message){"out", {0}, {value, sizeof value}, &(weir_header){"from", {"", 0}}, 1});
    } else if (says(record, "own-ok") || says(record, "own-reject")) {
        weir_record_verdict(call, record, says(record, "own-ok") ? WEIR_OK : WEIR_REJECT);
    } else if (says(record, "id")) {
        weir_error(call, "%s%s", weir_id(call, record), record->replay ? " replay" : "");
        return WEIR_RETRY;
    } else if (says(record, "busy")) {
        weir_overloaded(call);
        return WEIR_UNAVAILABLE;
    } else if (says(record, "retry") || says(record, "reject")) {
        return says(record, "retry") ? WEIR_RETRY : WEIR_REJECT;
    }
    return so_far;
}

static bool try_to_complete(const struct pending *pending) {
    const weir_record *first = pending->records[0];
    bool is_stopped = is_held(first);
    if (is_stopped && (says(first, "hang") || !weir_cancelled(pending->call))) {
        return false;
    }
    weir_verdict verdict = is_stopped ? WEIR_RETRY : WEIR_OK;
    for (size_t i = 0; i < pending->count && !is_stopped; i++) {
        verdict = act(pending->call, pending->records[i], verdict);
    }
    weir_complete(pending->call, verdict);
    return true;
}

static _Noreturn void *complete_calls(void *unused) {
    (void)unused;
    for (struct pending *held = NULL;; usleep(1000)) {
        struct pending **link = &held;
        while (*link != NULL) {
            struct pending *pending = *link;
            if (try_to_complete(pending)) {
                *link = pending->next;
                free(pending);
            } else {
                link = &pending->next;
            }
        }
        pthread_mutex_lock(&lock);
        *link = arrived;
        arrived = NULL;
        pthread_mutex_unlock(&lock);
    }
}

static void handle_batch(weir_call *call, const weir_record *const *records, size_t count,
                         weir_verdict *verdicts, void *state) {
    (void)state;
    note("call", count);
    for (size_t i = 0; i < count; i++) {
        verdicts[i] = says(records[i], "leave") ? WEIR_NOT_STARTED : WEIR_PENDING;
    }
    if (says(records[0], "left")) {
        weir_error(call, "%lld", (long long)weir_time_left(call));
        verdicts[0] = WEIR_RETRY;
    } else if (says(records[0], "early") || says(records[0], "twice")) {
        weir_complete(call, WEIR_OK);
        if (says(records[0], "twice")) {
            weir_complete(call, WEIR_OK);
        }
    } else if (verdicts[0] == WEIR_PENDING) {
        struct pending *pending = malloc(sizeof *pending);
        pthread_mutex_lock(&lock);
        *pending = (struct pending){call, records, count, arrived};
        arrived = pending;
        pthread_mutex_unlock(&lock);
    }
}

static weir_verdict open_worker(weir_call *call, void **state) {
    (void)state;
    pthread_mutex_lock(&lock);
    if (folder == NULL) {
        folder = weir_setting(call, "folder");
        pthread_t thread;
        pthread_create(&thread, NULL, complete_calls, NULL);
    }
    pthread_mutex_unlock(&lock);
    note("open", 0);
    return WEIR_OK;
}

static void close_worker(weir_call *call, void *state) {
    (void)call, (void)state;
    note("close", 0);
}

WEIR_HANDLER(.open = open_worker, .close = close_worker, .handle_batch = handle_batch);
