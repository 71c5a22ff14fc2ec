/* Peak memory where librdkafka holds the most, beside the formula of core/buffer.c. */
#include <inttypes.h>
#include <math.h>

#include "admin/table.h"
#include "base/alloc.h"
#include "config/kafka_presets.h"
#include "config/units.h"
#include "tests/support/bench.h"

enum {
    PARTITIONS = 90,
    RECORDS = 20000,
    RECORD_BYTES = 100 * 1024,
    RECORDS_PER_BATCH = 9,
    /* Fifteen seconds of work, by when every queue has long been full. */
    RECORDS_TO_HANDLE = 960,
};

struct backlog {
    int64_t records;
    double compression;
};

static int64_t bytes_on_disk(void) {
    const char *report =
        kafka_tool(WORDS("log-dirs", "--describe", "--topic-list", the.topic), NULL);
    int64_t bytes = 0;
    for (const char *rest = report; (rest = strstr(rest, "\"size\":")) != NULL; rest++) {
        bytes += atol(rest + strlen("\"size\":"));
    }
    ck_assert_int_gt(bytes, 0);
    return bytes;
}

static struct backlog write_backlog(int64_t records) {
    char *value = memset(keep(xcalloc(RECORD_BYTES + 1, 1)), ' ', RECORD_BYTES);
    create_topic(the.topic, PARTITIONS);
    use_producer(WORDS("compression.type=lz4", "linger.ms=20"));
    for (int64_t i = 0; i < records; i++) {
        PRODUCE(.partition = (int)(i / RECORDS_PER_BATCH % PARTITIONS),
                .key = formatted("order-%" PRId64, i), .value = value);
        if ((i + 1) % (RECORDS_PER_BATCH * PARTITIONS) == 0) {
            flush_produced();
        }
    }
    close_producer();
    return (struct backlog){records, (double)(records * RECORD_BYTES) / (double)bytes_on_disk()};
}

/* The retry topic stays empty and nothing is forwarded, so only the main lane's terms count. */
static int64_t formula(const struct config *config, struct backlog backlog) {
    const struct lane_config *lane = &config->lanes[LANE_MAIN];
    int64_t queue = kafka_number(config, "queued.max.messages.kbytes") * KILOBYTE;
    int64_t response = MIN(kafka_number(config, "fetch.max.bytes"),
                           PARTITIONS * kafka_number(config, "max.partition.fetch.bytes"));
    int64_t prefetch =
        PARTITIONS * (4 * queue + 400 * kafka_number(config, "queued.min.messages")) +
        lane->buffer_bytes + llround((double)response * backlog.compression);
    int64_t buffer = lane->buffer_bytes + PARTITIONS * RECORD_BYTES + MEGABYTE;
    int64_t slots = MAX(2 * lane->workers, MIN(64 * lane->workers, 512));
    return 32 * MEGABYTE + buffer + slots * 35 * KILOBYTE + MIN(slots * RECORD_BYTES, 2 * buffer) +
           MIN(prefetch, backlog.records * RECORD_BYTES);
}

static int64_t successes(void *unused) {
    (void)unused;
    return count_verdicts(WEIR_OK);
}

/* Returns whether the peak was within the formula. */
static bool add_run(struct table *table, struct backlog backlog) {
    use_new_group();
    int64_t goal = count_verdicts(WEIR_OK) + scaled(RECORDS_TO_HANDLE);
    struct instance *weir = start_weir();
    int64_t peak = llround(measure(weir->process.pid, goal, successes, NULL).peak_bytes);
    stop_weir(weir);

    struct error error;
    struct config *config = config_load(weir->config_path, &error);
    ck_assert_msg(config != NULL, "%s", error.text);
    int64_t bound = formula(config, backlog);
    table_add(table, "%s", phrase_size(kafka_number(config, "fetch.max.bytes")).text);
    table_add(table, "%s", phrase_size(peak).text);
    table_add(table, "%s", phrase_size(bound).text);
    config_free(config);
    return peak <= bound;
}

START_TEST(a_compressible_backlog) {
    struct backlog backlog = write_backlog(scaled(RECORDS));
    use_weir_defaults();
    configure("main", "handler = %s", test_plugin("scripted"));
    configure("handler", "script = sleep=1000");

    struct table table = {.alignment = "rrr"};
    table_add_row(&table, "fetch.max.bytes|PEAK MEMORY|FORMULA");
    bool within = add_run(&table, backlog);
    configure("kafka", "fetch.max.bytes = %.0f", 64 * MEGABYTE / backlog.compression);
    within &= add_run(&table, backlog);

    printf("\n%s in records of %s on %d partitions, compressed %.0f to 1; a handler of 1s\n\n",
           phrase_size(backlog.records * RECORD_BYTES).text, phrase_size(RECORD_BYTES).text,
           PARTITIONS, backlog.compression);
    table_print(&table, stdout);
    fflush(stdout);
    ck_assert_msg(within, "memory exceeded the formula");
}
END_TEST

/* The records go one by one, so that most fetch responses have one. */
static int64_t trickle_and_count(void *unused) {
    for (int i = 0; i < 200; i++) {
        PRODUCE(.key = "stuck", .value = "");
        flush_produced();
    }
    return successes(unused);
}

/* An unread record keeps the whole fetch response that it came in, with other partitions' data. */
START_TEST(a_stuck_partition_beside_a_busy_one) {
    const int64_t records = scaled(RECORDS / 5);
    char *value = memset(keep(xcalloc(RECORD_BYTES + 1, 1)), ' ', RECORD_BYTES);
    create_topic(the.topic, 2);
    configure("main", "buffer.records = 100");
    configure("main", "backlog.records = 0"); /* or the key would be read past */
    for (int i = 0; i < 100; i++) {
        PRODUCE(.key = "stuck", .value = "wait-for=never");
    }
    for (int64_t i = 0; i < records; i++) {
        PRODUCE(.partition = 1, .value = value);
    }
    use_producer(WORDS("linger.ms=0"));
    struct instance *weir = start_weir();
    struct sample sample = measure(weir->process.pid, records, trickle_and_count, NULL);
    printf("\nOne partition is stuck while %s passes through another: peak memory %s\n",
           phrase_size(records * RECORD_BYTES).text, phrase_size(llround(sample.peak_bytes)).text);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("backlog benchmark");
    add_benchmark(suite, a_compressible_backlog);
    add_benchmark(suite, a_stuck_partition_beside_a_busy_one);
    return suite;
}
