/* A scheduler and its router on a fake clock, for tests that play Kafka and the pool by hand. */
#ifndef WEIR_TESTS_FAKE_LANE_H
#define WEIR_TESTS_FAKE_LANE_H

#include "retry/router.h"

#define FAKE_PARTITIONS 4
#define FAKE_WALL_MS INT64_C(1800000000000)

extern struct fake_lane {
    /* Change these, then call fake_open. */
    struct scheduler_settings scheduling;
    struct route_settings route;
    struct router_settings routing;

    struct scheduler scheduler;
    struct router router;
    struct metrics metrics;
    struct partition partitions[FAKE_PARTITIONS];
    int partition_count;
    int64_t retry_end; /* of the retry topic's only partition */
} fake;

/* For tcase_add_checked_fixture. */
void fake_setup(void);
void fake_teardown(void);

void fake_open(int partition_count);
/* Of the only route. */
enum breaker_state fake_breaker(void);
void fake_advance(int64_t ms);

/* Reads the partition's next record. The key may be NULL. */
void fake_read(int partition, const char *key);
void fake_read_headers(struct header *headers, size_t count);
/* Reads until the buffer refuses, and returns how many it took. */
int fake_fill(int partition, const char *key);

/* Starts the next call, if there is one. */
struct task *fake_start(void);
void fake_end(struct task *task, enum outcome outcome);
/* Starts a call, which there must be, and ends it. */
void fake_call(enum outcome outcome);

/* Acknowledges every forward that is due, and returns how many. */
int fake_forward_all(void);
/* The retry lane has committed that offset. */
void fake_retry_commit(int64_t offset);

#endif
