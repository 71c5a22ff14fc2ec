#include "tests/support/bench/rounds.h"

#include <math.h>
#include <stdlib.h>

#include "admin/table.h"
#include "base/alloc.h"
#include "tests/support/e2e/scenario.h"

enum {
    DEFAULT_ROUNDS = 5,
    MAX_ROUNDS = 25,
    TIMEOUT_S = 3600,
};

struct figures {
    double rates[MAX_ROUNDS], cpu_us[MAX_ROUNDS], peak_bytes[MAX_ROUNDS];
};

static double knob(const char *name, double fallback, double most) {
    const char *text = getenv(name);
    if (text == NULL || *text == '\0') {
        return fallback;
    }
    char *end;
    double value = strtod(text, &end);
    ck_assert_msg(*end == '\0' && value > 0 && value <= most,
                  "%s must be a number above 0 and up to %g", name, most);
    return value;
}

int64_t scaled(int64_t count) {
    return (int64_t)ceil((double)count * knob("BENCH_SCALE", 1, 100));
}

static int compare_figures(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Leaves them sorted. */
static double median_of(double *figures, size_t count) {
    qsort(figures, count, sizeof *figures, compare_figures);
    return (figures[(count - 1) / 2] + figures[count / 2]) / 2;
}

static void add_row(struct table *table, const struct contender *contender, double spread,
                    double first_rate) {
    const struct sample *median = &contender->median;
    table_add(table, "%s", contender->name);
    table_add(table, "%s", phrase_count(llround(median->rate)).text);
    table_add(table, "%.0f%%", 100 * spread / median->rate);
    table_add(table, "%.0f%%", 100 * median->rate / first_rate);
    table_add(table, "%s", median->cpu_us > 0 ? formatted("%.2fus", median->cpu_us) : "-");
    table_add(table, "%s",
              median->peak_bytes > 0 ? phrase_size(llround(median->peak_bytes)).text : "-");
}

void compare(const char *title, struct contender *contenders, size_t count) {
    size_t rounds = (size_t)ceil(knob("BENCH_ROUNDS", DEFAULT_ROUNDS, MAX_ROUNDS));
    printf("\n%s (median of %zu)\n\n", title, rounds);
    fflush(stdout);
    struct figures *all = keep(xcalloc(count, sizeof *all));
    for (size_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < count; i++) {
            struct sample sample = contenders[i].run(contenders[i].argument);
            all[i].rates[round] = sample.rate;
            all[i].cpu_us[round] = sample.cpu_us;
            all[i].peak_bytes[round] = sample.peak_bytes;
        }
    }

    struct table table = {.alignment = "lrrrrr"};
    table_add_row(&table, "|RECORDS/S|SPREAD|OF FIRST|CPU/RECORD|PEAK MEMORY");
    for (size_t i = 0; i < count; i++) {
        contenders[i].median = (struct sample){
            .rate = median_of(all[i].rates, rounds),
            .cpu_us = median_of(all[i].cpu_us, rounds),
            .peak_bytes = median_of(all[i].peak_bytes, rounds),
        };
        add_row(&table, &contenders[i], all[i].rates[rounds - 1] - all[i].rates[0],
                contenders[0].median.rate);
    }
    table_print(&table, stdout);
    fflush(stdout);
}

void add_benchmark(Suite *suite, const TTest *test) {
    tcase_set_timeout(add_scenario_loop(suite, test, "", 1), TIMEOUT_S);
}
