/* `format = json` in a running weir: batches, a result for each record, and emits. */
#include "tests/support/e2e/letters.h"
#include "tests/support/http/trial.h"

/* A record's value says what the app does with it. A string is the status for the whole request,
 * and an object is the record's result. After the first attempt, "retry" is success. */
static char *answer_by_values(const char *body) {
    json_t *request = json_loads(body, 0, NULL), *results = json_array(), *record;
    int status = 200;
    size_t index;
    json_array_foreach (json_object_get(request, "records"), index, record) {
        json_t *value = json_object_get(record, "value");
        bool has_failed =
            number_in(record, "attempt") > 1 || json_is_true(json_object_get(record, "replay"));
        if (json_is_string(value) && json_string_length(value) == 3) {
            status = (int)strtol(json_string_value(value), NULL, 10);
        } else if (json_is_object(value) && !has_failed) {
            json_t *result = json_pack("{sI}", "index", (json_int_t)index);
            json_object_update(result, value);
            json_array_append_new(results, result);
        }
    }
    json_t *reply = json_pack("{so}", "results", results);
    char *text = json_dumps(reply, JSON_COMPACT);
    char *whole = app_reply(status, "application/json", text);
    free(text);
    json_decref(reply);
    json_decref(request);
    return whole;
}

static void use_batches(int size) {
    create_topic(the.topic, 1);
    START_APP(0);
    app_answer_with(answer_by_values);
    configure("handler", "format = json");
    configure("main", "batch = %d", size);
    configure("main", "batch.wait = 1s");
}

static int count_in(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)) != NULL; text++) {
        count++;
    }
    return count;
}

static int times_sent(const char *part) {
    int count = 0;
    for (int i = 0; i < app_request_count(); i++) {
        count += count_in(app_request(i).body, part);
    }
    return count;
}

static int largest_batch(void) {
    int largest = 0;
    for (int i = 0; i < app_request_count(); i++) {
        largest = MAX(largest, count_in(app_request(i).body, "\"offset\":"));
    }
    return largest;
}

static void run_to_the_end(void) {
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
}

START_TEST(each_record_of_a_batch_has_its_own_result) {
    use_batches(10);
    produce_many(4, "fine");
    produce_many(1, "{\"verdict\":\"reject\",\"error\":\"no total\"}");
    produce_many(1, "{\"verdict\":\"retry\"}");
    produce_many(4, "fine");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(largest_batch(), 10);
    ck_assert_ptr_null(header_of(0, "Weir-Id"));
    ck_assert_int_eq(times_sent("\"fine\""), 8);
    ck_assert_int_eq(times_sent("\"attempt\":2"), 1);
    struct messages letters = read_topic(the.dlq_topic);
    ck_assert_uint_eq(letters.count, 1);
    ck_assert_str_eq(header_text(copy_of(letters, 0, 4), "weir.error"),
                     "the app answered reject: no total");
    ck_assert(!has_logged(weir, "no total"));

    ck_assert_int_eq(replay_all(), 1);
    WAIT_FOR_VALUE(times_sent("\"replay\":true"), 1);
    int last = app_request_count() - 1;
    expect_header(last, "Weir-Replay: 1");
    ck_assert_int_eq(times_sent(header_of(last, "Weir-Id")), 2);
    stop_weir(weir);
}
END_TEST

/* The last names an index that no request has. */
static const char *const spoilers[] = {"422", "500", "{\"index\":99}"};

START_TEST(a_record_that_fails_the_call_costs_its_neighbours_nothing) {
    use_batches(8);
    configure("retry", "attempts = 1");
    produce_many(3, "fine");
    produce_many(1, spoilers[_i]);
    produce_many(4, "fine");
    run_to_the_end();
    ck_assert_int_eq(largest_batch(), 8);
    struct messages letters = read_topic(the.dlq_topic);
    ck_assert_uint_eq(letters.count, 1);
    const char *error = header_text(copy_of(letters, 0, 3), "weir.error");
    ASSERT_HAS(error, _i < 2 ? spoilers[_i] : "out of range");
}
END_TEST

START_TEST(a_batch_keeps_under_its_bytes) {
    use_batches(100);
    configure("handler", "batch.bytes = 4KB");
    produce_many(30, formatted("%500s", "small"));
    produce_many(1, formatted("%9000s", "large"));
    produce_many(30, formatted("%500s", "small"));
    run_to_the_end();
    ck_assert_int_eq(times_sent("small"), 60);
    ck_assert_int_eq(times_sent("large"), 1);
    ck_assert_int_eq(times_sent("\"attempt\":1"), 61);
    ck_assert_int_ge(largest_batch(), 5);
    for (int i = 0; i < app_request_count(); i++) {
        struct app_request request = app_request(i);
        ck_assert(request.body_size <= 4096 || count_in(request.body, "\"offset\":") == 1);
    }
}
END_TEST

START_TEST(only_a_success_emits) {
    const char *output = formatted("%s.out", the.topic);
    use_batches(4);
    create_topic(output, 1);
    if (_i == 1) {
        configure("commit", "mode = transaction");
        configure("retry", "topic = none");
    }
    produce_many(1,
                 formatted("{\"emit\":[{\"topic\":\"%s\",\"key\":\"o\\n1\",\"value\":{\"due\":5},"
                           "\"headers\":[{\"name\":\"h\",\"value_base64\":\"AP8\"}]},"
                           "{\"topic\":\"%s\",\"key_base64\":\"/w==\",\"value\":null,"
                           "\"headers\":{\"n\":7}}]}",
                           output, output));
    produce_many(1, formatted("{\"verdict\":\"reject\",\"emit\":[{\"topic\":\"%s\"}]}", output));
    produce_many(1, formatted("{\"emit\":[{\"topic\":\"%s\"},{}]}", output));
    produce_many(1, "fine");
    run_to_the_end();

    struct messages emitted = read_topic(output);
    ck_assert_uint_eq(emitted.count, 2);
    ck_assert_str_eq(emitted.items[0].key, "o\n1");
    ck_assert_str_eq(emitted.items[0].value, "{\"due\":5}");
    ck_assert_uint_eq(find_header(&emitted.items[0], "h")->size, 2);
    ck_assert_mem_eq(find_header(&emitted.items[0], "h")->value, "\0\xff", 2);
    ck_assert_str_eq(emitted.items[1].key, "\xff");
    ck_assert_ptr_null(emitted.items[1].value);
    ck_assert_str_eq(header_text(&emitted.items[1], "n"), "7");
}
END_TEST

/* weir's own first wait is a fraction of a second, and a loaded machine only lengthens any. */
START_TEST(a_result_can_delay_the_next_try) {
    use_batches(1);
    produce_many(1, "{\"verdict\":\"unavailable\",\"retry_after_ms\":3000}");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    int64_t before_ms = clock_now_ms();
    int before = app_request_count();
    WAIT_UNTIL(app_request_count() >= before + 2);
    ck_assert_int_ge(clock_now_ms() - before_ms, 2900);
    ck_assert_int_eq(times_sent("\"attempt\":1"), times_sent("\"attempt\":"));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("http batches");
    add_scenario(suite, each_record_of_a_batch_has_its_own_result, "sanitize");
    add_scenario_loop(suite, a_record_that_fails_the_call_costs_its_neighbours_nothing, "",
                      COUNT_OF(spoilers));
    add_scenario(suite, a_batch_keeps_under_its_bytes, "");
    add_scenario_loop(suite, only_a_success_emits, "sanitize", 2);
    add_scenario(suite, a_result_can_delay_the_next_try, "");
    return suite;
}
