/* All that can happen in the simulation, one step at a time. */
#include <check.h>
#include <string.h>

#include "tests/support/sim.h"

#define MOST_HEADERS (1 + ENVELOPE_FIELDS)

/* A step acts on one partition of one lane, if that has an owner. */
struct scene {
    struct sim *sim;
    enum sim_lane lane;
    int32_t index;
    struct sim_log *log;
    struct sim_claim *claim;
    struct sim_member *member;
};

static bool one_in(struct sim *sim, int odds) {
    return sim_below(sim, odds) == 0;
}

static bool fault(struct sim *sim, int odds) {
    return !sim->calm && one_in(sim, odds);
}

struct sim_log *sim_log_of(const struct task *task) {
    return CONTAINER_OF(task->partition, struct sim_log, claim.partition);
}

struct sim_event *sim_event_of(const struct task *task) {
    return sim_log_of(task)->entries[task->offset].event;
}

static struct checkpoint read_commit(const struct sim_commit *commit) {
    return checkpoint_read(commit->offset, commit->text, strlen(commit->text));
}

static struct arrival fetch(const struct sim_log *log, int64_t offset, struct header *headers) {
    struct arrival arrival = {log->entries[offset].copy->record, headers, -1};
    arrival.record.offset = offset;
    memcpy(headers, arrival.record.headers, arrival.record.header_count * sizeof *headers);
    return arrival;
}

static void assign(const struct scene *scene) {
    struct sim_claim *claim = scene->claim;
    claim->owner = &scene->sim->members[scene->lane][sim_below(scene->sim, SIM_MEMBERS)];
    claim->stage = SIM_STARTED;
    claim->cursor = MAX(0, scene->log->commit.offset);
    memcpy(claim->finished, scene->log->commit.finished, sizeof claim->finished);
    scheduler_add_partition(&claim->owner->scheduler, &claim->partition);
    struct checkpoint start = read_commit(&scene->log->commit);
    progress_start(&claim->partition.progress, &start);
}

static void scan(const struct scene *scene, int32_t index) {
    const struct sim_log *log = &scene->sim->logs[SIM_RETRY][index];
    struct checkpoint commit = read_commit(&log->commit);
    for (int64_t offset = 0; offset < scene->claim->scan_ends[index]; offset++) {
        struct header headers[MOST_HEADERS];
        struct arrival arrival = fetch(log, offset, headers);
        struct envelope envelope;
        uint64_t hash;
        if (!checkpoint_has_finished(&commit, offset) &&
            router_parks(SIM_GROUP, &arrival, &envelope, &hash) &&
            arrival.record.partition == scene->index) {
            struct partition *partition = &scene->claim->partition;
            parking_park(&scene->member->router.parking, partition,
                         keys_get(&partition->keys, hash), (struct retry_position){index, offset});
        }
    }
    checkpoint_clear(&commit);
}

static void start_up(const struct scene *scene) {
    struct sim_claim *claim = scene->claim;
    bool parks = scene->lane == SIM_MAIN && scene->sim->scheduling.ordering == ORDERING_KEY;
    for (int32_t i = 0; parks && i < SIM_PARTITIONS; i++) {
        if (claim->stage == SIM_STARTED) {
            claim->scan_ends[i] = scene->sim->logs[SIM_RETRY][i].end;
        } else {
            scan(scene, i);
        }
    }
    claim->stage++;
    partition_set_open(&claim->partition, claim->stage == SIM_RUNNING);
}

static void read_record(const struct scene *scene) {
    struct sim_claim *claim = scene->claim;
    if (!claim->partition.open || !partition_has_room(&claim->partition)) {
        return;
    }
    while (claim->cursor < scene->log->end && scene->log->entries[claim->cursor].event == NULL) {
        claim->cursor++;
    }
    if (claim->cursor == scene->log->end) {
        progress_seek(&claim->partition.progress, claim->cursor);
        return;
    }
    struct header headers[MOST_HEADERS];
    struct arrival arrival = fetch(scene->log, claim->cursor++, headers);
    int64_t before = scene->member->metrics.records_already_finished_total;
    router_admit(&scene->member->router, &claim->partition, &arrival, scene->sim->now_ms);
    scene->sim->coverage->already_finished +=
        scene->member->metrics.records_already_finished_total - before;
}

static void start_call(const struct scene *scene) {
    struct scheduler *scheduler = &scene->member->scheduler;
    struct task *task =
        scheduler->running < scene->sim->scheduling.workers ? scheduler_next_call(scheduler) : NULL;
    if (task != NULL) {
        sim_check_call(scene->sim, scene->member, task);
    }
}

static enum outcome run_handler(struct sim *sim, const struct task *task) {
    static const enum outcome failures[] = {OUTCOME_FAILED, OUTCOME_TIMEOUT, OUTCOME_CRASH};
    struct sim_event *event = sim_event_of(task);
    if (sim->outage) {
        return one_in(sim, 4) ? OUTCOME_OUTAGE : OUTCOME_UNAVAILABLE;
    }
    if (fault(sim, 30)) {
        return OUTCOME_VOID;
    }
    if (event->rejected || task->attempts < event->failures) {
        event->failed_calls++;
        return event->rejected ? OUTCOME_REJECTED : failures[sim_below(sim, COUNT_OF(failures))];
    }
    event->succeeded = true;
    return OUTCOME_OK;
}

static void note_unavailable(struct sim_member *member, const struct task *task) {
    for (int i = 0; i < member->unavailable_count; i++) {
        if (member->unavailable[i] == task) {
            return;
        }
    }
    if (member->unavailable_count < BREAKER_UNAVAILABLE_LIMIT) {
        member->unavailable[member->unavailable_count++] = task;
    }
}

static void end_call(const struct scene *scene) {
    struct list *running = &scene->claim->partition.running;
    if (list_is_empty(running)) {
        return;
    }
    struct task *task = task_by_state(one_in(scene->sim, 2) ? running->next : running->previous);
    enum outcome outcome = run_handler(scene->sim, task);
    if (outcome == OUTCOME_OK) {
        scene->claim->finished[task->offset] = true;
        scene->member->unavailable_count = 0;
    } else if (outcome == OUTCOME_UNAVAILABLE) {
        note_unavailable(scene->member, task);
    } else if (outcome == OUTCOME_OUTAGE) { /* of the dedup store, which needs no second witness */
        scene->member->unavailable_count = BREAKER_UNAVAILABLE_LIMIT;
    }
    bool was_open = scene->member->scheduler.breaker.state == BREAKER_OPEN;
    router_call_ended(&scene->member->router, task, outcome, outcome == OUTCOME_OK ? NULL : "no");
    scene->sim->coverage->breaker_opens +=
        !was_open && scene->member->scheduler.breaker.state == BREAKER_OPEN;
}

static void send_forward(const struct scene *scene) {
    struct sim *sim = scene->sim;
    struct router *router = &scene->member->router;
    struct forward forward;
    router_relieve(router);
    if (!router_next_forward(router, sim->now_ms, &forward)) {
        return;
    }
    struct task *task = forward.task;
    if (sim_event_of(task)->too_big && task->destination == TO_RETRY) {
        router_forward_failed(router, task, true, "too big");
        return;
    }
    struct header headers[MOST_HEADERS];
    struct record record = task->record;
    memcpy(headers, record.headers, record.header_count * sizeof *headers);
    memcpy(headers + record.header_count, forward.stamp.headers,
           forward.stamp.count * sizeof *headers);
    record.headers = headers;
    record.header_count += forward.stamp.count;
    record.topic = "forwarded";
    record.partition = forward.partition;

    sim->coverage->followed += task->reason == REASON_FOLLOWS;
    sim->writes[sim->write_count++] = (struct sim_write){
        .member = scene->member,
        .task = task,
        .entry = {sim_event_of(task), task_new(&record)},
        .destination = task->destination,
        .at = {forward.partition, -1},
    };
}

static void land(struct sim *sim, struct sim_write *write) {
    sim->coverage->late_writes += write->task == NULL;
    if (write->destination == TO_DLQ) {
        sim_check_dead_letter(sim, &write->entry);
        write->entry.event->dead_lettered = true;
        write->at.offset = 0;
        task_free(write->entry.copy);
    } else {
        struct sim_log *log = &sim->logs[SIM_RETRY][write->at.partition];
        write->entry.event->in_retry_topic = true;
        write->at.offset = log->end++;
        log->entries[write->at.offset] = write->entry;
    }
}

/* A write lands in one step and is acknowledged in a later one. Either may go wrong. */
static void move_write(struct sim *sim) {
    struct sim_write *write = &sim->writes[sim_below(sim, sim->write_count)];
    if (write->task != NULL && fault(sim, 12)) {
        router_forward_failed(&write->member->router, write->task, false, "timed out");
        write->task = NULL;
        return;
    }
    if (write->at.offset < 0 && (write->task != NULL || one_in(sim, 2))) {
        land(sim, write);
        return;
    }
    if (write->at.offset < 0) {
        task_free(write->entry.copy);
    } else if (write->task != NULL && fault(sim, 20)) {
        router_forward_acknowledged(&write->member->router, write->task,
                                    (struct retry_position){write->at.partition, -1});
    } else if (write->task != NULL) {
        sim_log_of(write->task)->claim.finished[write->task->offset] = true;
        sim->coverage->parked += write->destination == TO_RETRY && write->task->key != NULL;
        router_forward_acknowledged(&write->member->router, write->task, write->at);
    }
    *write = sim->writes[--sim->write_count];
}

static void commit_into(const struct scene *scene, struct sim_commit *commit) {
    const struct sim_claim *claim = scene->claim;
    struct checkpoint checkpoint =
        progress_checkpoint(&claim->partition.progress, scene->sim->now_ms);
    commit->offset = checkpoint.offset;
    checkpoint_write(&checkpoint, commit->text, scene->sim->metadata_size);
    memcpy(commit->finished, claim->finished, sizeof commit->finished);
    checkpoint_clear(&checkpoint);
    sim_check_commit(scene->sim, scene->lane, scene->log, commit);
}

static void commit(const struct scene *scene) {
    commit_into(scene, &scene->log->commit);
}

static void observe_retry_lane(const struct scene *scene) {
    struct sim *sim = scene->sim;
    struct checkpoint commits[SIM_PARTITIONS];
    for (int i = 0; i < SIM_PARTITIONS; i++) {
        commits[i] = read_commit(&sim->logs[SIM_RETRY][i].commit);
    }
    parking_observe(&scene->member->router.parking, commits, SIM_PARTITIONS);
    for (int i = 0; i < SIM_PARTITIONS; i++) {
        checkpoint_clear(&commits[i]);
    }
    scene->member->router.partition_counts[TO_RETRY] = sim->partition_counts[SIM_RETRY];
}

void sim_release(struct sim *sim, struct sim_claim *claim) {
    partition_set_open(&claim->partition, false);
    LIST_EACH (link, &claim->partition.running) {
        router_call_ended(&claim->owner->router, task_by_state(link), OUTCOME_VOID, NULL);
    }
    for (int i = 0; i < sim->write_count; i++) {
        if (sim->writes[i].task != NULL && sim->writes[i].task->partition == &claim->partition) {
            sim->writes[i].task = NULL;
        }
    }
    router_remove_partition(&claim->owner->router, &claim->partition);
    claim->owner = NULL;
}

static void crash(const struct scene *scene) {
    struct sim *sim = scene->sim;
    sim->coverage->crashes++;
    if (sim->late_commit_log == NULL) {
        commit_into(scene, &sim->late_commit);
        sim->late_commit_log = scene->log;
    }
    for (int i = 0; i < SIM_PARTITIONS; i++) {
        if (sim->logs[scene->lane][i].claim.owner == scene->member) {
            sim_release(sim, &sim->logs[scene->lane][i].claim);
        }
    }
    scheduler_free(&scene->member->scheduler);
    sim_open_member(sim, scene->member, scene->lane);
}

static void rebalance(const struct scene *scene) {
    struct sim_claim *claim = scene->claim;
    if (claim->stage < SIM_RUNNING) {
        start_up(scene);
    } else if (claim->stage == SIM_REVOKING) {
        if (partition_is_quiet(&claim->partition) || one_in(scene->sim, 4)) {
            scene->sim->coverage->revokes++;
            commit(scene);
            sim_release(scene->sim, claim);
        }
    } else if (fault(scene->sim, 25)) {
        claim->stage = SIM_REVOKING;
        partition_set_open(&claim->partition, false);
    } else if (fault(scene->sim, 30)) {
        crash(scene);
    }
}

static void pass_time(struct sim *sim) {
    sim->now_ms += sim_below(sim, one_in(sim, 30) ? 2000 : 20);
    for (enum sim_lane lane = 0; lane < SIM_LANES; lane++) {
        for (int i = 0; i < SIM_MEMBERS; i++) {
            scheduler_tick(&sim->members[lane][i].scheduler, sim->now_ms);
        }
    }
    if (sim->late_commit_log != NULL && one_in(sim, 20)) {
        sim->late_commit_log->commit = sim->late_commit;
        sim->late_commit_log = NULL;
    }
    if (sim->partition_counts[SIM_RETRY] < SIM_PARTITIONS && fault(sim, 100)) {
        sim->partition_counts[SIM_RETRY]++;
    }
    if (sim->outage) {
        sim->outage = !one_in(sim, 40);
    } else if (sim->outages_left > 0 && fault(sim, 100)) {
        sim->outage = true;
        sim->outages_left--;
    }
}

void sim_step(struct sim *sim) {
    static void (*const steps[])(const struct scene *) = {
        read_record, read_record,  read_record,  start_call, start_call,         end_call,
        end_call,    send_forward, send_forward, commit,     observe_retry_lane, rebalance,
    };
    if (one_in(sim, 12)) {
        pass_time(sim);
        return;
    }
    if (sim->write_count > 0 && one_in(sim, 6)) {
        move_write(sim);
        return;
    }
    /* The retry lane gets fewer turns, so that keys stay parked for a while. */
    struct scene scene = {.sim = sim, .lane = one_in(sim, 3) ? SIM_RETRY : SIM_MAIN};
    scene.index = sim_below(sim, sim->partition_counts[scene.lane]);
    scene.log = &sim->logs[scene.lane][scene.index];
    scene.claim = &scene.log->claim;
    scene.member = scene.claim->owner;
    (scene.member == NULL ? assign : steps[sim_below(sim, COUNT_OF(steps))])(&scene);
}
