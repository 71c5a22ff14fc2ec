#include "lane/parting.h"

#include "config/kafka_presets.h"
#include "lane/claim.h"
#include "lane/lane.h"

/* No event says that a member has left, or that a consumer has closed. */
#define LOOK_PERIOD_MS 5
/* The coordinator holds a place for a member from its first request, and answers that at once. */
#define FIRST_ANSWER_MS 1000

static void begin(struct lane *lane, enum rebalance_cause cause) {
    struct group *group = &lane->group;
    group->cause = cause;
    if (group->parting != PARTING_NOT) {
        return;
    }
    group->parting = PARTING_BEGUN;
    if (group->membership != MEMBERSHIP_JOINING) {
        group->joining_since_ms = lane_now_ms(lane) - FIRST_ANSWER_MS;
    }
    group->membership = MEMBERSHIP_NONE;
    group->owes_unsubscribe = false;
    group->confirmation.wanted = false;
    json_decref(group->topic_ids);
    group->topic_ids = NULL;
    LIST_EACH (link, &lane->scheduler.partitions) {
        claim_update(claim_by_link(link));
    }
    lane_wake_at(lane, lane_now_ms(lane));
}

void group_close(struct lane *lane) {
    lane->group.closing = true;
    begin(lane, CAUSE_STOPPED);
}

void parting_note_topic_id(struct lane *lane, const char *topic, const char *id) {
    struct group *group = &lane->group;
    if (group->parting != PARTING_NOT || id[0] == '\0') {
        return;
    }
    const char *known = json_string_value(json_object_get(group->topic_ids, topic));
    if (known == NULL) {
        group->topic_ids = group->topic_ids != NULL ? group->topic_ids : json_object();
        json_object_set_new(group->topic_ids, topic, json_string(id));
    } else if (topic_ids_differ(known, id)) {
        log_info(&lane->about, "topic %s is a new one; joining afresh with a new consumer", topic);
        begin(lane, CAUSE_OTHERS);
    }
}

static bool has_member_id(rd_kafka_t *consumer) {
    char *id = rd_kafka_memberid(consumer);
    bool has_one = id != NULL && id[0] != '\0';
    rd_kafka_mem_free(consumer, id);
    return has_one;
}

/* Under the classic protocol, closing sends no LeaveGroup for a cooperative member that holds
 * nothing or is in a rebalance, and the group would wait out its session. Unsubscribing does. */
static bool must_leave_first(const struct lane *lane) {
    bool comes_back = lane->group.closing && kafka_given(lane->config, "group.instance.id") != NULL;
    return !comes_back && !kafka_uses_consumer_protocol(lane->config) &&
           rd_kafka_fatal_error(lane->consumer, NULL, 0) == RD_KAFKA_RESP_ERR_NO_ERROR;
}

static bool has_left(struct lane *lane) {
    struct group *group = &lane->group;
    bool is_member = has_member_id(lane->consumer);
    if (group->parting == PARTING_BEGUN &&
        (is_member || lane_now_ms(lane) >= group->joining_since_ms + FIRST_ANSWER_MS)) {
        group->parting = PARTING_LEAVING;
        rd_kafka_unsubscribe(lane->consumer);
    }
    return group->parting == PARTING_LEAVING && !is_member;
}

static void destroy_old_consumer(void *context) {
    rd_kafka_destroy(((struct lane *)context)->group.lookup.old_consumer);
}

static void on_old_consumer_destroyed(void *context) {
    (void)context;
}

/* The instance then has the lane join, as it does at the start. */
static void replace_consumer(struct lane *lane) {
    struct group *group = &lane->group;
    struct error error;
    group->lookup.old_consumer = lane->consumer;
    if (lane_open_consumer(lane, &error) != 0) {
        commons_fail(lane->commons, &lane->about, error.text);
        return;
    }
    group->parting = PARTING_NOT;
    group->assignment_follows = false;
    group->rebalancing = false;
    background_start(&group->lookup.background, lane->commons->loop, destroy_old_consumer,
                     on_old_consumer_destroyed, lane);
}

static bool is_unused(const struct lane *lane) {
    return rd_kafka_consumer_closed(lane->consumer) && list_is_empty(&lane->group.events) &&
           list_is_empty(&lane->scheduler.partitions) && lane_is_idle(lane) &&
           !commit_is_under_way(lane);
}

void parting_turn(struct lane *lane) {
    struct group *group = &lane->group;
    if (group->parting == PARTING_NOT) {
        return;
    }
    lane_wake_at(lane, lane_now_ms(lane) + LOOK_PERIOD_MS);
    if (group->parting != PARTING_CLOSING && (!must_leave_first(lane) || has_left(lane))) {
        group->parting = PARTING_CLOSING;
        /* It fails only after a fatal error, which has been reported. */
        rd_kafka_error_destroy(rd_kafka_consumer_close_queue(lane->consumer, lane->events.queue));
    } else if (group->parting == PARTING_CLOSING && !group->closing && !lane->commons->failed &&
               is_unused(lane)) {
        replace_consumer(lane);
    }
}
