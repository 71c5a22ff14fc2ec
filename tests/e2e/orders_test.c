/* The example order handler, on real Kafka and Postgres. */
#include <stdlib.h>

#include "tests/support/e2e.h"
#include "tests/support/e2e/postgres.h"

static const char *const steps[] = {"created", "paid", "shipped"};

static void set_up(int partitions) {
    use_postgres();
    create_topic(the.topic, partitions);
    configure("main", "handler = %s",
              (char *)keep(realpath(BUILD_DIR "/handlers/orders.so", NULL)));
    configure("dedup", "store = postgres");
    configure("dedup", "id = json:/event_id, json:/event_type");
}

static void produce_event(const char *id, const char *order, const char *type) {
    PRODUCE(.partition = BY_KEY, .key = order,
            .value = formatted("{\"event_id\":\"%s\",\"order_id\":\"%s\",\"event_type\":\"%s\"}",
                               id, order, type));
}

/* An order's three events share an id, and every fifth event is sent twice. */
static void produce_orders(int first, int count) {
    for (int step = 0; step < 3; step++) {
        for (int n = first; n < first + count; n++) {
            for (int copies = (n + step) % 5 == 0 ? 2 : 1; copies > 0; copies--) {
                produce_event(formatted("e%d", n), formatted("o%d", n), steps[step]);
            }
        }
    }
    flush_produced();
}

static int64_t events(void) {
    return sql_number("SELECT count(*) FROM order_events");
}

static void expect_shipped(int orders) {
    WAIT_FOR_VALUE(sql_number("SELECT count(*) FROM orders WHERE state = 'shipped'"), orders);
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(events(), 3 * orders);
    ck_assert_int_eq(written_to(the.dlq_topic), 0);
}

START_TEST(each_event_is_applied_and_passed_on_once) {
    set_up(3);
    sql_file("handlers/orders.sql");
    const char *changes = formatted("%s.changes", the.topic);
    create_topic(changes, 1);
    configure("handler", "changes = %s", changes);
    configure("main", "batch = %d", _i == 0 ? 1 : 20);
    produce_orders(0, 100);
    struct instance *weir = start_weir();
    expect_shipped(100);
    stop_weir(weir);
    ck_assert_uint_eq(read_topic(changes).count, 300);
}

START_TEST(impossible_steps_are_dead_lettered_and_their_neighbours_are_not) {
    set_up(1);
    sql_file("handlers/orders.sql");
    configure("main", "batch = 20");
    produce_event("e1", "twice", "created");
    produce_event("e2", "twice", "created");
    produce_event("e3", "unknown", "paid");
    PRODUCE(.key = "broken", .value = "{");
    produce_event("e4", "o'); DROP TABLE orders; --", "created");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 3);
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
    struct messages dead = read_topic(the.dlq_topic);
    ck_assert_str_eq(header_text(copy_of(dead, 0, 1), "weir.error"),
                     "the order is already created");
    ck_assert_int_eq(header_number(copy_of(dead, 0, 1), "weir.attempts"), 1);
    ck_assert_str_eq(header_text(copy_of(dead, 0, 2), "weir.error"),
                     "the order is not created yet");
    ck_assert_int_eq(header_number(copy_of(dead, 0, 2), "weir.attempts"), 3);
    ck_assert_str_eq(header_text(copy_of(dead, 0, 3), "weir.reason"), "rejected");
    ck_assert_str_eq(sql_text("SELECT array_agg(event_id ORDER BY event_id) FROM order_events"),
                     "{e1,e4}");
    ck_assert_int_eq(sql_number("SELECT count(*) FROM weir.handled"), 2);
}

START_TEST(the_sample_file_ships_an_order_when_tried_with_commit) {
    set_up(1);
    sql_file("handlers/orders.sql");
    struct printed tried = weir_command(NULL, WORDS("try", "handlers/orders.jsonl", "--commit"));
    ck_assert_msg(tried.exit_status == 0, "%s%s", tried.output, tried.errors);
    ck_assert_str_eq(sql_text("SELECT array_agg(state ORDER BY order_id) FROM orders"),
                     "{shipped,created}");
}

START_TEST(missing_tables_spend_no_attempts) {
    set_up(1);
    produce_orders(0, 10);
    struct instance *weir = start_weir();
    WAIT_UNTIL(metric_of(weir, "main", "calls_unavailable_total") >= 3);
    sql_file("handlers/orders.sql");
    expect_shipped(10);
    stop_weir(weir);
    ck_assert_int_eq(written_to(the.retry_topic), 0);
}

START_TEST(kills_and_a_database_crash_repeat_nothing) {
    enum {
        ROUNDS = 4,
        ORDERS = 500
    };
    set_up(4);
    sql_file("handlers/orders.sql");
    configure("commit", "mode = %s", _i == 0 ? "watermark" : "postgres");
    configure("main", "batch = %d", _i == 0 ? 1 : 10);
    configure("main", "rate = 500");
    struct instance *weirs[] = {start_weir(), start_weir()};
    for (int round = 0; round < ROUNDS; round++) {
        produce_orders(round * ORDERS, ORDERS);
        WAIT_UNTIL(events() > 3 * round * ORDERS + 100);
        if (round == 1) {
            crash_postgres();
            restart_postgres();
        } else {
            kill_weir(weirs[round % 2]);
            weirs[round % 2] = start_weir();
        }
    }
    expect_shipped(ROUNDS * ORDERS);
}

static void run_tool(const char *const *arguments) {
    struct child tool = child_start(
        (struct child_options){.arguments = arguments, .output = in_folder("tool.log")});
    ck_assert_int_eq(child_wait(&tool), 0);
}

START_TEST(restoring_a_dump_rewinds_the_consumer_with_the_data) {
    set_up(2);
    sql_file("handlers/orders.sql");
    configure("commit", "mode = postgres");
    produce_orders(0, 20);
    struct instance *weir = start_weir();
    expect_shipped(20);
    run_tool(WORDS(postgres_program("pg_dump"), "-Fc", "-f", in_folder("dump"), postgres_url()));
    produce_orders(20, 20);
    expect_shipped(40);
    stop_weir(weir);

    run_tool(WORDS(postgres_program("pg_restore"), "--clean", "-1", "-d", postgres_url(),
                   in_folder("dump")));
    ck_assert_int_eq(events(), 3 * 20);
    weir = start_weir();
    expect_shipped(40);
    stop_weir(weir);
}

START_TEST(a_running_weir_prunes_what_both_lanes_are_past) {
    set_up(2);
    sql_file("handlers/orders.sql");
    configure("commit", "mode = %s", _i == 0 ? "watermark" : "postgres");
    configure("dedup", "keep = 2s");
    produce_event("e1", "o1", "created");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(events(), 1);
    WAIT_FOR_VALUE(sql_number("SELECT count(*) FROM weir.handled"), 0);
    stop_weir(weir);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("orders");
    add_scenario_loop(suite, each_event_is_applied_and_passed_on_once, "sanitize", 2);
    add_scenario(suite, impossible_steps_are_dead_lettered_and_their_neighbours_are_not, "");
    add_scenario(suite, the_sample_file_ships_an_order_when_tried_with_commit, "");
    add_scenario(suite, missing_tables_spend_no_attempts, "");
    add_scenario_loop(suite, kills_and_a_database_crash_repeat_nothing, "slow", 2);
    add_scenario(suite, restoring_a_dump_rewinds_the_consumer_with_the_data, "slow");
    add_scenario_loop(suite, a_running_weir_prunes_what_both_lanes_are_past, "slow", 2);
    return suite;
}
