#include "lane/lane.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "core/trace.h"
#include "kafka/client.h"
#include "lane/claim.h"
#include "lane/continuity.h"
#include "lane/forward.h"

/* The consumer is polled this often even when nothing happens or nothing can be taken, so that
 * max.poll.interval.ms never expires. */
#define POLL_PERIOD_MS 250
/* After calls have had the whole drain, the final commit still gets this. */
#define FINAL_COMMIT_MS 1000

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

static void drain_turn(struct lane *lane) {
    if (lane->drain.phase == WINDDOWN_IDLE || lane->drain.phase == WINDDOWN_DONE) {
        return;
    }
    winddown_turn(lane, &lane->drain);
    if (lane->drain.phase == WINDDOWN_DONE) {
        winddown_report(lane, &lane->drain);
    }
}

static void close_turn(struct lane *lane) {
    if (lane->group.closing && list_is_empty(&lane->group.events) &&
        list_is_empty(&lane->scheduler.partitions)) {
        shifts_stop(lane);
    }
}

void lane_set_time(struct lane *lane, int64_t now_ms) {
    scheduler_tick(&lane->scheduler, now_ms);
    lane->wall_ms = clock_wall_ms();
    calls_follow_breaker(lane, "none");
}

int64_t lane_turn(struct lane *lane) {
    lane->wake_at_ms = NEVER;
    poll_consumer(lane);
    group_turn(lane);
    unpark_turn(lane);

    calls_dispatch(lane); /* first, so that the workers run while this thread reads */
    reading_turn(lane);
    calls_dispatch(lane);
    forward_turn(lane);
    prefetch_turn(lane);
    shifts_turn(lane);
    nudge_turn(lane);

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

static void update_claims(struct lane *lane) {
    LIST_EACH (link, &lane->scheduler.partitions) {
        struct claim *claim = claim_by_link(link);
        claim->paused = lane_has_paused(lane, &claim->name);
        claim_update(claim);
    }
}

void lane_resume(struct lane *lane) {
    lane->drain.phase = WINDDOWN_IDLE;
    lane->drain_failed = false;
    update_claims(lane);
}

bool lane_has_paused(const struct lane *lane, const struct topic_partition *name) {
    return rd_kafka_topic_partition_list_find(lane->paused_partitions, name->topic,
                                              name->partition) != NULL;
}

bool lane_set_paused(struct lane *lane, const struct topic_partition *name, bool paused) {
    rd_kafka_topic_partition_list_t *list = lane->paused_partitions;
    struct log_about about = lane->about;
    if (name == NULL) {
        lane->paused = paused;
        while (!paused && list->cnt > 0) {
            rd_kafka_topic_partition_list_del_by_idx(list, list->cnt - 1);
        }
    } else if (rd_kafka_topic_partition_list_del(list, name->topic, name->partition) ||
               claim_find(lane, name->topic, name->partition) != NULL) {
        about = (struct log_about){lane->name, name->topic, name->partition, -1, ""};
        if (paused) {
            rd_kafka_topic_partition_list_add(list, name->topic, name->partition);
        }
    } else {
        return false;
    }
    log_info(&about, "%s by an operator", paused ? "paused" : "resumed");
    update_claims(lane);
    return true;
}

void lane_note_topics(struct lane *lane, const struct topics *topics, int64_t asked_at_ms) {
    lane->router.partition_counts[TO_RETRY] = topics->retry.partitions;
    lane->router.partition_counts[TO_DLQ] = topics->dlq.partitions;
    unpark_check_topic_id(lane, topics->retry.id);
    LIST_EACH (link, &lane->scheduler.partitions) {
        struct claim *claim = claim_by_link(link);
        const struct topic_info *topic = topics_find(topics, claim->name.topic);
        if (topic != NULL) {
            continuity_check_topic_id(claim, topic->id, asked_at_ms);
        }
    }
}

static struct scheduler_settings scheduling_of(const struct lane *lane) {
    const struct lane_config *settings = lane->settings;
    return (struct scheduler_settings){
        .ordering = lane->config->ordering,
        .buffer = {settings->buffer_records, settings->buffer_bytes},
        .workers = settings->workers,
        .rate = settings->rate,
        .breaker = settings->breaker,
    };
}

static struct router_settings routing_of(const struct lane *lane) {
    const struct config *config = lane->config;
    return (struct router_settings){
        .group = config->lanes[LANE_MAIN].group,
        .reads_retry_topic = lane->id == LANE_RETRY,
        .retries_in_place = lane->id == LANE_RETRY || config->retry.topic == NULL ||
                            config->ordering == ORDERING_PARTITION,
        .never_twice = config->commit_mode == COMMIT_AT_MOST_ONCE,
        .transactional = config->commit_mode == COMMIT_TRANSACTION,
        .attempts = (int32_t)config->attempts,
        .backoff = {config->backoff.ms, config->backoff.count, (unsigned)clock_wall_ms()},
        .parked_keys = config->parked_keys,
        .commit_interval_ms = config->commit_interval_ms,
    };
}

static void init_scheduling(struct lane *lane) {
    struct scheduler_settings scheduling = scheduling_of(lane);
    scheduler_init(&lane->scheduler, &scheduling);
    scheduler_tick(&lane->scheduler, clock_now_ms());
    struct router_settings routing = routing_of(lane);
    router_init(&lane->router, &routing, &lane->scheduler, &lane->metrics);
}

void lane_adopt_config(struct lane *lane) {
    lane->config = lane->commons->config;
    lane->settings = &lane->config->lanes[lane->id];
    struct scheduler_settings scheduling = scheduling_of(lane);
    scheduler_retune(&lane->scheduler, &scheduling);
    lane->router.settings = routing_of(lane);
}

int lane_open_consumer(struct lane *lane, struct error *error) {
    rd_kafka_t *consumer =
        client_open_watched(lane->config, lane->id == LANE_MAIN ? CLIENT_MAIN : CLIENT_RETRY,
                            &lane->prefetch.traffic, error);
    if (consumer == NULL) {
        return -1;
    }
    if (lane->consumer != NULL) {
        inbox_close(&lane->events);
    }
    lane->group.lookup.offsets.consumer = lane->consumer = consumer;
    rd_kafka_poll_set_consumer(consumer);
    inbox_open(&lane->events, rd_kafka_queue_get_consumer(consumer), &lane->commons->doorbell);
    return 0;
}

struct lane *lane_open(struct commons *commons, enum lane_id id, struct error *error) {
    const struct config *config = commons->config;
    const char *name = id == LANE_MAIN ? "main" : "retry";
    struct lane *lane = xmalloc(sizeof *lane);
    *lane = (struct lane){
        .id = id,
        .name = name,
        .group_name = config->lanes[id].group,
        .commons = commons,
        .config = config,
        .settings = &config->lanes[id],
        .about = {.lane = name},
    };
    list_init(&lane->reading.line);
    group_init(&lane->group);
    init_scheduling(lane);

    if (unpark_open(lane, error) != 0) {
        goto free_lane;
    }
    if (lane_open_consumer(lane, error) != 0) {
        goto close_unparker;
    }
    lane->group.lookup.offsets = offset_source_open(config, id, lane->consumer);
    lane->paused_partitions = rd_kafka_topic_partition_list_new(0);
    prefetch_init(lane);
    shifts_open(lane);
    calls_open(lane);
    commit_open(lane);
    return lane;

close_unparker:
    unpark_close(lane);
free_lane:
    free(lane);
    return NULL;
}

bool lane_is_closed(const struct lane *lane) {
    return rd_kafka_consumer_closed(lane->consumer) && shifts_are_stopped(lane) &&
           calls_are_settled(lane);
}

bool lane_is_idle(const struct lane *lane) {
    return !lane->group.lookup.background.is_busy && !lane->unparker.background.is_busy &&
           !lane->commits.background.is_busy && !lane->nudge.background.is_busy &&
           single_file_is_idle(lane);
}

void lane_free(struct lane *lane) {
    commit_close(lane);
    single_file_close(lane);
    reading_close(lane);
    calls_close(lane);
    shifts_free(lane);
    rd_kafka_topic_partition_list_destroy(lane->paused_partitions);
    offset_source_close(&lane->group.lookup.offsets);
    inbox_close(&lane->events);
    rd_kafka_destroy(lane->consumer);
    unpark_close(lane);
    scheduler_free(&lane->scheduler);
    free(lane->group.problem);
    free(lane->headers.items);
    free(lane);
}
