/* Workers take slots from the ring, call the plugin and report. None waits for another: a worker
 * that is frozen or killed at any instruction holds up only its own slot. */
#include "host/workers.h"

#include <errno.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "base/alloc.h"
#include "host/crash.h"
#include "host/parcel.h"
#include "host/plugin.h"

#define STACK_SIZE ((size_t)8 * 1024 * 1024)
/* One large frame can leap over the usual single page, into another thread's stack. */
#define STACK_GUARD_SIZE ((size_t)1024 * 1024)

struct worker {
    pthread_t thread;
    void *state;
    struct parcel parcel;
    weir_call call;
};

static struct {
    const weir_plugin *plugin;
    const struct host_setup *setup;
    struct shared *shared;
    struct worker *workers;

    sem_t opened;
    atomic_flag failure_claimed;
    _Atomic bool failed;
    struct error failure;

    _Atomic bool stopping;
    _Alignas(64) _Atomic uint64_t head; /* of the ring; the parent has no use for it */
} team = {.failure_claimed = ATOMIC_FLAG_INIT};

static int64_t after_ms(int64_t ms) {
    return shared_now_us() + ms * 1000;
}

static bool work_waits(void) {
    return team.head != team.shared->ring->tail;
}

static bool take_slot(uint32_t *slot) {
    struct ring *ring = team.shared->ring;
    uint64_t head = team.head;
    while (head != ring->tail) {
        *slot = ring->slots[head & team.shared->ring_mask];
        if (atomic_compare_exchange_weak(&team.head, &head, head + 1)) {
            return true;
        }
    }
    return false;
}

/* A waker publishes work and then reads `sleepers`; this does the reverse, so one of the two sees
 * the other. Whoever clears `waking` looks for work afterwards. */
static void sleep_until_woken(void) {
    struct signals *signals = team.shared->signals;
    signals->sleepers++;
    if (!work_waits() && !team.stopping) {
        futex_wait(&signals->waking, 0, NEVER);
    }
    signals->sleepers--;
    signals->waking = 0;
}

static void announce(uint32_t slot) {
    struct shared *shared = team.shared;
    shared->done[slot / 64] |= UINT64_C(1) << slot % 64;
    if (shared->signals->rung == 0 && atomic_exchange(&shared->signals->rung, 1) == 0 &&
        eventfd_write(HOST_BELL_FD, 1) != 0) {
        fputs("weir: the handler has closed a descriptor that is not its own\n", stderr);
        abort();
    }
}

static weir_verdict call_handler(struct worker *worker, uint32_t slot, int64_t started_us) {
    struct shared *shared = team.shared;
    const weir_record *record = &worker->parcel.record;
    crash_blame(slot + 1);
    parcel_open(&worker->parcel, shared, slot);
    call_begin(&worker->call, record, &shared->orders[slot].cancel,
               started_us + team.setup->deadline_ms * 1000);
    weir_verdict verdict = team.plugin->handle(&worker->call, record, worker->state);
    call_end(&worker->call);
    parcel_close(&worker->parcel);
    crash_blame(BLAME_NOBODY);
    if (verdict != WEIR_OK) {
        memcpy(shared->errors[slot], worker->call.error, sizeof shared->errors[slot]);
    }
    return verdict;
}

static void run_slot(struct worker *worker, uint32_t slot) {
    struct report *report = &team.shared->reports[slot];
    int64_t started_us = shared_now_us();
    atomic_store_explicit(&report->started_us, started_us, memory_order_relaxed);

    uint32_t ticket = status_ticket(report->status);
    uint64_t status = status_make(ticket, SLOT_QUEUED, 0);
    if (atomic_compare_exchange_strong(&report->status, &status,
                                       status_make(ticket, SLOT_RUNNING, 0))) {
        weir_verdict verdict = call_handler(worker, slot, started_us);
        atomic_store_explicit(&report->ended_us, shared_now_us(), memory_order_relaxed);
        atomic_store_explicit(&report->status, status_make(ticket, SLOT_DONE, verdict),
                              memory_order_release);
    } else if (status_phase(status) == SLOT_WITHDRAWN) {
        report->status = status_make(ticket, SLOT_DONE, 0);
    }
    announce(slot);
}

static void serve(struct worker *worker) {
    while (!team.stopping) {
        uint32_t slot;
        if (!take_slot(&slot)) {
            sleep_until_woken();
            continue;
        }
        if (work_waits()) {
            shared_wake_worker(team.shared);
        }
        run_slot(worker, slot);
    }
    shared_wake_worker(team.shared);
}

static bool open_worker(struct worker *worker) {
    struct error error;
    call_begin(&worker->call, NULL, NULL, after_ms(team.setup->open_timeout_ms));
    bool opened = plugin_open(team.plugin, &worker->call, &worker->state, &error) == 0;
    call_end(&worker->call);
    if (!opened && !atomic_flag_test_and_set(&team.failure_claimed)) {
        team.failure = error;
        team.failed = true;
    } else if (!opened) {
        return false; /* uncounted, so that the first failure is what ends the wait */
    }
    sem_post(&team.opened);
    return opened;
}

static void close_worker(struct worker *worker) {
    if (team.plugin->close != NULL) {
        crash_blame(BLAME_HOOK);
        call_begin(&worker->call, NULL, NULL, after_ms(team.setup->deadline_ms));
        team.plugin->close(&worker->call, worker->state);
        call_end(&worker->call);
    }
    parcel_free(&worker->parcel);
}

/* Otherwise the host would go on a worker short, with a call that never ends. */
static void on_thread_exit(void *unused) {
    (void)unused;
    fputs("weir: the handler has ended a worker's thread\n", stderr);
    abort();
}

static void *run_worker(void *argument) {
    struct worker *worker = argument;
    prctl(PR_SET_NAME, "weir-worker");
    stack_t previous = crash_enter_thread();
    pthread_cleanup_push(on_thread_exit, NULL);
    if (open_worker(worker)) {
        serve(worker);
        close_worker(worker);
    }
    pthread_cleanup_pop(0);
    crash_leave_thread(previous);
    return NULL;
}

static int start_threads(struct error *error) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setguardsize(&attributes, STACK_GUARD_SIZE);
    int result = 0;
    for (uint32_t i = 0; i < team.setup->workers && result == 0; i++) {
        int cause =
            pthread_create(&team.workers[i].thread, &attributes, run_worker, &team.workers[i]);
        if (cause != 0) {
            result = error_set(error,
                               "cannot start worker %u of %u: %s; lower `workers`, or raise the "
                               "limits on processes and virtual memory",
                               i + 1, team.setup->workers, strerror(cause));
        }
    }
    pthread_attr_destroy(&attributes);
    return result;
}

int workers_start(const weir_plugin *plugin, struct shared *shared, const struct host_setup *setup,
                  const struct call_services *services, struct error *error) {
    team.plugin = plugin;
    team.shared = shared;
    team.setup = setup;
    team.workers = xcalloc(setup->workers, sizeof *team.workers);
    for (uint32_t i = 0; i < setup->workers; i++) {
        call_init(&team.workers[i].call, services);
    }
    sem_init(&team.opened, 0, 0);
    if (start_threads(error) != 0) {
        return -1;
    }
    for (uint32_t opened = 0; opened < setup->workers;) {
        opened += sem_wait(&team.opened) == 0;
        if (team.failed) {
            *error = team.failure;
            return -1;
        }
    }
    return 0;
}

void workers_stop(void) {
    team.stopping = true;
    shared_wake_worker(team.shared);
    for (uint32_t i = 0; i < team.setup->workers; i++) {
        pthread_join(team.workers[i].thread, NULL);
    }
}

static _Noreturn void *relay_cancels(void *unused) {
    (void)unused;
    prctl(PR_SET_NAME, "weir-cancel");
    _Atomic uint32_t *cancels = &team.shared->ring->cancels;
    for (;;) {
        uint32_t seen = *cancels;
        for (uint32_t i = 0; i < team.setup->workers; i++) {
            call_notice_cancel(&team.workers[i].call);
        }
        futex_wait(cancels, seen, NEVER);
    }
}

void workers_relay_cancels(void) {
    static _Atomic bool started;
    pthread_t thread;
    if (!atomic_exchange(&started, true) &&
        pthread_create(&thread, NULL, relay_cancels, NULL) != 0) {
        started = false;
    }
}
