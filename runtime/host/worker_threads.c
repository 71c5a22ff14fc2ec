/* Workers take slots from the ring, call the plugin and report. None waits for another: a worker
 * that is frozen or killed at any instruction holds up only its own slots and, for a millisecond, a
 * handful more; see pool/wake_batch.h. */
#include "host/worker_threads.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "host/crash.h"
#include "host/plugin.h"
#include "host/worker.h"

#define RECONNECT_PAUSE_US 500000
#define LINGER_US 25
#define NAPS_MAX 1023U

struct worker {
    pthread_t thread;
    struct turn turn;
};

static struct {
    const weir_plugin *plugin;
    const struct host_setup *setup;
    struct shared *shared;
    struct worker *workers;

    _Atomic int64_t hook_due_us; /* of the open hooks, and later of the close hooks */
    sem_t opened;
    atomic_flag failure_claimed;
    _Atomic weir_verdict verdict;
    struct error failure;

    _Atomic uint32_t naps, naps_due; /* since a worker lingered, and before the next one does */
    _Atomic bool stopping;
    _Alignas(64) _Atomic uint64_t head; /* of the ring; the parent has no use for it */
} team = {.failure_claimed = ATOMIC_FLAG_INIT, .verdict = WEIR_OK};

static int64_t after_ms(int64_t ms) {
    return shared_now_us() + ms * 1000;
}

static uint64_t jobs_waiting(void) {
    uint64_t head = team.head; /* first, so that it is not past the tail */
    return team.shared->ring->tail - head;
}

static bool work_waits(void) {
    return jobs_waiting() > 0;
}

/* Takes what is there, up to a batch, and returns how many. If another worker takes any of them
 * first, what was read may be stale, and the swap fails. */
static size_t take_slots(uint32_t *taken) {
    const struct shared *shared = team.shared;
    uint64_t head = team.head;
    for (uint64_t tail; (tail = shared->ring->tail) != head;) {
        size_t most = (size_t)MIN(tail - head, team.setup->batch);
        size_t count = 1;
        taken[0] = shared->ring->slots[head & shared->ring_mask];
        for (; count < most && !shared->orders[taken[0]].singly; count++) {
            taken[count] = shared->ring->slots[(head + count) & shared->ring_mask];
            if (shared->orders[taken[count]].singly) {
                break;
            }
        }
        if (atomic_compare_exchange_weak(&team.head, &head, head + count)) {
            return count;
        }
    }
    return 0;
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

/* The next record of a busy key is a round trip to the parent away, which is shorter than falling
 * asleep and waking. One worker at a time waits for it, and less often each time that none comes.
 */
static bool linger(void) {
    struct signals *signals = team.shared->signals;
    if (team.shared->ring->handful == 0 || atomic_exchange(&signals->lingering, 1) != 0) {
        return false;
    }
    bool found = false;
    if (++team.naps >= team.naps_due) {
        for (int64_t until_us = shared_now_us() + LINGER_US;
             !found && shared_now_us() < until_us;) {
            found = work_waits();
        }
        team.naps = 0;
        team.naps_due = found ? team.naps_due / 2 : MIN(2 * team.naps_due + 1, NAPS_MAX);
    }
    signals->lingering = 0;
    return found;
}

static void take_turn(struct turn *turn) {
    size_t count = take_slots(turn->taken);
    if (count > 0) {
        if (jobs_waiting() > team.shared->ring->handful) {
            shared_wake_worker(team.shared);
        }
        turn_run(turn, count);
        uint64_t left = jobs_waiting();
        if (left == 0 || left > team.shared->ring->handful) {
            turn_announce(turn);
        }
    }
}

/* The connection comes first, so that jobs can be withdrawn while it is being made. A server that
 * is merely out of connections is no outage: the workers that have one do the work. */
static void take_turn_with_connection(struct turn *turn) {
    struct transaction *transaction = &turn->transaction;
    if (transaction_acquire(transaction) || transaction->database->connected == 0) {
        take_turn(turn);
    } else {
        shared_wake_worker(team.shared);
        usleep(RECONNECT_PAUSE_US);
    }
    transaction_release(transaction);
}

static void serve(struct turn *turn) {
    while (!team.stopping) {
        if (!work_waits()) {
            if (!linger()) {
                sleep_until_woken();
            }
        } else if (turn->transaction.database != NULL) {
            take_turn_with_connection(turn);
        } else {
            take_turn(turn);
        }
    }
    shared_wake_worker(team.shared);
}

static bool open_worker(struct turn *turn) {
    struct error error;
    call_begin(&turn->call, NULL, 0, NULL, team.hook_due_us);
    weir_verdict verdict = plugin_open(team.plugin, &turn->call, &turn->state, &error);
    call_end(&turn->call);
    bool opened = verdict == WEIR_OK;
    if (!opened && !atomic_flag_test_and_set(&team.failure_claimed)) {
        team.failure = error;
        team.verdict = verdict;
    } else if (!opened) {
        return false; /* uncounted, so that the first failure is what ends the wait */
    }
    sem_post(&team.opened);
    return opened;
}

static void close_worker(struct turn *turn) {
    if (team.plugin->close != NULL) {
        crash_blame(BLAME_HOOK);
        call_begin(&turn->call, NULL, 0, NULL, team.hook_due_us);
        team.plugin->close(&turn->call, turn->state);
        call_end(&turn->call);
    }
    turn_free(turn);
}

/* Otherwise the host would go on a worker short, with a call that never ends. */
static void on_thread_exit(void *unused) {
    (void)unused;
    fputs("weir: the handler has ended a worker's thread\n", stderr);
    raise(SIGABRT); /* abort would trip ASan over the frames that were just unwound */
}

static void *run_worker(void *turn) {
    prctl(PR_SET_NAME, "weir-worker");
    stack_t previous = crash_enter_thread();
    pthread_cleanup_push(on_thread_exit, NULL);
    if (open_worker(turn)) {
        serve(turn);
        close_worker(turn);
    }
    pthread_cleanup_pop(0);
    crash_leave_thread(previous);
    return NULL;
}

static int start_threads(struct error *error) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_SIZE);
    pthread_attr_setguardsize(&attributes, WORKER_GUARD_SIZE);
    int result = 0;
    for (uint32_t i = 0; i < team.setup->workers && result == 0; i++) {
        int cause =
            pthread_create(&team.workers[i].thread, &attributes, run_worker, &team.workers[i].turn);
        if (cause != 0) {
            result = error_set(error,
                               "cannot start worker %u of %u: %s; lower `workers`, or raise the "
                               "limits on processes (ulimit -u) and address space (ulimit -v)",
                               i + 1, team.setup->workers, strerror(cause));
        }
    }
    pthread_attr_destroy(&attributes);
    return result;
}

weir_verdict workers_start(const weir_plugin *plugin, struct shared *shared,
                           const struct host_setup *setup, struct database *database,
                           const struct call_services *services, int64_t open_due_ms,
                           struct error *error) {
    team.hook_due_us = open_due_ms * 1000;
    team.plugin = plugin;
    team.shared = shared;
    team.setup = setup;
    team.workers = xcalloc(setup->workers, sizeof *team.workers);
    for (uint32_t i = 0; i < setup->workers; i++) {
        turn_init(&team.workers[i].turn, plugin, setup, shared, database, services);
    }
    sem_init(&team.opened, 0, 0);
    if (database != NULL) {
        workers_relay_cancels();
    }
    if (start_threads(error) != 0) {
        return WEIR_REJECT;
    }
    for (uint32_t opened = 0; opened < setup->workers;) {
        opened += sem_wait(&team.opened) == 0;
        if (team.verdict != WEIR_OK) {
            *error = team.failure;
            return team.verdict;
        }
    }
    return WEIR_OK;
}

void workers_stop(int64_t close_due_ms) {
    team.hook_due_us = close_due_ms * 1000;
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
        /* No call that starts from now on is due sooner. */
        int64_t next_us =
            team.setup->store == STORE_POSTGRES ? after_ms(team.setup->deadline_ms) : NEVER;
        for (uint32_t i = 0; i < team.setup->workers; i++) {
            struct turn *turn = &team.workers[i].turn;
            call_notice_cancel(&turn->call);
            int64_t due_us = transaction_watch(&turn->transaction);
            next_us = MIN(next_us, due_us);
        }
        futex_wait(cancels, seen, next_us);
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
