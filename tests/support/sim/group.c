/* A group's coordinator, and the consumer that hears from it. The coordinator picks each
 * partition's next owner at random, and hands it over once the last has let go.
 *
 * Under KIP-848 it also takes back an assignment that the member has not accepted yet. The consumer
 * then holds a partition that is not its own until a heartbeat revokes it, or until it comes back
 * unannounced. */
#include "tests/support/sim/model.h"

#define LONGEST_STALL_MS 1500

static struct sim_member *member_of(struct consumer *port) {
    return CONTAINER_OF(port, struct sim_member, consumer.port);
}

static bool has(unsigned partitions, int32_t partition) {
    return (partitions >> partition & 1) != 0;
}

static unsigned set_of(const struct positions *positions) {
    unsigned partitions = 0;
    for (size_t i = 0; i < positions->count; i++) {
        partitions |= 1U << positions->items[i].name.partition;
    }
    return partitions;
}

static void heartbeat(void *subject);

static void heartbeat_soon(struct sim_member *member) {
    if (!member->consumer.heartbeat_is_due) {
        member->consumer.heartbeat_is_due = true;
        int64_t stall_ms = member->consumer.stalled_until_ms - sim_now_ms(member->sim);
        sim_after(member->sim, MAX(stall_ms, 0) + sim_below(member->sim, 20), heartbeat, member);
    }
}

static void reconcile(struct sim *sim, struct sim_topic *topic) {
    for (int32_t i = 0; i < topic->partition_count; i++) {
        struct sim_log *log = &topic->logs[i];
        const struct sim_consumer *owner = log->owner != NULL ? &log->owner->consumer : NULL;
        if (sim->protocol == SIM_KIP_848 && !sim->hides_members && owner != NULL &&
            log->owner != log->next_owner && owner->has_event && owner->event == REBALANCE_ASSIGN &&
            has(owner->event_partitions, i)) {
            log_debug(NULL, "%s[%d] is taken back from %d", topic->name, i, log->owner->number);
            sim->counts[SIM_VOID_ASSIGNMENTS]++;
            log->owner = NULL;
        }
        if (log->owner == NULL && log->next_owner != NULL &&
            has(log->next_owner->consumer.held, i)) {
            log->owner = log->next_owner;
        }
    }
    SIM_EACH_MEMBER(member, sim) {
        if (member->topic == topic) {
            heartbeat_soon(member);
        }
    }
}

void sim_reshuffle(struct sim *sim, enum lane_id lane) {
    struct sim_topic *topic = &sim->topics[lane];
    struct sim_member *members[SIM_MEMBERS] = {NULL};
    int count = 0;
    SIM_EACH_MEMBER(member, sim) {
        if (member->topic == topic && member->consumer.is_in_group) {
            members[count++] = member;
        }
    }
    for (int32_t i = 0; i < topic->partition_count; i++) {
        struct sim_log *log = &topic->logs[i];
        if (log->next_owner == NULL || !log->next_owner->consumer.is_in_group ||
            sim_one_in(sim, 2)) {
            log->next_owner = members[sim_below(sim, count)];
        }
    }
    topic->generation++;
    reconcile(sim, topic);
}

static void remove_from_group(struct sim_member *member) {
    member->consumer.is_in_group = false;
    member->consumer.epoch++;
    for (int32_t i = 0; i < SIM_PARTITIONS; i++) {
        if (member->topic->logs[i].owner == member) {
            member->topic->logs[i].owner = NULL;
        }
    }
    sim_reshuffle(member->sim, member->settings.id);
}

void sim_evict(struct sim_member *member) {
    struct sim *sim = member->sim;
    if (member->consumer.is_in_group) {
        log_debug(NULL, "%d is evicted", member->number);
        member->consumer.is_evicted = true;
        member->consumer.stalled_until_ms = sim_now_ms(sim) + sim_below(sim, LONGEST_STALL_MS);
        sim_excuse_losses(member);
        remove_from_group(member);
    }
}

static void deliver(struct sim_member *member, enum rebalance_kind kind, unsigned partitions) {
    struct sim_consumer *consumer = &member->consumer;
    consumer->has_event = true;
    consumer->event = kind;
    consumer->event_partitions = partitions;
    struct positions list = {0};
    for (int32_t i = 0; i < SIM_PARTITIONS; i++) {
        if (has(partitions, i)) {
            positions_add(&list, (struct topic_partition){member->topic->name, i});
            if (member->readers[i] != NULL) {
                member->readers[i]->revoked_at_ms = sim_now_ms(member->sim);
            }
        }
    }
    sim_wake(member);
    log_debug(NULL, "rebalance event %d for the set %#x", kind, partitions);
    lane_on_rebalance(member->lane, kind, list);
}

static void reshuffle_group_of(void *subject) {
    struct sim_member *member = subject;
    sim_reshuffle(member->sim, member->settings.id);
}

static void assign(struct sim_member *member, unsigned partitions) {
    struct sim *sim = member->sim;
    struct sim_consumer *consumer = &member->consumer;
    for (int32_t i = 0; i < SIM_PARTITIONS; i++) {
        if (has(partitions, i)) {
            member->topic->logs[i].owner = member;
        }
    }
    consumer->held |= partitions;
    consumer->has_assignment = true;
    consumer->is_owed_assignment = false;
    consumer->generation = member->topic->generation;
    if (partitions != 0 && sim_fault(sim, SIM_SLOW_ASSIGNMENTS, 6)) {
        int stall_ms = sim_below(sim, LONGEST_STALL_MS);
        consumer->stalled_until_ms = sim_now_ms(sim) + stall_ms;
        sim_after(sim, sim_below(sim, 30), reshuffle_group_of, member);
        sim_after(sim, sim_below(sim, stall_ms), reshuffle_group_of, member);
    }
    deliver(member, REBALANCE_ASSIGN, partitions);
}

static void follow_coordinator(struct sim_member *member) {
    const struct sim_consumer *consumer = &member->consumer;
    unsigned owned = 0;
    unsigned wanted = 0;
    unsigned unowned = 0;
    for (int32_t i = 0; i < member->topic->partition_count; i++) {
        const struct sim_log *log = &member->topic->logs[i];
        owned |= (unsigned)(log->owner == member) << i;
        wanted |= (unsigned)(log->next_owner == member) << i;
        unowned |= (unsigned)(log->owner == NULL) << i;
    }
    unsigned unwanted = consumer->held & ~(owned & wanted);
    if (member->sim->protocol != SIM_EAGER) {
        if (unwanted != 0) {
            deliver(member, REBALANCE_REVOKE, unwanted);
        } else if ((wanted & unowned) != 0 || consumer->is_owed_assignment) {
            assign(member, wanted & unowned);
        }
    } else if (!consumer->has_assignment) {
        if ((wanted & ~unowned) == 0) {
            assign(member, wanted);
        }
    } else if (consumer->generation != member->topic->generation) {
        deliver(member, REBALANCE_EAGER_REVOKE, consumer->held);
    }
}

/* The consumer hears of one change at a time. */
static void heartbeat(void *subject) {
    struct sim_member *member = subject;
    struct sim_consumer *consumer = &member->consumer;
    bool is_eager = member->sim->protocol == SIM_EAGER;
    bool must_revoke = is_eager ? consumer->has_assignment : consumer->held != 0;
    consumer->heartbeat_is_due = false;
    if (member->state == SIM_DEAD || consumer->has_event) {
        return;
    }
    if (consumer->is_evicted && must_revoke) {
        deliver(member, REBALANCE_LOSS, consumer->held);
        return;
    }
    if (consumer->is_evicted) {
        consumer->is_evicted = false;
        sim_note_trouble(member, 0);
    }
    if (consumer->is_subscribed && consumer->is_in_group) {
        follow_coordinator(member);
    } else if (consumer->is_subscribed) {
        consumer->is_in_group = consumer->is_owed_assignment = true;
        reshuffle_group_of(member);
    } else if (must_revoke) {
        deliver(member, is_eager ? REBALANCE_EAGER_REVOKE : REBALANCE_REVOKE, consumer->held);
    } else {
        if (consumer->is_in_group) {
            remove_from_group(member);
        }
        sim_wake(member);
    }
}

static void join(struct consumer *port) {
    struct sim_member *member = member_of(port);
    SIM_EXPECT(!member->consumer.is_subscribed && !member->consumer.is_closing,
               "a consumer joined twice, or after it had closed");
    member->consumer.is_subscribed = member->consumer.is_owed_assignment = true;
    member->consumer.generation = 0;
    heartbeat_soon(member);
}

static void leave(struct consumer *port) {
    member_of(port)->consumer.is_subscribed = false;
    heartbeat_soon(member_of(port));
}

static void close_consumer(struct consumer *port, bool for_good) {
    (void)for_good;
    member_of(port)->consumer.is_closing = true;
    leave(port);
}

static bool has_left(struct consumer *port) {
    const struct sim_consumer *consumer = &member_of(port)->consumer;
    return !consumer->is_subscribed &&
           (!consumer->is_closing ||
            (!consumer->is_in_group && !consumer->is_evicted && !consumer->has_event));
}

static bool replace(struct consumer *port) {
    struct sim_member *member = member_of(port);
    SIM_EXPECT(member->consumer.is_closing && has_left(port) && member->offsets.lookup == NULL &&
                   !member->offsets.is_busy,
               "a consumer was replaced while it was in use");
    if (member->retries.is_busy) {
        return false;
    }
    member->sim->counts[SIM_REPLACED_CONSUMERS]++;
    member->consumer.is_closing = false;
    member->consumer.topic_id[0] = '\0';
    return true;
}

static bool can_read_topic(struct consumer *port, const char *topic, const char *id) {
    (void)topic;
    return !topic_ids_differ(member_of(port)->consumer.topic_id, id);
}

static void take_answer(struct sim_member *member, const struct positions *positions,
                        bool accepts) {
    struct sim_consumer *consumer = &member->consumer;
    SIM_EXPECT(consumer->has_event && accepts == (consumer->event == REBALANCE_ASSIGN) &&
                   set_of(positions) == consumer->event_partitions,
               "an answer did not match its rebalance event");
    consumer->has_event = false;
}

static void accept_partitions(struct consumer *port, const struct positions *starts) {
    struct sim_member *member = member_of(port);
    take_answer(member, starts, true);
    for (size_t i = 0; i < starts->count; i++) {
        struct partition_reader *reader = member->readers[starts->items[i].name.partition];
        SIM_EXPECT(reader != NULL, "a partition was accepted without a reader");
        sim_start_reader(reader, starts->items[i].checkpoint.offset);
    }
    heartbeat_soon(member);
}

static void release_partitions(struct consumer *port, const struct positions *partitions,
                               bool lost) {
    struct sim_member *member = member_of(port);
    struct sim_consumer *consumer = &member->consumer;
    take_answer(member, partitions, false);
    SIM_EXPECT(lost == (consumer->event == REBALANCE_LOSS), "a loss was taken for a revoke");
    for (size_t i = 0; i < partitions->count; i++) {
        struct partition_reader *reader = member->readers[partitions->items[i].name.partition];
        sim_check_release(reader);
        reader->is_accepted = false;
        if (reader->log->owner == member) {
            reader->log->owner = NULL;
        }
        member->sim->counts[SIM_REVOKES] += !lost;
    }
    consumer->held &= ~consumer->event_partitions;
    consumer->has_assignment = false;
    consumer->is_owed_assignment = true;
    consumer->epoch++;
    reconcile(member->sim, member->topic);
}

void sim_open_consumer(struct sim_member *member) {
    member->consumer.port = (struct consumer){
        .default_start = OFFSET_BEGINNING,
        .needs_confirmation = member->sim->protocol == SIM_KIP_848,
        .join = join,
        .leave = leave,
        .close = close_consumer,
        .has_left = has_left,
        .replace = replace,
        .can_read_topic = can_read_topic,
        .accept = accept_partitions,
        .release = release_partitions,
        .confirm = sim_confirm,
    };
    sim_add_reader_requests(&member->consumer.port);
}
