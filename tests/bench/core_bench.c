/* What weir costs: a handler that does nothing, beside a poll loop that does nothing. */
#include <fcntl.h>
#include <unistd.h>

#include "admin/table.h"
#include "config/kafka_catalog.h"
#include "tests/support/bench.h"

enum {
    PARTITIONS = 6,
    RECORDS = 3000000,
};

/* What the bare loop may fetch and hold. Which is best depends on the machine and the library. */
struct fetching {
    int partition_kb, queue_kb, queue_records;
};

static const struct fetching sweep[] = {
    {256, 4096, 20000},      {1024, 16384, 100000},     {1024, 65536, 500000},
    {4096, 262144, 2000000}, {1024, 2097151, 10000000},
};

static int64_t read_counter(void *file) {
    int64_t count = 0;
    return pread(*(int *)file, &count, sizeof count, 0) == sizeof count ? count : 0;
}

static struct sample run_bare(const void *argument) {
    const struct fetching *fetching = argument;
    const char *program = BUILD_DIR "/tests/bench/bare_consumer";
    int counter = open(in_folder("counter"), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    ck_assert_int_eq(ftruncate(counter, sizeof(int64_t)), 0);
    use_new_group();
    bool has_backoff = kafka_catalog_find("fetch.queue.backoff.ms") != NULL;
    struct child bare = child_start((struct child_options){
        .arguments = WORDS(program, in_folder("counter"), the.topic,
                           formatted("bootstrap.servers=%s", the.bootstrap),
                           formatted("group.id=%s", the.group), "auto.offset.reset=earliest",
                           "fetch.wait.max.ms=100",
                           formatted("max.partition.fetch.bytes=%d", fetching->partition_kb * 1024),
                           formatted("queued.max.messages.kbytes=%d", fetching->queue_kb),
                           formatted("queued.min.messages=%d", fetching->queue_records),
                           has_backoff ? "fetch.queue.backoff.ms=1" : NULL),
        .output = in_folder("bare.log"),
    });
    struct sample sample = measure(bare.pid, scaled(RECORDS), read_counter, &counter);
    child_kill(&bare);
    ck_assert_int_eq(read_counter(&counter), scaled(RECORDS));
    close(counter);
    return sample;
}

static struct sample run_weir(const void *ordering) {
    configure("main", "ordering = %s", (const char *)ordering);
    return MEASURE_WEIR(.handled = scaled(RECORDS));
}

/* The sweep also warms the broker up. */
static struct contender fastest_bare_loop(void) {
    struct contender loops[COUNT_OF(sweep)];
    for (size_t i = 0; i < COUNT_OF(sweep); i++) {
        loops[i] = (struct contender){
            .name = formatted("bare loop, %s fetches, %s queue",
                              phrase_size(sweep[i].partition_kb * INT64_C(1024)).text,
                              phrase_size(sweep[i].queue_kb * INT64_C(1024)).text),
            .run = run_bare,
            .argument = &sweep[i],
        };
    }
    compare("The bare loop's fetch settings", loops, COUNT_OF(loops));
    struct contender fastest = loops[0];
    for (size_t i = 1; i < COUNT_OF(loops); i++) {
        fastest = loops[i].median.rate > fastest.median.rate ? loops[i] : fastest;
    }
    return fastest;
}

START_TEST(a_handler_that_does_nothing) {
    fill_topic(PARTITIONS, scaled(RECORDS));
    use_weir_defaults();
    struct contender contenders[] = {
        fastest_bare_loop(),
        {.name = "weir, defaults", .run = run_weir, .argument = "key"},
        {.name = "weir, ordering = none", .run = run_weir, .argument = "none"},
    };
    compare(formatted("%s records of %d bytes on %d partitions, librdkafka %s",
                      phrase_count(scaled(RECORDS)).text, BENCH_VALUE_SIZE, PARTITIONS,
                      rd_kafka_version_str()),
            contenders, COUNT_OF(contenders));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("core benchmark");
    add_benchmark(suite, a_handler_that_does_nothing);
    return suite;
}
