/* What Redis dedup costs: weir with a handler that does nothing, beside a client that only sends
 * the same claims and marks. The bare client reads no Kafka and hashes no records. */
#include "admin/table.h"
#include "redis/commands.h"
#include "tests/support/bench.h"
#include "tests/support/e2e/redis.h"

enum {
    PARTITIONS = 6,
    RECORDS = 500000,
    IN_FLIGHT = 1024,
};

static int port;

static void append(redisContext *redis, const char *const *command) {
    int count = 0;
    while (command[count] != NULL) {
        count++;
    }
    redisAppendCommandArgv(redis, count, (const char **)command, NULL);
}

static const char *key_for(struct dedup_key *key, int64_t record) {
    struct identity identity = {{0}};
    memcpy(identity.bytes, &record, sizeof record);
    return dedup_key_set(key, &identity);
}

/* As in weir, a mark follows the answer to its claim, and makes room for the next claim. */
static void claim_and_mark(redisContext *redis, struct dedup_key *key, int64_t records) {
    bool is_claim[2 * IN_FLIGHT] = {0};
    int64_t sent = 0, answered = 0, claimed = 0, granted = 0;
    while (answered < 2 * records) {
        for (; claimed < records && claimed - granted < IN_FLIGHT; claimed++) {
            append(redis, CLAIM_COMMAND(key_for(key, claimed), "0123456789abcdef12345", "12000"));
            is_claim[sent++ % (2 * IN_FLIGHT)] = true;
        }
        void *reply = NULL;
        if (redisGetReply(redis, &reply) != REDIS_OK ||
            ((redisReply *)reply)->type != REDIS_REPLY_STATUS) {
            ck_abort_msg("Redis refused a command");
        }
        freeReplyObject(reply);
        if (is_claim[answered++ % (2 * IN_FLIGHT)]) {
            append(redis, MARK_COMMAND(key_for(key, granted++), "86400000"));
            is_claim[sent++ % (2 * IN_FLIGHT)] = false;
        }
    }
}

static struct sample run_bare(const void *argument) {
    (void)argument;
    int64_t records = scaled(RECORDS);
    REDIS("FLUSHALL");
    use_new_group();
    struct dedup_key key = dedup_key_new(the.group);
    redisContext *redis = redisConnect("127.0.0.1", port);
    double start = seconds_now();
    claim_and_mark(redis, &key, records);
    struct sample sample = {.rate = (double)records / (seconds_now() - start)};
    redisFree(redis);
    dedup_key_free(&key);
    ck_assert_int_eq(REDIS_NUMBER("DBSIZE"), records);
    return sample;
}

static struct sample run_weir(const void *id) {
    REDIS("FLUSHALL");
    configure("dedup", "id = %s", (const char *)id);
    struct sample sample = MEASURE_WEIR(.handled = scaled(RECORDS));
    ck_assert_int_eq(REDIS_NUMBER("DBSIZE"), scaled(RECORDS));
    return sample;
}

START_TEST(every_record_is_claimed_and_marked) {
    fill_topic(PARTITIONS, scaled(RECORDS));
    use_weir_defaults();
    use_redis("key");
    port = open_redis_port("port");
    configure("redis", "url = redis://127.0.0.1:%d", port);
    struct contender contenders[] = {
        {.name = formatted("bare client, %d in flight", IN_FLIGHT), .run = run_bare},
        {.name = "weir, id = key", .run = run_weir, .argument = "key"},
        {.name = "weir, id = position", .run = run_weir, .argument = "position"},
        {.name = "weir, id = json:/id, json:/event",
         .run = run_weir,
         .argument = "json:/id, json:/event"},
    };
    compare(formatted("Redis dedup of %s records of %d bytes, over loopback TCP",
                      phrase_count(scaled(RECORDS)).text, BENCH_VALUE_SIZE),
            contenders, COUNT_OF(contenders));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("redis benchmark");
    add_benchmark(suite, every_record_is_claimed_and_marked);
    return suite;
}
