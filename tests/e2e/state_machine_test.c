/* Orders go from created to paid to shipped while instances join, leave and are killed. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"

enum {
    ORDERS = 5000,
    STEPS = 3,
    EVENTS = ORDERS * STEPS,
    ORDERS_AT_ONCE = 40,
    WAVES = 6,
    PARTITIONS = 6,
    FAILING_PERCENT = 5,
};

static const char *const step_names[STEPS] = {"created", "paid", "shipped"};

static unsigned seed = 1;
static int events_written, events_failing;

/* An order's events lie close together, so that a later one is read while an earlier one retries.
 * Returns once the wave is under way, to let the next upset strike in the middle of it. */
static void send_wave(void) {
    int calls_before = count_calls();
    for (int end = events_written + EVENTS / WAVES; events_written < end; events_written++) {
        int i = events_written;
        int order = i / (STEPS * ORDERS_AT_ONCE) * ORDERS_AT_ONCE + i % ORDERS_AT_ONCE;
        int failures = rand_r(&seed) % 100 < FAILING_PERCENT ? 1 + rand_r(&seed) % 2 : 0;
        events_failing += failures > 0;
        PRODUCE(.partition = BY_KEY, .key = formatted("order-%d", order),
                .value = formatted("as=%s stall=2 fail*%d", step_names[i / ORDERS_AT_ONCE % STEPS],
                                   failures));
    }
    flush_produced();
    WAIT_UNTIL(count_calls() > calls_before + EVENTS / WAVES / 4);
}

static int step_of(const struct logged_call *call) {
    int step = 0;
    while (step < STEPS && strcmp(step_names[step], call->label) != 0) {
        step++;
    }
    return step;
}

/* Replays the ledger as the application saw it. A step that has been taken may come again. */
static void assert_no_event_came_early(void) {
    static int64_t taken_at_us[ORDERS][STEPS];
    struct logged_calls calls = all_calls();
    for (const struct logged_call *call = calls.items; call < calls.items + calls.count; call++) {
        int64_t *taken = taken_at_us[strtol(call->key + strlen("order-"), NULL, 10)];
        int step = step_of(call);
        if (step > 0 && (taken[step - 1] == 0 || taken[step - 1] > call->started_us)) {
            ck_abort_msg("%s was %s before it was %s", call->key, call->label,
                         step_names[step - 1]);
        }
        if (call->verdict == WEIR_OK && (taken[step] == 0 || call->ended_us < taken[step])) {
            taken[step] = call->ended_us;
        }
    }
}

static struct instance *join(const char *lane) {
    struct instance *weir = START_WEIR(.lane = lane);
    WAIT_UNTIL(running_partitions(weir, lane != NULL ? lane : "main") > 0);
    return weir;
}

static void run_orders(enum protocol protocol) {
    configure("kafka", "session.timeout.ms = 4000");
    configure("main", "rate = 1000");
    configure("main", "buffer.records = 300"); /* small, so that some records follow their key */
    configure("retry", "backoff = 200ms");
    if (!use_protocol(protocol)) {
        return;
    }
    create_topic(the.topic, PARTITIONS);

    struct instance *first = join(NULL);
    send_wave();
    struct instance *second = join(NULL);
    send_wave();
    kill_weir(first);
    struct instance *main_only = join("main");
    send_wave();
    struct instance *retry_only = join("retry");
    send_wave();
    stop_weir(second);
    send_wave();
    join(NULL);
    send_wave();
    kill_weir(retry_only);
    kill_weir(main_only);

    WAIT_LONG_UNTIL(180, all_is_committed());
    ck_assert_int_eq(count_succeeded(), EVENTS);
    ck_assert_int_ge(written_to(the.retry_topic), events_failing);
    ck_assert_int_eq(written_to(the.dlq_topic), 0);
    assert_no_event_came_early();
}

START_TEST(no_event_comes_early_while_instances_come_and_go) {
    run_orders(PROTOCOL_COOPERATIVE);
}

START_TEST(no_event_comes_early_under_the_other_protocols) {
    run_orders(_i == 0 ? PROTOCOL_CONSUMER : PROTOCOL_RANGE);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("state machine");
    add_scenario(suite, no_event_comes_early_while_instances_come_and_go, "");
    add_scenario_loop(suite, no_event_comes_early_under_the_other_protocols, "slow", 2);
    return suite;
}
