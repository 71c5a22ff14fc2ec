/* The whole job at size, with Kafka's own tools at both ends. */
#include "tests/support/e2e.h"

enum {
    EVENTS = 100000,
    ORDERS_AT_ONCE = 500,
    PARTITIONS = 6,
    ATTEMPTS = 3,
};

/* The first trouble whose period divides an event's number is that event's. */
static const struct trouble {
    int period;
    const char *script;
    bool hopeless;
} troubles[] = {
    {49999, "hang", true},        {41011, "spin", true},
    {31013, "segv", true},        {32003, "abort", true},
    {33013, "exit", true},        {34019, "overflow", true},
    {23003, "sleep=60000", true}, {19001, "hang*1", false},
    {17011, "segv*1", false},     {13001, "sleep=60000*1", false},
    {7001, "verdict=0*1", false}, {997, "fail", true},
    {991, "reject", true},        {499, "fail*2", false},
    {101, "fail*1", false},       {1, "", false},
};

static const struct trouble *trouble_of(int number) {
    const struct trouble *trouble = troubles;
    while (number % trouble->period != 0) {
        trouble++;
    }
    return trouble;
}

/* Returns how many of them can never succeed. */
static int write_events(const char *path) {
    static const char *const steps[] = {"created", "paid", "shipped", "delivered"};
    FILE *file = fopen(path, "we");
    ck_assert_ptr_nonnull(file);
    int hopeless = 0;
    for (int i = 0; i < EVENTS; i++) {
        int order = i / (4 * ORDERS_AT_ONCE) * ORDERS_AT_ONCE + i % ORDERS_AT_ONCE;
        const struct trouble *trouble = trouble_of(i + 1);
        fprintf(file, "order-%d\t{\"event\":\"%s\",\"script\":\"%s\",\"hopeless\":%s}\n", order,
                steps[i / ORDERS_AT_ONCE % 4], trouble->script,
                trouble->hopeless ? "true" : "false");
        hopeless += trouble->hopeless;
    }
    ck_assert_int_eq(fclose(file), 0);
    return hopeless;
}

static void assert_tool_shows_no_lag(const char *group, const char *topic) {
    const char *table = kafka_tool(WORDS("consumer-groups", "--describe", "--group", group), NULL);
    int rows = 0;
    int64_t total = 0;
    for (const char *line = table; line != NULL; line = strchr(line + 1, '\n')) {
        char name[128];
        long committed, end, lag;
        if (sscanf(line, "%*s %127s %*d %ld %ld %ld", name, &committed, &end, &lag) == 4 &&
            line[1] != '\n' && strcmp(name, topic) == 0) {
            ck_assert_int_eq(lag, 0);
            rows++;
            total += committed;
        }
    }
    ck_assert_msg(rows == PARTITIONS, "the tool printed: %.1500s", table);
    ck_assert_int_eq(total, written_to(topic));
}

static void assert_only_the_hopeless_are_dead(void) {
    static const char *const reasons[] = {"failed", "timeout", "crash", "rejected"};
    struct messages dead = read_topic(the.dlq_topic);
    int counts[COUNT_OF(reasons)] = {0};
    for (const struct message *letter = dead.items; letter < dead.items + dead.count; letter++) {
        ck_assert_msg(strstr(letter->value, "\"hopeless\":true") != NULL, "%s is dead: %s",
                      letter->value, header_text(letter, "weir.error"));
        for (size_t i = 0; i < COUNT_OF(reasons); i++) {
            counts[i] += strcmp(header_text(letter, "weir.reason"), reasons[i]) == 0;
        }
    }
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        ck_assert_msg(counts[i] > 0, "no dead letter has the reason %s", reasons[i]);
    }
}

static struct instance *kill_and_restart(struct instance *weir) {
    kill_weir(weir);
    ck_assert(!all_is_committed());
    return start_weir();
}

START_TEST(every_event_ends_handled_or_dead_lettered) {
    create_topic(the.topic, PARTITIONS);
    int hopeless = write_events(in_folder("events"));
    kafka_tool(WORDS("console-producer", "--topic", the.topic, "--property", "parse.key=true"),
               in_folder("events"));
    ck_assert_int_eq(written_to(the.topic), EVENTS);

    configure("main", "workers = 32");
    configure("main", "deadline = 1s");
    configure("main", "grace = 500ms");
    configure("retry", "deadline = 1s");
    configure("retry", "grace = 500ms");
    configure("retry", "attempts = %d", ATTEMPTS);
    configure("handler", "script = stall=1 unavailable-while=outage");
    struct instance *weir = start_weir();

    WAIT_UNTIL(count_calls() > EVENTS / 4);
    weir = kill_and_restart(weir);
    WAIT_UNTIL(count_calls() > EVENTS / 2);
    raise_flag("outage");
    WAIT_UNTIL(count_verdicts(WEIR_UNAVAILABLE) > 3);
    lower_flag("outage");
    WAIT_UNTIL(count_calls() > EVENTS * 2 / 3);
    weir = kill_and_restart(weir);
    WAIT_LONG_UNTIL(240, all_is_committed());

    assert_tool_shows_no_lag(the.group, the.topic);
    assert_tool_shows_no_lag(the.retry_group, the.retry_topic);
    stop_weir(weir);
    assert_nothing_lost();
    ck_assert_int_eq(count_succeeded(), EVENTS - hopeless);
    assert_only_the_hopeless_are_dead();
    assert_key_order(ATTEMPTS);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("order events");
    add_scenario(suite, every_event_ends_handled_or_dead_lettered, "");
    return suite;
}
