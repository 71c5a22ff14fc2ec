/* The guarantees, as the simulation checks them. */
#include <check.h>
#include <string.h>

#include "tests/support/sim.h"

/* Not ck_assert, which makes a system call even when it passes. */
#define EXPECT(sim, condition, broken)                                                             \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            ck_abort_msg("seed %u: %s", (sim)->seed, broken);                                      \
        }                                                                                          \
    } while (0)

#define LARGEST_TASK 1200

static bool is_settled(const struct sim_event *event) {
    return event->succeeded || event->dead_lettered;
}

static bool are_ordered(const struct sim *sim, const struct sim_event *a,
                        const struct sim_event *b) {
    enum ordering ordering = sim->scheduling.ordering;
    return a->partition == b->partition &&
           (ordering == ORDERING_PARTITION ||
            (ordering == ORDERING_KEY && a->key >= 0 && a->key == b->key));
}

static bool same_bytes(struct bytes a, struct bytes b) {
    return a.size == b.size && (a.data == NULL) == (b.data == NULL) &&
           (a.data == NULL || b.data == NULL || memcmp(a.data, b.data, a.size) == 0);
}

static void check_bytes(struct sim *sim, const struct sim_event *event, const struct record *seen) {
    const struct record *sent =
        &sim->logs[SIM_MAIN][event->partition].entries[event->offset].copy->record;
    EXPECT(sim,
           strcmp(seen->topic, SIM_TOPIC) == 0 && seen->partition == event->partition &&
               seen->offset == event->offset,
           "a call did not see the original position");
    EXPECT(sim,
           same_bytes(seen->key, sent->key) && same_bytes(seen->value, sent->value) &&
               seen->header_count == 1 &&
               same_bytes(seen->headers[0].value, sent->headers[0].value),
           "a record's bytes changed");
}

static void check_order(struct sim *sim, const struct task *task) {
    const struct sim_event *event = sim_event_of(task);
    for (const struct sim_event *earlier = sim->events; earlier < event; earlier++) {
        EXPECT(sim, is_settled(earlier) || !are_ordered(sim, earlier, event),
               "a record started before an earlier one of its key had settled");
    }
    LIST_EACH (link, &task->partition->running) {
        const struct task *other = task_by_state(link);
        EXPECT(sim, other == task || !are_ordered(sim, sim_event_of(other), event),
               "two calls ran at once for one key");
    }
}

void sim_check_call(struct sim *sim, struct sim_member *member, const struct task *task) {
    const struct sim_event *event = sim_event_of(task);
    const struct sim_claim *claim = &sim_log_of(task)->claim;
    check_bytes(sim, event, &task->record);
    check_order(sim, task);
    EXPECT(sim, claim->stage == SIM_RUNNING, "a call started on a partition that is being revoked");
    EXPECT(sim, !claim->finished[task->offset] || sim->metadata_size < CHECKPOINT_TEXT_SIZE,
           "a record ran again although it was finished at the last commit");
    EXPECT(sim, task->attempts <= event->failed_calls, "an attempt was spent without a failure");
    EXPECT(sim,
           member->unavailable_count < BREAKER_UNAVAILABLE_LIMIT || member->scheduler.running == 1,
           "more than one probe ran during an outage");
}

void sim_check_commit(struct sim *sim, enum sim_lane lane, const struct sim_log *log,
                      const struct sim_commit *commit) {
    struct checkpoint checkpoint =
        checkpoint_read(commit->offset, commit->text, strlen(commit->text));
    for (int64_t offset = 0; offset < log->end; offset++) {
        const struct sim_event *event = log->entries[offset].event;
        EXPECT(sim,
               event == NULL || !checkpoint_has_finished(&checkpoint, offset) ||
                   (commit->finished[offset] &&
                    (is_settled(event) || (lane == SIM_MAIN && event->in_retry_topic))),
               "a commit covered an unfinished record");
    }
    checkpoint_clear(&checkpoint);
}

void sim_check_dead_letter(struct sim *sim, const struct sim_entry *entry) {
    const struct sim_event *event = entry->event;
    EXPECT(sim, event->rejected || event->failures >= sim->routing.attempts,
           "a record was dead-lettered with attempts left");
}

void sim_check_bounds(struct sim *sim) {
    const struct load *limit = &sim->scheduling.buffer;
    for (enum sim_lane lane = 0; lane < SIM_LANES; lane++) {
        for (int i = 0; i < SIM_MEMBERS; i++) {
            const struct load *used = &sim->members[lane][i].scheduler.buffer.used;
            EXPECT(sim,
                   used->records <= limit->records + SIM_PARTITIONS &&
                       used->bytes <= limit->bytes + (int64_t)(SIM_PARTITIONS + 1) * LARGEST_TASK,
                   "the buffer outgrew its limit");
        }
        for (int i = 0; i < SIM_PARTITIONS; i++) {
            EXPECT(sim, sim->logs[lane][i].end < SIM_LOG_SIZE - 1, "forwards never end");
        }
    }
    EXPECT(sim, sim->write_count < SIM_PENDING, "forwards pile up");
}

bool sim_is_finished(const struct sim *sim) {
    bool finished = sim->write_count == 0 && sim->late_commit_log == NULL;
    for (int i = 0; i < SIM_EVENTS; i++) {
        finished &= is_settled(&sim->events[i]);
    }
    for (enum sim_lane lane = 0; lane < SIM_LANES; lane++) {
        for (int i = 0; i < sim->partition_counts[lane]; i++) {
            finished &= sim->logs[lane][i].commit.offset == sim->logs[lane][i].end;
        }
        for (int i = 0; i < SIM_MEMBERS; i++) {
            const struct sim_member *member = &sim->members[lane][i];
            finished &= member->router.parking.keys == 0 &&
                        member->router.keys_about_to_park == 0 &&
                        member->scheduler.buffer.used.bytes == 0;
        }
    }
    return finished;
}
