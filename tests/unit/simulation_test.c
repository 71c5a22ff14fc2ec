/* SEED=n replays one seed with its log. SEEDS=n runs that many, from FIRST_SEED on, and prints what
 * they reached. */
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/util.h"
#include "tests/support/sim/sim.h"
#include "tests/support/suite.h"

#ifdef WITH_ASAN
#include <sanitizer/common_interface_defs.h>
#define DEFAULT_SEEDS 1000
#else
#define DEFAULT_SEEDS 7000
#endif
#define LONGEST_SEED_S 60

static char replay[64];
static bool is_logging;
static int64_t log_time_ms;
static int log_member;

void sim_set_log_context(int64_t now_ms, int member) {
    log_time_ms = now_ms;
    log_member = member;
}

/* In place of base/log.c, which has a thread and reads the clock. */
void log_write(enum log_level level, const struct log_about *about, const char *format, ...) {
    if (!is_logging) {
        return;
    }
    printf("%" PRId64 " #%d %s", log_time_ms, log_member, level == LOG_LEVEL_DEBUG ? "  " : "");
    if (about != NULL && about->topic != NULL) {
        printf("%s[%d]@%" PRId64 ": ", about->topic, about->partition, about->offset);
    }
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
}

void sim_fail(const char *broken) {
    ck_abort_msg("%s; %s", broken, replay);
    abort();
}

static void print_replay(void) {
    if (write(STDERR_FILENO, replay, strlen(replay)) > 0 && write(STDERR_FILENO, "\n", 1) < 0) {
        _exit(EXIT_FAILURE);
    }
}

static void on_fatal_signal(int number) {
    print_replay();
    signal(number, SIG_DFL);
    raise(number);
}

static unsigned number_from(const char *variable, unsigned otherwise) {
    const char *text = getenv(variable);
    return text != NULL && text[0] != '\0' ? (unsigned)strtoul(text, NULL, 10) : otherwise;
}

/* A simulation that stopped reaching these would pass for the wrong reason. */
static void check_counts(const int64_t *counts, unsigned seeds) {
#define X(name, least) {#name, least},
    static const struct {
        const char *name;
        int64_t least;
    } kinds[] = {SIM_COUNTS(X)};
#undef X
    for (int i = 0; i < SIM_COUNT_KINDS && number_from("SEEDS", 0) > 0; i++) {
        printf("%12" PRId64 " %s\n", counts[i], kinds[i].name);
    }
    fflush(stdout);
    for (int i = 0; i < SIM_COUNT_KINDS && seeds >= 1000; i++) {
        ck_assert_msg(counts[i] * 100 > kinds[i].least * seeds, "only %" PRId64 " %s in %u seeds",
                      counts[i], kinds[i].name, seeds);
    }
}

static void run_seed(unsigned seed, int64_t *counts) {
    snprintf(replay, sizeof replay, "replay it with: make simulate SEED=%u", seed);
    alarm(LONGEST_SEED_S);
    sim_run(seed, counts);
    alarm(0);
}

/* Each once reached a fault that the default seeds do not. A change to the lane or the model can
 * send a seed another way, and scripts/mutants notices that only for some. */
static void run_rare_seeds(void) {
    static const unsigned seeds[] = {
        116441, 191591, 215115, 551551, /* a skipped arrival, behind others of its key */
        340471, 403951, 483807, 508663, /* an undecodable record repeats, ahead of finished ones */
        523060,                         /* two truncations, with no room for decoded forms */
        923883,                         /* a detached arrival, behind stubs that were cut */
        873837,                         /* a revoke, while a suspect is first in a transaction */
        809878, 815367,                 /* an order to retry, across a handover */
        811715,                         /* a follower is set free after a reload */
        536969,                         /* a deep queue goes to the backlog during a run */
        455623, 486312,                 /* a settle, with a detached arrival that is not decoded */
        309589, 434864,                 /* a revoke's last transaction completes an order */
        542223, 604551,                 /* a reload and a revoke, before a partition is confirmed */
        681838,                         /* a replay has no key, though its letter seemed to */
    };
    for (size_t i = 0; i < COUNT_OF(seeds); i++) {
        run_seed(seeds[i], (int64_t[SIM_COUNT_KINDS]){0});
    }
}

START_TEST(guarantees_hold_under_random_faults) {
    signal(SIGABRT, on_fatal_signal);
    signal(SIGALRM, on_fatal_signal);
#ifdef WITH_ASAN
    __sanitizer_set_death_callback(print_replay);
#else
    signal(SIGSEGV, on_fatal_signal);
#endif
    is_logging = number_from("SEED", 0) > 0;
    unsigned first = number_from("SEED", number_from("FIRST_SEED", 1));
    unsigned seeds = is_logging ? 1 : number_from("SEEDS", DEFAULT_SEEDS);
    int64_t counts[SIM_COUNT_KINDS] = {0};
    if (first == 1 && seeds >= DEFAULT_SEEDS) {
        run_rare_seeds();
    }
    for (unsigned seed = first; seed < first + seeds; seed++) {
        run_seed(seed, counts);
    }
    check_counts(counts, seeds);
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("seeds");
    tcase_set_timeout(cases, 0); /* each seed has its own */
    tcase_add_test(cases, guarantees_hold_under_random_faults);
    Suite *suite = suite_create("simulation");
    suite_add_tcase(suite, cases);
    return suite;
}
