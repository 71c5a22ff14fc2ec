/* A `[dedup] id` that finds nothing. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/redis.h"

static size_t count_id_risks(struct instance *weir) {
    size_t count = 0;
    size_t i;
    json_t *risk;
    json_array_foreach (json_object_get(status_of(weir), "risks"), i, risk) {
        count += strstr(json_string_value(risk), "[dedup] id") != NULL;
    }
    return count;
}

/* Of the events, one in `period` has an id, or none if that is 0. */
static void consume(struct instance *weir, int count, int period) {
    static int total;
    for (int i = 0; i < count; i++, total++) {
        bool has_id = period > 0 && i % period == 0;
        PRODUCE(.value =
                    formatted("{\"%s\":%d,\"note\":\"hunter2\"}", has_id ? "id" : "ID", total));
    }
    flush_produced();
    WAIT_FOR_VALUE(metric_of(weir, "main", "records_handled_total"), total);
}

START_TEST(status_says_so_while_nearly_no_record_has_an_id) {
    create_topic(the.topic, 1);
    use_redis("json:/id");
    struct instance *weir = start_weir();
    consume(weir, 5, 0);
    ck_assert_uint_eq(count_id_risks(weir), 1);
    ck_assert(status_mentions(weir, "json:/id"));
    ck_assert(!status_mentions(weir, "hunter2"));

    consume(weir, 10, 1);
    ck_assert_uint_eq(count_id_risks(weir), 0);
    consume(weir, 400, 4);
    ck_assert_uint_eq(count_id_risks(weir), 0);
    consume(weir, 400, 100);
    ck_assert_uint_eq(count_id_risks(weir), 1);
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("missing ids");
    add_scenario(suite, status_says_so_while_nearly_no_record_has_an_id, "");
    return suite;
}
