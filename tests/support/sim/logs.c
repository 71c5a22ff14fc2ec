/* One partition whose log changes under its readers: elections that may cut it, a new topic of the
 * same name, and a move to a mirror. Every record that stays in the log must run, and none that a
 * commit called finished may run again while that commit holds.
 *
 * The reader behaves as librdkafka does. It checks an epoch on a seek and after an election, but
 * not on an assignment. It drops its queue when it finds a truncation, and starts over from 0 when
 * it is beyond the log. Here a seek may also be lost. */
#include <check.h>
#include <stdio.h>

#include "base/alloc.h"
#include "tests/support/sim.h"

#define STORMY_STEPS 1500
#define CALM_STEPS 100000
#define QUEUE_SIZE 24
#define MARKER 0

struct log_entry {
    int64_t offset;
    int32_t epoch;
    int id; /* of a record; or MARKER */
    bool is_end;
};

struct log_reader {
    struct log_entry queue[QUEUE_SIZE];
    int first, count;
    int64_t fetch_offset, reported_end;
    int32_t fetch_epoch;  /* of the entry before that offset, or -1 */
    int32_t leader_epoch; /* that it last heard of */
    int32_t passed_epoch; /* of the last entry that left the queue; INT32_MAX after a seek */
};

struct log_world {
    unsigned seed, random;
    bool calm;
    struct sim_log_coverage *coverage;

    struct log_entry log[STORMY_STEPS];
    int64_t end;
    int32_t epoch;
    int64_t cluster;
    char topic_id[TOPIC_ID_SIZE];
    int last_id, last_topic;

    int64_t committed_offset;
    char metadata[CHECKPOINT_TEXT_SIZE];

    bool is_owned;
    struct scheduler scheduler;
    struct router router;
    struct metrics metrics;
    struct partition partition;
    struct log_reader reader;

    /* The model's own books, by id. */
    bool has_run[STORMY_STEPS + 1], is_known_done[STORMY_STEPS + 1], is_committed[STORMY_STEPS + 1];
};

static int below(struct log_world *world, int limit) {
    return rand_r(&world->random) % limit;
}

static bool fault(struct log_world *world, int odds) {
    return !world->calm && below(world, odds) == 0;
}

static int64_t end_of_epoch(const struct log_world *world, int32_t epoch) {
    int64_t offset = 0;
    while (offset < world->end && world->log[offset].epoch <= epoch) {
        offset++;
    }
    return offset;
}

static void seek(struct log_world *world, int64_t offset, int32_t epoch) {
    world->reader = (struct log_reader){
        .fetch_offset = epoch >= 0 ? MIN(offset, end_of_epoch(world, epoch)) : offset,
        .reported_end = -1,
        .fetch_epoch = epoch,
        .leader_epoch = world->epoch,
        .passed_epoch = INT32_MAX,
    };
}

static void fetch(struct log_world *world) {
    struct log_reader *reader = &world->reader;
    if (reader->leader_epoch != world->epoch && reader->fetch_epoch >= 0 &&
        end_of_epoch(world, reader->fetch_epoch) < reader->fetch_offset) {
        seek(world, reader->fetch_offset, reader->fetch_epoch);
    }
    reader->leader_epoch = world->epoch;
    if (reader->fetch_offset > world->end) {
        reader->fetch_offset = 0;
        reader->fetch_epoch = -1;
    }
    struct log_entry *entry = &reader->queue[(reader->first + reader->count) % QUEUE_SIZE];
    if (reader->count < QUEUE_SIZE && reader->fetch_offset < world->end) {
        *entry = world->log[reader->fetch_offset++];
        reader->fetch_epoch = entry->epoch;
        reader->count++;
    } else if (reader->count < QUEUE_SIZE && reader->reported_end != world->end) {
        *entry = (struct log_entry){.offset = reader->reported_end = world->end, .is_end = true};
        reader->count++;
    }
}

static void admit(struct log_world *world, const struct log_entry *entry) {
    struct arrival arrival = {
        .record = {.topic = SIM_TOPIC, .offset = entry->offset, .timestamp_ms = entry->id},
        .leader_epoch = entry->epoch,
    };
    world->coverage->outdated_ranges +=
        progress_outdates_inherited(&world->partition.progress, entry->offset, entry->epoch);
    if (router_admit(&world->router, &world->partition, &arrival, 0) == NULL) {
        world->coverage->spared++;
    } else if (world->is_committed[entry->id]) {
        ck_abort_msg("seed %u: a record ran again although its commit still held", world->seed);
    }
}

static void read_entry(struct log_world *world) {
    struct log_reader *reader = &world->reader;
    struct progress *progress = &world->partition.progress;
    if (reader->count == 0 || !partition_has_room(&world->partition)) {
        return;
    }
    struct log_entry entry = reader->queue[reader->first];
    reader->first = (reader->first + 1) % QUEUE_SIZE;
    reader->count--;
    reader->passed_epoch = entry.is_end ? reader->passed_epoch : entry.epoch;
    if (!entry.is_end && entry.id == MARKER) {
        return;
    }
    if (progress_doubts(progress, entry.offset, reader->passed_epoch)) {
        world->coverage->doubts++;
        if (entry.is_end || reader->count == 0 || reader->queue[reader->first].id == MARKER ||
            !fault(world, 20)) {
            seek(world, progress->position, progress->log_epoch);
        }
    } else if (entry.is_end) {
        progress_seek(progress, entry.offset);
    } else {
        admit(world, &entry);
    }
}

static void call(struct log_world *world) {
    struct list *running = &world->partition.running;
    while (scheduler_next_call(&world->scheduler) != NULL) {
    }
    if (!list_is_empty(running)) {
        struct task *task = task_by_state(below(world, 8) == 0 ? running->next : running->previous);
        world->has_run[task->record.timestamp_ms] = true;
        world->is_known_done[task->record.timestamp_ms] = true;
        router_call_ended(&world->router, task, OUTCOME_OK, NULL);
    }
}

static void commit(struct log_world *world) {
    struct checkpoint checkpoint = progress_checkpoint(&world->partition.progress, 0);
    world->committed_offset = checkpoint.offset;
    checkpoint_write(&checkpoint, world->metadata, sizeof world->metadata);
    checkpoint_clear(&checkpoint);
    memcpy(world->is_committed, world->is_known_done, sizeof world->is_committed);
}

static void assign(struct log_world *world) {
    struct checkpoint start =
        checkpoint_read(world->committed_offset, world->metadata, strlen(world->metadata));
    checkpoint_match_log(&start, world->cluster, world->topic_id, true);
    seek(world, MAX(start.offset, 0), -1);
    scheduler_add_partition(&world->scheduler, &world->partition);
    progress_start(&world->partition.progress, &start);
    partition_set_open(&world->partition, true);
    memcpy(world->is_known_done, world->is_committed, sizeof world->is_known_done);
    world->is_owned = true;
}

static void release(struct log_world *world) {
    if (world->is_owned) {
        LIST_EACH (link, &world->partition.running) {
            router_call_ended(&world->router, task_by_state(link), OUTCOME_VOID, NULL);
        }
        router_remove_partition(&world->router, &world->partition);
        world->is_owned = false;
    }
}

static void append(struct log_world *world) {
    int id = below(world, 5) == 0 ? MARKER : ++world->last_id;
    world->log[world->end] = (struct log_entry){world->end, world->epoch, id, false};
    world->end++;
}

/* A commit that has no epoch, as a mirror's has not, cannot show a truncation. */
static bool commit_has_epoch(const struct log_world *world) {
    struct checkpoint commit =
        checkpoint_read(world->committed_offset, world->metadata, strlen(world->metadata));
    checkpoint_match_log(&commit, world->cluster, world->topic_id, true);
    checkpoint_clear(&commit);
    return commit.log_epoch >= 0;
}

static void elect(struct log_world *world) {
    world->epoch++;
    if (below(world, 2) == 0 && commit_has_epoch(world)) {
        world->coverage->truncations++;
        int64_t lost = below(world, 30);
        world->end = MAX(0, world->end - lost);
    }
}

static void start_topic(struct log_world *world) {
    release(world);
    snprintf(world->topic_id, sizeof world->topic_id, "%d", ++world->last_topic);
    world->epoch = 0;
}

/* The commit outlives the topic, as a late one or one in a database does. */
static void create_again(struct log_world *world) {
    struct checkpoint commit =
        checkpoint_read(world->committed_offset, world->metadata, strlen(world->metadata));
    checkpoint_clear(&commit);
    if (commit.cluster == world->cluster) {
        world->coverage->new_topics++;
        start_topic(world);
        world->end = 0;
    }
}

/* The mirror has the same records up to the commit's offset, and other ones after it. */
static void move_to_mirror(struct log_world *world) {
    struct checkpoint commit =
        checkpoint_read(world->committed_offset, world->metadata, strlen(world->metadata));
    checkpoint_clear(&commit);
    if (strcmp(commit.topic_id, world->topic_id) != 0 ||
        commit.offset > end_of_epoch(world, commit.log_epoch)) {
        return;
    }
    world->coverage->mirrors++;
    world->cluster++;
    start_topic(world);
    world->end = MAX(commit.offset, 0);
    for (int64_t offset = 0; offset < world->end; offset++) {
        world->log[offset].epoch = 0;
    }
}

static void step(struct log_world *world) {
    static void (*const steps[])(struct log_world *) = {fetch,      fetch, fetch, read_entry,
                                                        read_entry, call,  call,  commit};
    if (fault(world, 5)) {
        append(world);
    } else if (fault(world, 80)) {
        elect(world);
    } else if (fault(world, 1000)) {
        create_again(world);
    } else if (fault(world, 1000)) {
        move_to_mirror(world);
    } else if (fault(world, 100)) {
        release(world);
    } else if (world->is_owned) {
        steps[below(world, COUNT_OF(steps))](world);
    } else if (below(world, 20) == 0) {
        assign(world);
    }
}

static bool is_at_rest(const struct log_world *world) {
    const struct log_reader *reader = &world->reader;
    return world->calm && world->is_owned && reader->leader_epoch == world->epoch &&
           reader->reported_end == world->end && reader->count == 0 &&
           world->partition.load.records == 0;
}

void sim_run_logs(unsigned seed, struct sim_log_coverage *coverage) {
    struct log_world *world = xcalloc(1, sizeof *world);
    world->seed = seed;
    world->random = seed * 2654435761U;
    world->coverage = coverage;
    world->cluster = 1;
    world->committed_offset = -1;
    start_topic(world);
    scheduler_init(&world->scheduler, &(struct scheduler_settings){
                                          .ordering = ORDERING_NONE,
                                          .buffer = {2 + below(world, 30), 1000000},
                                          .workers = 64,
                                      });
    router_init(&world->router, &(struct router_settings){.group = SIM_GROUP, .attempts = 1},
                &world->scheduler, &world->metrics);

    for (int steps = 0; !is_at_rest(world); steps++) {
        if (steps == STORMY_STEPS + CALM_STEPS) {
            ck_abort_msg("seed %u: the partition stands still", seed);
        }
        world->calm = steps >= STORMY_STEPS;
        step(world);
    }
    for (int64_t offset = 0; offset < world->end; offset++) {
        if (world->log[offset].id != MARKER && !world->has_run[world->log[offset].id]) {
            ck_abort_msg("seed %u: a record of the log never ran", seed);
        }
    }
    release(world);
    scheduler_free(&world->scheduler);
    free(world);
}
