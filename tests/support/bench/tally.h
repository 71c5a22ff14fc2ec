/* The work that every contender does for a record, and the file in which it keeps count. The file
 * is mapped, so counting costs no system call. tests/bench/peers/Tally.java does the same. */
#ifndef WEIR_TESTS_BENCH_TALLY_H
#define WEIR_TESTS_BENCH_TALLY_H

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    /* Bucket N holds latencies from e^(N/100) microseconds, so each is 1% wide. */
    LATENCY_BUCKETS = 2048,
    WATCHED_PARTITIONS = 12,
    ID_AT = sizeof "{\"id\":" - 1,
    STAMP_AFTER_ID = sizeof ",\"at\":" - 1,
};

/* Where an id says whose a record is; see tests/plugins/troubled.c. */
enum {
    ID_TROUBLED,
    ID_OTHER,
    ID_FAILS_ONCE,
};

struct tally {
    _Atomic int64_t handled, sum_of_ids;
    int64_t work_ms;
    int64_t hang_every; /* one in so many stamped records never returns; 0 for none */
    _Atomic int64_t latencies[LATENCY_BUCKETS];

    /* Of stamped records, by partition. */
    struct pauses {
        _Atomic int64_t last_us, longest_us;
        _Atomic int64_t owner, moves;
    } pauses[WATCHED_PARTITIONS];
};

static inline struct tally *tally_map(const char *path) {
    int file = open(path, O_RDWR | O_CLOEXEC);
    void *tally = mmap(NULL, sizeof(struct tally), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return tally != MAP_FAILED ? tally : NULL;
}

/* Java's System.nanoTime reads the same clock. */
static inline int64_t tally_now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline int64_t take_number(const char **text) {
    int64_t number = 0;
    for (; **text >= '0' && **text <= '9'; ++*text) {
        number = 10 * number + **text - '0';
    }
    return number;
}

/* A value starts {"id":N, and goes on "at":MICROSECONDS if it is stamped. Returns whether it was.
 */
static inline bool tally_record(struct tally *tally, const char *value) {
    value += ID_AT;
    int64_t id = take_number(&value);
    bool stamped = value[2] == 'a';
    while (stamped && tally->hang_every > 0 && id % tally->hang_every == 0) {
        pause();
    }
    if (tally->work_ms > 0) {
        poll(NULL, 0, (int)tally->work_ms);
    }
    if (stamped) {
        value += STAMP_AFTER_ID;
        int bucket = (int)(100 * log((double)(tally_now_us() - take_number(&value) + 1)));
        tally->latencies[bucket < LATENCY_BUCKETS ? bucket : LATENCY_BUCKETS - 1]++;
    }
    tally->sum_of_ids += id;
    tally->handled++;
    return stamped;
}

#endif
