#include "lane/group.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "config/kafka_presets.h"
#include "kafka/client.h"
#include "lane/claim.h"
#include "lane/continuity.h"
#include "lane/lane.h"

#define LOOKUP_TIMEOUT_MS 5000
#define LOOKUP_AGAIN_MS 500
#define REVOKE_COMMIT_MS 5000
#define REFUSAL_MS 1000
#define SLOW_JOIN_MS 5000

const struct cause_words rebalance_causes[CAUSE_COUNT] = {
    [CAUSE_OTHERS] = {"others", "a member joined or left, or the topics changed"},
    [CAUSE_JOINED] = {"joined", "this member joined"},
    [CAUSE_LEFT] = {"left", "this member is leaving for good"},
    [CAUSE_STOPPED] = {"stopped", "this member is stopping"},
    [CAUSE_EVICTED] = {"evicted", "the group went on without this member, which was stalled or "
                                  "cut off for longer than its session"},
};

struct rebalance_event {
    struct list link;
    rd_kafka_topic_partition_list_t *partitions; /* sorted */
    bool assigns, lost, begun;
    int64_t at_ms;
};

void group_init(struct group *group) {
    *group = (struct group){0};
    list_init(&group->events);
}

static void start_joining(struct lane *lane) {
    if (lane->group.membership != MEMBERSHIP_JOINING) {
        lane->group.membership = MEMBERSHIP_JOINING;
        lane->group.joining_since_ms = lane_now_ms(lane);
    }
}

void group_join(struct lane *lane, bool share_is_stale) {
    const struct config *config = lane->config;
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    if (lane->id == LANE_RETRY) {
        rd_kafka_topic_partition_list_add(topics, config->retry.topic, RD_KAFKA_PARTITION_UA);
    } else {
        for (size_t i = 0; i < config->topics.count; i++) {
            rd_kafka_topic_partition_list_add(topics, config->topics.items[i],
                                              RD_KAFKA_PARTITION_UA);
        }
    }
    rd_kafka_resp_err_t code = rd_kafka_subscribe(lane->consumer, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        struct error error;
        error_set(&error, "cannot subscribe (%s); check [main] topics", rd_kafka_err2str(code));
        commons_fail(lane->commons, &lane->about, error.text);
    }
    log_info(&lane->about, "joining group %s", lane->settings->group);
    start_joining(lane);
    lane->group.cause = CAUSE_JOINED;
    lane->group.share_is_stale = share_is_stale;
}

bool group_may_refuse(const struct lane *lane) {
    return lane->group.membership == MEMBERSHIP_JOINING &&
           lane_now_ms(lane) < lane->group.joining_since_ms + REFUSAL_MS;
}

/* Under the consumer protocol the library only ever tells the broker that a static member will be
 * back, and its partitions would wait for it. So it stays, with a pattern that matches nothing. */
static void unsubscribe(struct lane *lane) {
    if (kafka_uses_consumer_protocol(lane->config) &&
        kafka_given(lane->config, "group.instance.id") != NULL) {
        rd_kafka_topic_partition_list_t *nothing = rd_kafka_topic_partition_list_new(1);
        rd_kafka_topic_partition_list_add(nothing, "^$", RD_KAFKA_PARTITION_UA);
        rd_kafka_subscribe(lane->consumer, nothing);
        rd_kafka_topic_partition_list_destroy(nothing);
    } else {
        rd_kafka_unsubscribe(lane->consumer);
    }
}

/* Under the consumer protocol, a member that leaves between a revoke and the assignment that
 * follows it is left in a state from which the library cannot join again. */
static void unsubscribe_if_owed(struct lane *lane) {
    struct group *group = &lane->group;
    bool must_wait = group->assignment_follows || !list_is_empty(&group->events);
    if (group->owes_unsubscribe && group->parting == PARTING_NOT &&
        !(must_wait && kafka_uses_consumer_protocol(lane->config))) {
        group->owes_unsubscribe = false;
        unsubscribe(lane);
    }
}

void group_leave(struct lane *lane) {
    if (lane->group.membership != MEMBERSHIP_NONE) {
        lane->group.membership = MEMBERSHIP_NONE;
        lane->group.cause = CAUSE_LEFT;
        lane->group.confirmation.wanted = false;
        lane->group.owes_unsubscribe = true;
        unsubscribe_if_owed(lane);
    }
}

bool group_has_left(const struct lane *lane) {
    return lane->group.membership == MEMBERSHIP_NONE && !lane->group.owes_unsubscribe &&
           lane->group.parting == PARTING_NOT && list_is_empty(&lane->group.events) &&
           list_is_empty(&lane->scheduler.partitions);
}

void group_note_event(struct lane *lane, rd_kafka_event_t *source) {
    struct rebalance_event *event = xmalloc(sizeof *event);
    *event = (struct rebalance_event){
        .partitions =
            rd_kafka_topic_partition_list_copy(rd_kafka_event_topic_partition_list(source)),
        .assigns = rd_kafka_event_error(source) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS,
        .lost = rd_kafka_assignment_lost(lane->consumer) != 0,
        .at_ms = lane_now_ms(lane),
    };
    rd_kafka_topic_partition_list_sort(event->partitions, NULL, NULL);
    list_append(&lane->group.events, &event->link);
    LIST_EACH (link, &lane->scheduler.partitions) {
        claim_by_link(link)->echo.possible = true;
    }
}

static struct rebalance_event *current_event(const struct group *group) {
    return list_is_empty(&group->events)
               ? NULL
               : CONTAINER_OF(group->events.next, struct rebalance_event, link);
}

static struct claim *claim_at(const struct lane *lane, const rd_kafka_topic_partition_list_t *list,
                              int index) {
    return claim_find(lane, list->elems[index].topic, list->elems[index].partition);
}

/* Such as "orders[0-3,7] refunds[1]", for the caller to free. */
static char *describe(const rd_kafka_topic_partition_list_t *list) {
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    for (int i = 0; i < list->cnt; i++) {
        const rd_kafka_topic_partition_t *at = &list->elems[i];
        bool opens = i == 0 || strcmp(at[-1].topic, at->topic) != 0;
        bool closes = i + 1 == list->cnt || strcmp(at[1].topic, at->topic) != 0;
        if (opens) {
            fprintf(stream, "%s%s[%d", i > 0 ? " " : "", at->topic, at->partition);
        } else if (at[-1].partition + 1 != at->partition) {
            fprintf(stream, ",%d", at->partition);
        } else if (closes || at[1].partition != at->partition + 1) {
            fprintf(stream, "-%d", at->partition);
        }
        fputs(closes ? "]" : "", stream);
    }
    fputs(list->cnt == 0 ? "nothing" : "", stream);
    fclose(stream);
    return text;
}

static void log_rebalance(struct lane *lane, const struct rebalance_event *event) {
    struct group *group = &lane->group;
    struct past_rebalance *past = &group->past[group->past_count++ % REBALANCES_REMEMBERED];
    *past = (struct past_rebalance){
        .verb = event->assigns ? "assigned"
                : event->lost  ? "lost"
                               : "revoked",
        .cause = group->cause,
        .ended_at_ms = lane_now_ms(lane),
        .took_ms = lane_now_ms(lane) - (event->assigns ? group->began_at_ms : event->at_ms),
    };
    histogram_add(&lane->metrics.rebalance_duration_seconds, past->took_ms * 1000);
    char *partitions = describe(event->partitions);
    snprintf(past->partitions, sizeof past->partitions, "%s", partitions);
    log_write(event->lost ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, &lane->about,
              "rebalance: %s %s in %" PRId64 " ms; cause: %s", past->verb, partitions,
              past->took_ms, rebalance_causes[past->cause].text);
    free(partitions);
}

/* The library names no protocol once the consumer has closed, which it can do with an event still
 * unanswered. */
static bool is_cooperative(rd_kafka_t *consumer) {
    const char *protocol = rd_kafka_rebalance_protocol(consumer);
    return protocol != NULL && strcmp(protocol, "COOPERATIVE") == 0;
}

/* Gives the library the answer that it has been waiting for. */
static void answer(struct lane *lane, const struct rebalance_event *event,
                   const rd_kafka_topic_partition_list_t *partitions) {
    rd_kafka_t *consumer = lane->consumer;
    rd_kafka_resp_err_t code;
    if (is_cooperative(consumer)) {
        rd_kafka_error_t *error = event->assigns
                                      ? rd_kafka_incremental_assign(consumer, partitions)
                                      : rd_kafka_incremental_unassign(consumer, partitions);
        code = rd_kafka_error_code(error);
        rd_kafka_error_destroy(error);
    } else {
        code = rd_kafka_assign(consumer, event->assigns ? partitions : NULL);
    }
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR && lane->group.parting == PARTING_NOT) {
        struct error error;
        error_set(&error, "the client refused a change of assignment: %s", rd_kafka_err2str(code));
        commons_fail(lane->commons, &lane->about, error.text);
    }
    lane->nudge.wanted = true; /* the library pauses the partitions that stay until this answer */
    log_rebalance(lane, event);
}

static void forget_event(struct lane *lane, struct rebalance_event *event) {
    list_remove(&event->link);
    rd_kafka_topic_partition_list_destroy(event->partitions);
    free(event);
    lane_wake_at(lane, lane_now_ms(lane));
}

/* Fires the assigned hook for the claims that are about to start, or the revoked hook. */
static void announce(struct lane *lane, const struct rebalance_event *event) {
    struct topic_partition *names = xcalloc((size_t)event->partitions->cnt, sizeof *names);
    size_t count = 0;
    for (int i = 0; i < event->partitions->cnt; i++) {
        struct claim *claim = claim_at(lane, event->partitions, i);
        if (claim != NULL && claim->stage >= CLAIM_UNSCANNED) {
            claim->announced = event->assigns;
            names[count++] = claim->name;
        }
    }
    if (count > 0 && event->assigns) {
        shifts_assign(lane, names, count);
    } else if (count > 0) {
        shifts_revoke(lane, names, count, event->lost);
    }
    free(names);
}

void group_start_claims(struct lane *lane, rd_kafka_topic_partition_list_t *partitions) {
    if (partitions->cnt == 0) {
        return;
    }
    for (int i = 0; i < partitions->cnt; i++) {
        claim_at(lane, partitions, i)->stage = CLAIM_UNSCANNED;
    }
    unpark_scan_soon(lane);
    announce(lane, &(struct rebalance_event){.partitions = partitions, .assigns = true});
    lane_wake_at(lane, lane_now_ms(lane));
}

static bool is_own_output(const struct lane *lane, const char *topic) {
    const struct config *config = lane->config;
    return lane->id == LANE_MAIN &&
           (strcmp(topic, config->dlq.topic) == 0 ||
            (config->retry.topic != NULL && strcmp(topic, config->retry.topic) == 0));
}

static void finish_assignment(struct lane *lane, struct rebalance_event *event,
                              const rd_kafka_topic_partition_list_t *starts) {
    struct group *group = &lane->group;
    answer(lane, event, starts);
    if (group->membership != MEMBERSHIP_NONE) {
        group->membership = MEMBERSHIP_MEMBER;
        group->cause = CAUSE_OTHERS;
    }
    group->rebalancing = false;
    group->assignment_follows = false;
    group->join_is_slow = false;
    task_set_text(&group->problem, NULL);
    forget_event(lane, event);
}

static void look_up_starts(void *context) {
    struct lane *lane = context;
    struct start_lookup *lookup = &lane->group.lookup;
    rd_kafka_topic_partition_list_t *positions = lookup->positions;

    lookup->failed = offset_source_take(&lookup->offsets, positions, &lookup->error) != 0;
    lookup->cluster = client_cluster(lane->consumer, lookup->failed ? 0 : LOOKUP_TIMEOUT_MS);
    for (int i = 0; i < positions->cnt && !lookup->failed; i++) {
        const char *topic = positions->elems[i].topic;
        if (i > 0 && strcmp(topic, positions->elems[i - 1].topic) == 0) {
            memcpy(lookup->topic_ids[i], lookup->topic_ids[i - 1], TOPIC_ID_SIZE);
        } else {
            lookup->failed = topics_read_id(lane->consumer, topic, lookup->topic_ids[i],
                                            LOOKUP_TIMEOUT_MS, &lookup->error) != 0;
        }
    }
}

static void take_starts(struct lane *lane, const struct start_lookup *lookup) {
    bool in_doubt = kafka_uses_consumer_protocol(lane->config);
    for (int i = 0; i < lookup->positions->cnt; i++) {
        struct claim *claim = claim_at(lane, lookup->positions, i);
        if (in_doubt) {
            confirm_soon(claim, &lookup->positions->elems[i]);
        }
        continuity_fix_start(claim, &lookup->positions->elems[i], lookup->cluster,
                             lookup->topic_ids[i]);
    }
    finish_assignment(lane, current_event(&lane->group), lookup->positions);
    if (!in_doubt && lane->group.parting == PARTING_NOT) {
        group_start_claims(lane, lookup->positions);
    }
}

static void on_starts_known(void *context) {
    struct lane *lane = context;
    struct group *group = &lane->group;
    struct start_lookup *lookup = &group->lookup;
    if (group->parting != PARTING_NOT) {
        /* The event has been answered without them. */
    } else if (lookup->failed && lookup->offsets.in_doubt) {
        commons_fail(lane->commons, &lane->about, lookup->error.text);
        lookup->next_at_ms = NEVER;
    } else if (lookup->failed) {
        error_wrap(&lookup->error, "cannot read where the assigned partitions start");
        log_warn(&lane->about, "%s; trying again", lookup->error.text);
        task_set_text(&group->problem, lookup->error.text);
        lookup->next_at_ms = lane_now_ms(lane) + LOOKUP_AGAIN_MS;
    } else {
        take_starts(lane, lookup);
    }
    rd_kafka_topic_partition_list_destroy(lookup->positions);
    free(lookup->topic_ids);
}

static void begin_assignment(struct lane *lane, const struct rebalance_event *event) {
    for (int i = 0; i < event->partitions->cnt; i++) {
        const rd_kafka_topic_partition_t *partition = &event->partitions->elems[i];
        if (is_own_output(lane, partition->topic)) {
            commons_fail(lane->commons, &lane->about,
                         "a pattern in [main] topics matches weir's own retry or dead-letter "
                         "topic; narrow the pattern");
        }
        if (claim_at(lane, event->partitions, i) == NULL) {
            claim_open(lane, partition->topic, partition->partition);
        }
    }
}

static void assignment_turn(struct lane *lane, struct rebalance_event *event) {
    struct start_lookup *lookup = &lane->group.lookup;
    if (lane->group.share_is_stale && lane->group.parting == PARTING_NOT) {
        lane->group.share_is_stale = false;
        finish_assignment(lane, event, event->partitions);
        log_info(&lane->about, "the topics changed while this member was away; joining afresh");
        group_leave(lane);
        lane->group.cause = CAUSE_OTHERS;
    } else if (event->partitions->cnt == 0 || lane->group.parting != PARTING_NOT ||
               (lane->group.membership == MEMBERSHIP_NONE && !lookup->background.is_busy)) {
        finish_assignment(lane, event, event->partitions);
    } else if (!lookup->background.is_busy && lane_reached(lane, lookup->next_at_ms)) {
        lookup->positions = rd_kafka_topic_partition_list_copy(event->partitions);
        lookup->topic_ids = xcalloc((size_t)event->partitions->cnt, TOPIC_ID_SIZE);
        background_start(&lookup->background, lane->commons->loop, look_up_starts, on_starts_known,
                         lane);
    }
}

static void begin_revoke(struct lane *lane, const struct rebalance_event *event) {
    struct group *group = &lane->group;
    for (int i = 0; i < event->partitions->cnt; i++) {
        struct claim *claim = claim_at(lane, event->partitions, i);
        if (claim != NULL) {
            claim->revoking = true;
            claim->lost = event->lost;
        }
    }
    group->assignment_follows =
        !event->lost && (group->membership != MEMBERSHIP_NONE || group->owes_unsubscribe);
    if (group->membership == MEMBERSHIP_MEMBER &&
        (event->lost || !is_cooperative(lane->consumer))) {
        start_joining(lane);
    }

    int64_t cancel_at_ms = lane_now_ms(lane) + (event->lost ? 0 : lane->config->revoke_drain_ms);
    int64_t stop_by_ms = cancel_at_ms + lane->settings->grace_ms;
    group->revoke = (struct winddown){
        .reason = event->lost ? CANCEL_LOST : CANCEL_REVOKED,
        .cancel_at_ms = cancel_at_ms,
        .stop_by_ms = stop_by_ms,
        .commit_by_ms = stop_by_ms + REVOKE_COMMIT_MS,
    };
    group->revoke_announced = false;
    winddown_begin(lane, &group->revoke);
}

static void revoke_turn(struct lane *lane, struct rebalance_event *event) {
    struct group *group = &lane->group;
    winddown_turn(lane, &group->revoke);
    if (group->revoke.phase >= WINDDOWN_COMMITTING && !group->revoke_announced) {
        group->revoke_announced = true;
        announce(lane, event);
    }
    if (group->revoke.phase != WINDDOWN_DONE || shifts_hooks_pending(lane)) {
        return;
    }

    winddown_report(lane, &group->revoke);
    answer(lane, event, event->partitions);
    LIST_EACH (link, &lane->scheduler.partitions) {
        if (claim_by_link(link)->revoking) {
            claim_close(claim_by_link(link));
        }
    }
    forget_event(lane, event);
}

static void begin_event(struct lane *lane, struct rebalance_event *event) {
    struct group *group = &lane->group;
    event->begun = true;
    lane->commons->cluster_in_doubt = true; /* the topics may be the cause */
    if (!event->assigns && event->lost && group->parting == PARTING_NOT) {
        lane->metrics.assignments_lost_total++;
        group->cause = CAUSE_EVICTED;
    }
    if (!event->assigns || !group->rebalancing) {
        lane->metrics.rebalances_total++;
        group->count_by_cause[group->cause]++;
        group->rebalancing = true;
        group->began_at_ms =
            group->membership == MEMBERSHIP_JOINING ? group->joining_since_ms : event->at_ms;
    }
    if (event->assigns) {
        begin_assignment(lane, event);
    } else {
        begin_revoke(lane, event);
    }
}

static void open_announced_claims(struct lane *lane) {
    lane->group.announcing = false;
    LIST_EACH (link, &lane->scheduler.partitions) {
        struct claim *claim = claim_by_link(link);
        if (claim->stage == CLAIM_ANNOUNCING) {
            claim->stage = CLAIM_RUNNING;
            claim_update(claim);
        }
    }
}

void group_turn(struct lane *lane) {
    struct group *group = &lane->group;
    struct rebalance_event *event = current_event(group);
    if (event != NULL) {
        if (!event->begun) {
            begin_event(lane, event);
        }
        (event->assigns ? assignment_turn : revoke_turn)(lane, event);
    }
    unsubscribe_if_owed(lane);
    confirm_turn(lane);
    parting_turn(lane);
    if (group->announcing && !shifts_hooks_pending(lane)) {
        open_announced_claims(lane);
    }
    if (group->membership == MEMBERSHIP_JOINING && !group->join_is_slow &&
        lane_reached(lane, group->joining_since_ms + SLOW_JOIN_MS)) {
        group->join_is_slow = true;
        log_warn(&lane->about, "still waiting to join group %s: " SLOW_JOIN_CAUSE,
                 lane->settings->group);
    }
}
