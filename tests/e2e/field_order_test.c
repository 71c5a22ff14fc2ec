/* `ordering` by fields. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"

/* Beyond what the poll thread parses. */
#define LARGE 150000

static void begin(const char *ordering) {
    create_topic(the.topic, 1);
    configure("main", "ordering = %s", ordering);
    configure("retry", "attempts = 100000");
    raise_flag("broken");
}

/* The id is JSON, and comes after the padding. */
static void produce(const char *key, const char *id, const char *script, int padding) {
    PRODUCE(.key = key, .value = formatted("{\"do\":\"%s\",\"pad\":\"%*s\",\"id\":%s}", script,
                                           padding, "", id));
    flush_produced();
}

static void expect_in_order(int64_t earlier, int64_t later) {
    struct logged_calls calls = calls_on(0, earlier);
    ck_assert_int_le(calls.items[calls.count - 1].ended_us, calls_on(0, later).items[0].started_us);
}

/* With _i = 1 some values are large, and their small neighbours must not overtake them. */
START_TEST(a_field_stays_parked_through_a_restart) {
    begin("json:/id");
    produce("a", "17", "fail-while=broken", _i * LARGE);
    produce("b", "\"17\"", "", 0);
    produce("a", "18", "", _i * LARGE);
    struct instance *weir = start_static("one", NULL);
    WAIT_UNTIL(has_succeeded(0, 2) && committed_offset(the.group, the.topic, 0) == 1);
    const char *order = header_text(copy_of(read_topic(the.retry_topic), 0, 0), "weir.order");
    ck_assert_uint_eq(strspn(order, "0123456789abcdef"), 24);
    kill_weir(weir);

    produce("c", "17", "", _i * LARGE);
    produce("a", "19", "", 0);
    weir = start_static("one", NULL);
    WAIT_UNTIL(has_succeeded(0, 4));
    ck_assert_uint_eq(calls_on(0, 1).count + calls_on(0, 3).count, 0);
    lower_flag("broken");
    WAIT_UNTIL(all_is_committed());
    expect_in_order(0, 1);
    expect_in_order(1, 3);
    stop_weir(weir);
}
END_TEST

START_TEST(a_record_without_the_field_goes_by_its_kafka_key) {
    begin("json:/id");
    produce("a", "null", "fail-while=broken", 0);
    produce("a", "[1]", "", 0);
    produce("b", "null", "", 0);
    produce("a", "7", "", 0);
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_succeeded(0, 2) && has_succeeded(0, 3) && calls_on(0, 0).count > 1);
    ck_assert_int_eq(metric_of(weir, "main", "ordering_fallbacks_total"), 3);
    lower_flag("broken");
    WAIT_UNTIL(all_is_committed());
    expect_in_order(0, 1);
    stop_weir(weir);
}
END_TEST

static const char *const changes[][2] = {
    {"key", "json:/id"}, {"json:/id", "key"}, {"json:/id", "topic, json:/id"}};

START_TEST(a_change_of_ordering_strands_no_retry) {
    begin(changes[_i][0]);
    produce("a", "1", "fail-while=broken", 0);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 1);
    stop_weir(weir);

    configure("main", "ordering = %s", changes[_i][1]);
    produce("a", "1", "", 0);
    produce("b", "2", "", 0);
    weir = start_weir();
    WAIT_UNTIL(count_calls_in(weir) > 2);
    lower_flag("broken");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_succeeded(), 3);
    expect_in_order(0, 1);
    ck_assert_int_eq(metric_of(weir, "main", "parked_keys"), 0);
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("field order");
    add_scenario_loop(suite, a_field_stays_parked_through_a_restart, "slow sanitize", 2);
    add_scenario(suite, a_record_without_the_field_goes_by_its_kafka_key, "");
    add_scenario_loop(suite, a_change_of_ordering_strands_no_retry, "slow", COUNT_OF(changes));
    return suite;
}
