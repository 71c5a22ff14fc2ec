/* The plugin of the pool's tests. A record's value is a list of steps, separated by spaces; a call
 * that runs out of steps succeeds. A record whose topic is "describe" fails with an error that
 * describes it instead.
 *
 * With the setting `folder`, events are noted in the file "journal" there, and other files in it
 * open gates and make hooks misbehave. */
#include <fcntl.h>
#include <libpq-fe.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <weir.h>

static int *volatile nowhere;
static volatile bool forever = true;

static void path_of(weir_call *call, const char *name, char path[PATH_MAX]) {
    const char *folder = weir_setting(call, "folder");
    snprintf(path, PATH_MAX, "%s/%s", folder != NULL ? folder : "/nonexistent", name);
}

static bool exists(weir_call *call, const char *name) {
    char path[PATH_MAX];
    path_of(call, name, path);
    return access(path, F_OK) == 0;
}

WEIR_PRINTF_(2) static void note(weir_call *call, const char *format, ...) {
    char path[PATH_MAX];
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    path_of(call, "journal", path);
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0) {
        dprintf(fd, "%s\n", line);
        close(fd);
    }
}

static void *crash(void *unused) {
    *nowhere = 1;
    return unused;
}

static void block(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    while (forever) {
        pthread_mutex_lock(&lock);
    }
}

static int recurse(const volatile char *outer) {
    volatile char frame[300 * 1024];
    frame[0] = outer[0];
    return forever ? recurse(frame) + frame[0] : 0;
}

/* Fills weir's writable shared memory, from `skip` bytes in. */
static void scribble(int byte, size_t skip) {
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[512];
    while (fgets(line, sizeof line, maps) != NULL) {
        void *start;
        void *end;
        if (strstr(line, "rw-s") != NULL && strstr(line, "weir-host") != NULL &&
            sscanf(line, "%p-%p", &start, &end) == 2) {
            memset((char *)start + skip, byte, (size_t)((char *)end - (char *)start) - skip);
        }
    }
    fclose(maps);
}

static int count_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) {
        count += fcntl(fd, F_GETFD) >= 0;
    }
    return count;
}

static void start_child(weir_call *call) {
    pid_t child = fork();
    if (child == 0) {
        sleep(600);
        _exit(0);
    }
    note(call, "child %d", child);
}

static void misbehave(const char *step, int number, const weir_record *record) {
    pthread_t thread;
    if (strcmp(step, "segfault") == 0) {
        crash(NULL);
    } else if (strcmp(step, "abort") == 0) {
        abort();
    } else if (strcmp(step, "exit") == 0) {
        exit(number);
    } else if (strcmp(step, "_exit") == 0) {
        _exit(number);
    } else if (strcmp(step, "overflow") == 0) {
        recurse("");
    } else if (strcmp(step, "thread") == 0) {
        pthread_create(&thread, NULL, crash, NULL);
        pthread_join(thread, NULL);
    } else if (strcmp(step, "overwrite") == 0) {
        *(volatile char *)record->value.data = 'x';
    } else if (strcmp(step, "scribble") == 0) {
        scribble(number, 0);
    } else if (strcmp(step, "scribble-past-canary") == 0) {
        scribble(number, 8);
    } else if (strcmp(step, "spin") == 0) {
        while (forever) {
        }
    } else if (strcmp(step, "block") == 0) {
        block();
    } else if (strcmp(step, "vanish") == 0) {
        pthread_exit(NULL);
    }
}

/* The statement is a setting's value, and $1 in it the record's offset. Errors are swallowed. */
static void run_sql(weir_call *call, const weir_record *record, const char *name) {
    const char *statement = weir_setting(call, name);
    char offset[32];
    snprintf(offset, sizeof offset, "%lld", (long long)record->offset);
    PQclear(PQexecParams(weir_postgres(call), statement, strstr(statement, "$1") != NULL, NULL,
                         (const char *[]){offset}, NULL, NULL, 0));
}

/* The value is so many bytes, each the last digit of the record's offset. */
static void emit(weir_call *call, const weir_record *record, const char *topic, size_t size) {
    char *value = memset(malloc(size + 1), '0' + (int)(record->offset % 10), size);
    weir_header header = {"from", {record->topic, strlen(record->topic)}};
    weir_emit(call, record, &(weir_message){topic, record->key, {value, size}, &header, 1});
    free(value);
}

static void *stay(void *unused) {
    while (forever) {
        pause();
    }
    return unused;
}

/* False if the system refuses one of them. */
static bool leak(const char *what, int count) {
    for (int i = 0; i < count; i++) {
        pthread_t thread;
        if (strcmp(what, "threads") == 0 ? pthread_create(&thread, NULL, stay, NULL) != 0
                                         : open("/dev/null", O_RDONLY | O_CLOEXEC) < 0) {
            return false;
        }
    }
    return true;
}

/* Steps that use what came with level 2. */
static void take_later_step(weir_call *call, const weir_record *record, const char *step,
                            const char *argument) {
    int number = (int)strtol(argument, NULL, 10);
    if (strcmp(step, "emit") == 0) {
        emit(call, record, "out", (size_t)number);
    } else if (strcmp(step, "emit-to") == 0) {
        emit(call, record, argument, 1);
    } else if (strcmp(step, "emit-astray") == 0) {
        weir_record copy = *record;
        emit(call, &copy, "out", 1);
    } else if (strcmp(step, "after") == 0) {
        weir_retry_after(call, number);
    } else if (strcmp(step, "blame") == 0) {
        weir_record_error(call, record, "%s", argument);
    } else if (strcmp(step, "name") == 0) {
        const char *name = weir_setting_name(call, (size_t)number);
        weir_error(call, "%s", name != NULL ? name : "no more");
    } else if (strcmp(step, "connection") == 0) {
        weir_error(call, "%s", weir_postgres(call) != NULL ? "connected" : "no connection");
    } else if (strcmp(step, "sql") == 0) {
        run_sql(call, record, argument);
    } else {
        misbehave(step, number, record);
    }
}

static void take_step(weir_call *call, const weir_record *record, const char *step,
                      const char *argument) {
    int number = (int)strtol(argument, NULL, 10);
    if (strcmp(step, "mark") == 0) {
        note(call, "run %lld in %d", (long long)record->offset, getpid());
    } else if (strcmp(step, "gate") == 0) {
        while (!exists(call, argument)) {
            usleep(1000);
        }
    } else if (strcmp(step, "sleep") == 0) {
        weir_error(call, "slept=%d", weir_sleep(call, number));
    } else if (strcmp(step, "await") == 0) {
        weir_sleep(call, INT64_MAX);
        note(call, "cancelled %d with %lld left", weir_cancel_reason(call),
             (long long)weir_time_left(call));
    } else if (strcmp(step, "poll") == 0) {
        int ready = poll(&(struct pollfd){.fd = weir_cancel_fd(call), .events = POLLIN}, 1, number);
        note(call, "ready %d for %d", ready, weir_cancel_reason(call));
    } else if (strcmp(step, "say") == 0) {
        weir_error(call, "%s", argument);
    } else if (strcmp(step, "ramble") == 0) {
        weir_error(call, "%*s", number, "");
    } else if (strcmp(step, "log") == 0) {
        weir_log(call, number, "a line\nat level %d", number);
    } else if (strcmp(step, "setting") == 0) {
        const char *value = weir_setting(call, argument);
        weir_error(call, "%s", value != NULL ? value : "unset");
    } else if (strcmp(step, "header") == 0) {
        const weir_bytes *value = weir_find_header(record, argument);
        weir_error(call, "%.*s", value != NULL ? (int)value->size : 6,
                   value != NULL ? (const char *)value->data : "absent");
    } else if (strcmp(step, "left") == 0) {
        weir_error(call, "%lld", (long long)weir_time_left(call));
    } else if (strcmp(step, "descriptors") == 0) {
        weir_error(call, "%d", count_descriptors());
    } else if (strcmp(step, "fork") == 0) {
        start_child(call);
    } else {
        take_later_step(call, record, step, argument);
    }
}

/* Short bytes are spelt out; of long ones, the size and a hash are given. */
static void describe_bytes(FILE *out, weir_bytes bytes) {
    const unsigned char *data = bytes.data;
    if (data == NULL) {
        fputs("null", out);
    } else if (bytes.size > 100) {
        uint32_t hash = 0;
        for (size_t i = 0; i < bytes.size; i++) {
            hash = hash * 31 + data[i];
        }
        fprintf(out, "%zu#%x", bytes.size, hash);
    } else {
        fputc('<', out);
        for (size_t i = 0; i < bytes.size; i++) {
            fprintf(out, data[i] >= ' ' && data[i] <= '~' ? "%c" : "%%%02x", data[i]);
        }
        fputc('>', out);
    }
}

static weir_verdict describe(weir_call *call, const weir_record *record) {
    char text[WEIR_TEXT_MAX] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    fprintf(out, "%d@%lld t%lld a%d ", record->partition, (long long)record->offset,
            (long long)record->timestamp_ms, record->attempt);
    describe_bytes(out, record->key);
    fputc(' ', out);
    describe_bytes(out, record->value);
    for (size_t i = 0; i < record->header_count; i++) {
        fprintf(out, " %s=", record->headers[i].name);
        describe_bytes(out, record->headers[i].value);
    }
    fclose(out);
    weir_error(call, "%s", text);
    return WEIR_RETRY;
}

static weir_verdict handle(weir_call *call, const weir_record *record, void *state) {
    static const char *const verdicts[] = {"zero", "ok", "retry", "reject", "unavailable", "five"};
    if (!pthread_equal(*(pthread_t *)state, pthread_self())) {
        abort();
    }
    if (strcmp(record->topic, "describe") == 0) {
        return describe(call, record);
    }
    char script[256];
    size_t size = record->value.size < sizeof script ? record->value.size : sizeof script - 1;
    memcpy(script, size > 0 ? record->value.data : "", size);
    script[size] = '\0';
    for (char *rest = script, *argument; (argument = strsep(&rest, " ")) != NULL;) {
        const char *step = strsep(&argument, ":");
        for (weir_verdict verdict = 0; verdict <= 5; verdict++) {
            if (strcmp(step, verdicts[verdict]) == 0) {
                return verdict;
            }
        }
        if (strcmp(step, "heed") == 0 && weir_cancelled(call)) {
            return WEIR_RETRY;
        }
        if (strncmp(step, "leak-", strlen("leak-")) == 0) {
            if (!leak(step + strlen("leak-"), argument != NULL ? atoi(argument) : 1)) {
                weir_error(call, "the system has no more");
                return WEIR_RETRY;
            }
        } else if (step[0] != '\0') {
            take_step(call, record, step, argument != NULL ? argument : "");
        }
    }
    return WEIR_OK;
}

static void handle_batch(weir_call *call, const weir_record *const *records, size_t count,
                         weir_verdict *verdicts, void *state) {
    note(call, "batch of %zu from %lld", count, (long long)records[0]->offset);
    for (size_t i = 0; i < count; i++) {
        verdicts[i] = handle(call, records[i], state);
    }
}

static void misbehave_in(weir_call *call, const char *hook) {
    char name[64];
    snprintf(name, sizeof name, "%s-crashes", hook);
    if (exists(call, name)) {
        crash(NULL);
    }
    snprintf(name, sizeof name, "%s-tells", hook);
    if (exists(call, name)) {
        note(call, "time for %s %lld", hook, (long long)weir_time_left(call));
    }
    snprintf(name, sizeof name, "%s-lingers", hook);
    if (exists(call, name)) {
        weir_sleep(call, INT64_MAX);
    }
    snprintf(name, sizeof name, "%s-hangs", hook);
    while (exists(call, name)) {
        usleep(1000);
    }
}

static weir_verdict open_worker(weir_call *call, void **state) {
    static _Thread_local pthread_t owner;
    note(call, "open in %d", getpid());
    misbehave_in(call, "open");
    if (exists(call, "open-fails")) {
        weir_error(call, "the database is away");
        return WEIR_RETRY;
    }
    if (exists(call, "open-waits")) {
        weir_error(call, "the app is not up");
        return WEIR_UNAVAILABLE;
    }
    owner = pthread_self();
    *state = &owner;
    return exists(call, "open-fails-silently") ? 0 : WEIR_OK;
}

static void close_worker(weir_call *call, void *state) {
    misbehave_in(call, "close");
    note(call, "close %s", pthread_equal(*(pthread_t *)state, pthread_self()) ? "own" : "other");
}

static void note_partitions(weir_call *call, const char *event, const weir_partition *partitions,
                            size_t count) {
    misbehave_in(call, event);
    const weir_partition *last = &partitions[count - 1];
    note(call, "%s %zu: %s/%d to %s/%d", event, count, partitions->topic, partitions->partition,
         last->topic, last->partition);
}

static void assigned(weir_call *call, const weir_partition *partitions, size_t count) {
    note_partitions(call, "assigned", partitions, count);
}

static void revoked(weir_call *call, const weir_partition *partitions, size_t count, bool lost) {
    note_partitions(call, lost ? "lost" : "revoked", partitions, count);
}

WEIR_HANDLER(.handle = handle, .open = open_worker, .close = close_worker, .assigned = assigned,
             .revoked = revoked, .handle_batch = handle_batch);
