#include "lane/lane.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "core/trace.h"
#include "kafka/client.h"
#include "lane/claim.h"
#include "lane/forward.h"

/* The consumer is polled this often even when nothing happens or nothing can be taken, so that
 * max.poll.interval.ms never expires. */
#define POLL_PERIOD_MS 250
/* A turn reads this much, in slices from each partition, before the loop may do other things. */
#define RECORDS_PER_TURN 512
#define RECORDS_PER_SLICE 64
/* After calls have had the whole drain, the final commit still gets this. */
#define FINAL_COMMIT_MS 1000
#define CLOSE_HOOKS_MS 1000

void lane_wake_at(struct lane *lane, int64_t time_ms) {
    lane->wake_at_ms = MIN(lane->wake_at_ms, time_ms);
}

bool lane_reached(struct lane *lane, int64_t time_ms) {
    if (time_ms > lane_now_ms(lane)) {
        lane_wake_at(lane, time_ms);
        return false;
    }
    return true;
}

struct log_about lane_about_task(const struct lane *lane, const struct task *task) {
    const struct record *record = &task->record;
    struct log_about about = {lane->name, record->topic, record->partition, record->offset, ""};
    trace_id_of(record, about.trace);
    return about;
}

void lane_withdraw_calls(struct lane *lane, const struct partition *partition) {
    LIST_EACH (link, &partition->running) {
        pool_withdraw(lane->pool, task_by_state(link)->ticket);
    }
}

static void log_setback(const struct lane *lane, const struct task *task, int32_t attempts_before) {
    struct log_about about = lane_about_task(lane, task);
    if (task->attempts == attempts_before) {
        log_warn(&about, "unavailable, which spends no attempt: %s", task->error);
    } else if (task->destination != TO_DLQ) { /* that is logged when it is acknowledged */
        log_warn(&about, "attempt %d of %" PRId64 " (%s), to be retried: %s", task->attempts,
                 lane->config->attempts, reason_name(task->reason), task->error);
    }
}

static void follow_breaker(struct lane *lane, const char *last_error) {
    const struct breaker *breaker = &lane->scheduler.breaker;
    if (breaker->state == lane->breaker_seen) {
        return;
    }
    lane->breaker_seen = breaker->state;
    if (breaker->state == BREAKER_OPEN) {
        lane->metrics.breaker_opens_total++;
        log_error(&lane->about,
                  "breaker open after %" PRId64 " records in a row were unavailable and %" PRId64
                  " failed; probing one at a time. Last error: %s",
                  breaker->unavailables, breaker->failures, last_error);
        LIST_EACH (link, &lane->scheduler.partitions) {
            lane_withdraw_calls(lane, partition_by_link(link));
        }
    } else if (breaker->state == BREAKER_RAMPING) {
        log_info(&lane->about, "a call succeeded; the breaker is ramping back up");
    } else {
        log_info(&lane->about, "breaker closed; back at full pace");
    }
}

static void on_call_ended(void *context, void *owner, const struct call_end *end) {
    enum outcome outcome = end->outcome;
    const char *error = end->error;
    struct lane *lane = context;
    struct task *task = owner;
    int32_t attempts_before = task->attempts;
    router_call_ended(&lane->router, task, outcome, error);
    if (outcome != OUTCOME_OK && outcome != OUTCOME_VOID) {
        log_setback(lane, task, attempts_before);
    }
    follow_breaker(lane, error);
}

static void dispatch(struct lane *lane) {
    bool submitted = false;
    for (struct task *task;
         pool_room(lane->pool) > 0 && (task = scheduler_next_call(&lane->scheduler)) != NULL;) {
        task->ticket = pool_submit(lane->pool, &task->record, task->attempts + 1,
                                   task->reason == REASON_CRASH, task);
        submitted = true;
    }
    if (submitted) {
        pool_flush(lane->pool);
    }
}

static void read_records(struct lane *lane) {
    struct list *claims = &lane->scheduler.partitions;
    int64_t wall_ms = clock_wall_ms();
    int budget = RECORDS_PER_TURN;
    struct list *last_served = NULL;
    for (bool more = true; more && budget > 0;) {
        more = false;
        for (struct list *link = claims->next; link != claims && budget > 0; link = link->next) {
            int count = claim_read(claim_by_link(link), RECORDS_PER_SLICE, wall_ms);
            budget -= count;
            more |= count == RECORDS_PER_SLICE;
            last_served = count > 0 ? link : last_served;
        }
    }
    if (last_served != NULL) {
        list_rotate_past(claims, last_served); /* the next in line gets the next free room */
    }
    if (budget <= 0) {
        lane_wake_at(lane, lane_now_ms(lane));
    }
}

static void take_event(struct lane *lane, rd_kafka_event_t *event) {
    struct error explanation;
    switch (rd_kafka_event_type(event)) {
    case RD_KAFKA_EVENT_REBALANCE:
        group_note_event(lane, event);
        break;
    case RD_KAFKA_EVENT_OFFSET_COMMIT:
        commit_note_result(lane, event);
        break;
    case RD_KAFKA_EVENT_ERROR:
        if (commons_note_error(lane->commons, lane->consumer, &lane->about,
                               rd_kafka_event_error(event), rd_kafka_event_error_string(event),
                               &explanation)) {
            task_set_text(&lane->group.problem, explanation.text);
        }
        break;
    default:
        break;
    }
}

static void poll_consumer(struct lane *lane) {
    if (inbox_is_stirred(&lane->events) || lane_now_ms(lane) >= lane->poll_at_ms) {
        lane->poll_at_ms = lane_now_ms(lane) + POLL_PERIOD_MS;
        for (rd_kafka_event_t *event; (event = inbox_next_event(&lane->events)) != NULL;) {
            take_event(lane, event);
            rd_kafka_event_destroy(event);
        }
    }
    lane_wake_at(lane, lane->poll_at_ms);
}

void lane_note_uncommitted(struct lane *lane) {
    const struct commits *commits = &lane->commits;
    const char *cause = commits->rounds_ended < commits->rounds_begun
                            ? "the broker did not answer in time"
                            : rd_kafka_err2str(commits->failure);
    if (commits->rounds_ended == commits->rounds_begun &&
        commits->failure == RD_KAFKA_RESP_ERR_NO_ERROR) {
        cause = "the partitions are no longer this member's";
    }
    if (lane->drain.phase == WINDDOWN_IDLE) {
        log_warn(&lane->about,
                 "released partitions without a commit (%s); some records will repeat", cause);
    } else if (!lane->drain_failed) {
        lane->drain_failed = true;
        log_error(&lane->about, "the final commit failed (%s); some records will repeat", cause);
    }
}

static void drain_turn(struct lane *lane) {
    if (lane->drain.phase == WINDDOWN_IDLE || lane->drain.phase == WINDDOWN_DONE) {
        return;
    }
    winddown_turn(lane, &lane->drain);
    if (lane->drain.phase == WINDDOWN_DONE && winddown_is_behind(lane, &lane->drain)) {
        lane_note_uncommitted(lane);
    }
}

static void close_turn(struct lane *lane) {
    if (lane->group.closing && !lane->pool_stopping && list_is_empty(&lane->group.events) &&
        list_is_empty(&lane->scheduler.partitions)) {
        lane->pool_stopping = true;
        pool_stop(lane->pool, CLOSE_HOOKS_MS);
    }
}

void lane_set_time(struct lane *lane, int64_t now_ms) {
    scheduler_tick(&lane->scheduler, now_ms);
    follow_breaker(lane, NULL);
}

int64_t lane_turn(struct lane *lane) {
    lane->wake_at_ms = NEVER;
    poll_consumer(lane);
    group_turn(lane);
    unpark_turn(lane);

    dispatch(lane); /* first, so that the workers run while this thread reads */
    read_records(lane);
    dispatch(lane);
    forward_turn(lane);

    drain_turn(lane);
    commit_turn(lane);
    close_turn(lane);
    lane_wake_at(lane, scheduler_next_ms(&lane->scheduler));
    return lane->wake_at_ms;
}

void lane_drain(struct lane *lane, int64_t within_ms) {
    int64_t stop_by_ms = lane_now_ms(lane) + within_ms;
    lane->drain = (struct winddown){
        .reason = CANCEL_SHUTDOWN,
        .cancel_at_ms = stop_by_ms - MIN(lane->settings->grace_ms, within_ms / 2),
        .stop_by_ms = stop_by_ms,
        .commit_by_ms = stop_by_ms + FINAL_COMMIT_MS,
    };
    lane->drain_failed = false;
    winddown_begin(lane, &lane->drain);
}

bool lane_is_drained(const struct lane *lane) {
    return lane->drain.phase == WINDDOWN_DONE;
}

void lane_resume(struct lane *lane) {
    lane->drain.phase = WINDDOWN_IDLE;
    lane->drain_failed = false;
    LIST_EACH (link, &lane->scheduler.partitions) {
        claim_update(claim_by_link(link));
    }
}

void lane_note_topics(struct lane *lane, const struct topics *topics, int64_t asked_at_ms) {
    lane->router.partition_counts[TO_RETRY] = topics->retry.partitions;
    lane->router.partition_counts[TO_DLQ] = topics->dlq.partitions;
    unpark_check_topic_id(lane, topics->retry.id);
    LIST_EACH (link, &lane->scheduler.partitions) {
        struct claim *claim = claim_by_link(link);
        const struct topic_info *topic = topics_find(topics, claim->name.topic);
        if (topic != NULL) {
            claim_check_topic_id(claim, topic->id, asked_at_ms);
        }
    }
}

static void init_scheduling(struct lane *lane) {
    const struct config *config = lane->config;
    const struct lane_config *settings = lane->settings;
    struct scheduler_settings scheduling = {
        .ordering = config->ordering,
        .buffer = {settings->buffer_records, settings->buffer_bytes},
        .workers = settings->workers,
        .rate = settings->rate,
        .breaker = settings->breaker,
    };
    scheduler_init(&lane->scheduler, &scheduling);
    scheduler_tick(&lane->scheduler, clock_now_ms());

    struct router_settings routing = {
        .group = config->lanes[LANE_MAIN].group,
        .reads_retry_topic = lane->id == LANE_RETRY,
        .retries_in_place = lane->id == LANE_RETRY || config->retry.topic == NULL ||
                            config->ordering == ORDERING_PARTITION,
        .attempts = (int32_t)config->attempts,
        .backoff = {config->backoff.ms, config->backoff.count, (unsigned)clock_wall_ms()},
        .parked_keys = config->parked_keys,
        .commit_interval_ms = config->commit_interval_ms,
    };
    router_init(&lane->router, &routing, &lane->scheduler, &lane->metrics);
}

struct lane *lane_open(struct commons *commons, enum lane_id id, struct error *error) {
    const struct config *config = commons->config;
    const char *name = id == LANE_MAIN ? "main" : "retry";
    struct lane *lane = xmalloc(sizeof *lane);
    *lane = (struct lane){
        .id = id,
        .name = name,
        .commons = commons,
        .config = config,
        .settings = &config->lanes[id],
        .about = {.lane = name},
        .commits.metadata_size = CHECKPOINT_TEXT_SIZE,
    };
    group_init(&lane->group);
    init_scheduling(lane);

    if (unpark_open(lane, error) != 0) {
        goto free_lane;
    }
    lane->consumer = client_open(config, id == LANE_MAIN ? CLIENT_MAIN : CLIENT_RETRY, error);
    if (lane->consumer == NULL) {
        goto close_unparker;
    }
    rd_kafka_poll_set_consumer(lane->consumer);
    inbox_open(&lane->events, rd_kafka_queue_get_consumer(lane->consumer), &commons->doorbell);
    lane->pool = pool_start(commons->loop, config, id, on_call_ended, lane);
    return lane;

close_unparker:
    unpark_close(lane);
free_lane:
    free(lane);
    return NULL;
}

bool lane_is_closed(const struct lane *lane) {
    return rd_kafka_consumer_closed(lane->consumer) && pool_state(lane->pool) == POOL_STOPPED;
}

bool lane_is_idle(const struct lane *lane) {
    return !lane->group.lookup.errand.is_out && !lane->unparker.errand.is_out;
}

void lane_free(struct lane *lane) {
    pool_free(lane->pool);
    inbox_close(&lane->events);
    rd_kafka_destroy(lane->consumer);
    unpark_close(lane);
    scheduler_free(&lane->scheduler);
    free(lane->group.problem);
    free(lane->commits.problem);
    free(lane->headers.items);
    free(lane);
}
