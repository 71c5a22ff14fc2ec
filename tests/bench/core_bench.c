/* How fast a backlog goes: weir beside a bare poll loop and the JVM peers. */
#include "config/kafka_catalog.h"
#include "tests/support/bench.h"

enum {
    PARTITIONS = 6,
    RECORDS = 3000000,
    SWEEP_RECORDS = 500000,
    SLOW_RECORDS = 600000,
    SLOW_MS = 10,
    MANY_WORKERS = 1000,
};

/* A peer's leaner setting is chosen if it is this close to its fastest. */
#define CLOSE_ENOUGH 0.05

#define CONTENDER(name_, ...)                                                                      \
    ((struct contender){.name = (name_),                                                           \
                        .run = drain_backlog,                                                      \
                        .argument = copy_of_rival((struct rival){__VA_ARGS__})})

static const struct rival *copy_of_rival(struct rival rival) {
    return memcpy(keep(malloc(sizeof rival)), &rival, sizeof rival);
}

static struct contender bare_loop(int fetch_kb, int queue_mb, int queue_records) {
    bool has_backoff = kafka_catalog_find("fetch.queue.backoff.ms") != NULL;
    return CONTENDER(formatted("bare loop: %d KB fetches, %d MB queue", fetch_kb, queue_mb),
                     RIVAL_BARE_LOOP,
                     formatted("fetch.wait.max.ms=100 max.partition.fetch.bytes=%d "
                               "queued.max.messages.kbytes=%d queued.min.messages=%d %s",
                               fetch_kb * 1024, queue_mb * 1024, queue_records,
                               has_backoff ? "fetch.queue.backoff.ms=1" : ""),
                     0, 0);
}

static struct contender parallel_consumer(int threads, bool virtual, int buffer, int heap_mb,
                                          int work_ms) {
    return CONTENDER(
        formatted("Parallel Consumer: %d %sthreads, buffer %d, %d MB heap", threads,
                  virtual ? "virtual " : "", buffer, heap_mb),
        RIVAL_JVM,
        formatted("-Dpeer=parallel -Dthreads=%d -Dvirtual=%s -Dbuffer=%d -Dpoll=%d -Xmx%dm "
                  "-XX:+UseSerialGC",
                  threads, virtual ? "true" : "false", buffer, MAX(500, buffer / 2), heap_mb),
        work_ms, 0);
}

static struct contender spring(int threads, int poll, int heap_mb) {
    return CONTENDER(
        formatted("Spring listener: %d threads, polls of %d, %d MB heap", threads, poll, heap_mb),
        RIVAL_JVM,
        formatted("-Dpeer=spring -Dthreads=%d -Dpoll=%d -Xmx%dm -XX:+UseSerialGC", threads, poll,
                  heap_mb),
        0, 0);
}

static const char *fill(const char *name, int partitions, int64_t records) {
    const char *topic = the.topic;
    const char *filled = the.topic = formatted("%s-%s", topic, name);
    fill_topic(partitions, records);
    the.topic = topic;
    return filled;
}

START_TEST(a_handler_that_does_nothing) {
    bool virtual = prepare_peers();
    const char *whole = fill("whole", PARTITIONS, scaled(RECORDS));
    use_backlog(fill("sweep", PARTITIONS, scaled(SWEEP_RECORDS)), scaled(SWEEP_RECORDS));
    use_weir_defaults();
    struct contender parallels[] = {
        parallel_consumer(2, false, 2000, 64, 0),
        parallel_consumer(2, false, 10000, 256, 0),
        parallel_consumer(8, false, 2000, 128, 0),
        parallel_consumer(64, virtual, 2000, 128, 0),
        parallel_consumer(64, virtual, 10000, 96, 0),
        parallel_consumer(64, virtual, 10000, 160, 0),
        parallel_consumer(64, virtual, 10000, 256, 0),
    };
    struct contender parallel =
        sweep("Parallel Consumer's settings", parallels, COUNT_OF(parallels), CLOSE_ENOUGH);

    use_backlog(whole, scaled(RECORDS));
    struct contender springs[] = {
        spring(1, 500, 48),  spring(1, 5000, 64),  spring(1, 5000, 256),
        spring(2, 5000, 64), spring(6, 5000, 128),
    };
    struct contender loops[] = {
        bare_loop(256, 64, 500000),    bare_loop(1024, 16, 100000),     bare_loop(1024, 64, 500000),
        bare_loop(4096, 256, 2000000), bare_loop(1024, 2047, 10000000),
    };
    struct contender listener =
        sweep("Spring's settings", springs, COUNT_OF(springs), CLOSE_ENOUGH);
    struct contender contenders[] = {
        sweep("The bare loop's settings", loops, COUNT_OF(loops), 0),
        CONTENDER("weir: defaults", .kind = RIVAL_WEIR),
        parallel,
        listener,
    };
    compare("No-op handler", contenders, COUNT_OF(contenders));
}
END_TEST

START_TEST(a_thousand_workers_on_one_partition) {
    bool virtual = prepare_peers();
    use_backlog(fill("slow", 1, scaled(SLOW_RECORDS)), scaled(SLOW_RECORDS));
    use_weir_defaults();
    struct contender parallels[] = {
        parallel_consumer(MANY_WORKERS, false, 4000, 512, SLOW_MS),
        parallel_consumer(MANY_WORKERS, false, 10000, 1024, SLOW_MS),
        parallel_consumer(MANY_WORKERS, virtual, 10000, 256, SLOW_MS),
        parallel_consumer(MANY_WORKERS, virtual, 4000, 128, SLOW_MS),
    };
    struct contender contenders[] = {
        CONTENDER("weir: 1000 workers", RIVAL_WEIR, "WEIR_MAIN_WORKERS=1000", SLOW_MS, 0),
        sweep("Parallel Consumer's settings", parallels, COUNT_OF(parallels), CLOSE_ENOUGH),
    };
    compare("10 ms handler on one partition, where 100,000 a second is the ceiling", contenders,
            COUNT_OF(contenders));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("core benchmark");
    add_benchmark(suite, a_handler_that_does_nothing);
    add_benchmark(suite, a_thousand_workers_on_one_partition);
    return suite;
}
