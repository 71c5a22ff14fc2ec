#include "tests/support/fake_lane.h"

#include <check.h>
#include <string.h>

struct fake_lane fake;

void fake_setup(void) {
    static const int64_t backoff_ms[] = {1000, 10000};
    fake = (struct fake_lane){
        .scheduling = {ORDERING_KEY, .buffer = {1000, 1 << 20}, &fake.route, 1},
        .route = {DEFAULT_ROUTE, .workers = 16, .attempts = 5,
                  .backoff = {backoff_ms, COUNT_OF(backoff_ms), 1}},
        .routing = {.group = "g", .parked_keys = 1000, .commit_interval_ms = 1000},
    };
}

void fake_open(int partition_count) {
    scheduler_init(&fake.scheduler, &fake.scheduling);
    scheduler_tick(&fake.scheduler, 1000000);
    router_init(&fake.router, &fake.routing, &fake.scheduler, &fake.metrics);
    fake.router.partition_counts[TO_RETRY] = 1;
    fake.router.partition_counts[TO_DLQ] = 1;
    fake.partition_count = partition_count;
    for (int i = 0; i < partition_count; i++) {
        scheduler_add_partition(&fake.scheduler, &fake.partitions[i]);
        progress_seek(&fake.partitions[i].progress, 0);
        partition_set_open(&fake.partitions[i], true);
    }
}

void fake_teardown(void) {
    for (int i = 0; i < fake.partition_count; i++) {
        LIST_EACH (link, &fake.partitions[i].running) {
            fake_end(task_by_state(link), OUTCOME_VOID);
        }
        router_remove_partition(&fake.router, &fake.partitions[i]);
    }
    scheduler_free(&fake.scheduler);
}

enum breaker_state fake_breaker(void) {
    return fake.scheduler.current_routes[0]->breaker.state;
}

void fake_advance(int64_t ms) {
    scheduler_tick(&fake.scheduler, fake.scheduler.now_ms + ms);
}

static void admit(int partition, const char *key, struct header *headers, size_t header_count) {
    struct record record = {
        .topic = "t",
        .partition = partition,
        .offset = fake.partitions[partition].progress.position,
        .key = {key, key != NULL ? strlen(key) : 0},
        .header_count = header_count,
    };
    struct arrival arrival = {record, headers, -1};
    struct task *task =
        router_admit(&fake.router, &fake.partitions[partition], &arrival, FAKE_WALL_MS);
    if (task != NULL) {
        router_classify_plainly(task);
        router_let_in(&fake.router, task->partition);
    }
}

void fake_read(int partition, const char *key) {
    admit(partition, key, NULL, 0);
}

void fake_read_headers(struct header *headers, size_t count) {
    admit(0, NULL, headers, count);
}

int fake_fill(int partition, const char *key) {
    int count = 0;
    for (; partition_has_room(&fake.partitions[partition]); count++) {
        fake_read(partition, key);
    }
    return count;
}

struct task *fake_start(void) {
    return scheduler_next_call(&fake.scheduler, fake.scheduler.current_routes[0]);
}

void fake_end(struct task *task, enum outcome outcome) {
    router_call_ended(&fake.router, task, outcome, outcome == OUTCOME_OK ? NULL : "it broke");
}

void fake_call(enum outcome outcome) {
    struct task *task = fake_start();
    ck_assert_ptr_nonnull(task);
    fake_end(task, outcome);
}

int fake_forward_all(void) {
    for (int count = 0;; count++) {
        struct forward forward;
        router_relieve(&fake.router);
        if (!router_next_forward(&fake.router, FAKE_WALL_MS, &forward)) {
            return count;
        }
        int64_t offset = forward.task->destination == TO_RETRY ? fake.retry_end++ : 0;
        router_forward_acknowledged(&fake.router, forward.task, (struct retry_position){0, offset});
    }
}

void fake_retry_commit(int64_t offset) {
    struct checkpoint commit = {.offset = offset};
    parking_observe(&fake.router.parking, &commit, 1, true);
}
