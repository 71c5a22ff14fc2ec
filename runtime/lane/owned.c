#include "lane/owned.h"

#include <search.h>

#include "base/alloc.h"

static const struct state_rule stages[] = {
    [STAGE_LOADING] = {"loading", TO(STAGE_CONFIRMING) | TO(STAGE_AWAITING_SCAN)},
    [STAGE_CONFIRMING] = {"confirming", TO(STAGE_AWAITING_SCAN)},
    [STAGE_AWAITING_SCAN] = {"awaiting a scan", TO(STAGE_SCANNING) | TO(STAGE_ANNOUNCING)},
    [STAGE_SCANNING] = {"scanning", TO(STAGE_AWAITING_SCAN) | TO(STAGE_ANNOUNCING)},
    [STAGE_ANNOUNCING] = {"announcing", TO(STAGE_RUNNING)},
    [STAGE_RUNNING] = {"running", 0},
};

static const struct state_rule stops[] = {
    [STOP_NONE] = {"not stopped", TO(STOP_PAUSED) | TO(STOP_REVOKED) | TO(STOP_LOST)},
    [STOP_PAUSED] = {"paused", TO(STOP_NONE) | TO(STOP_REVOKED) | TO(STOP_LOST)},
    [STOP_REVOKED] = {"revoked", 0},
    [STOP_LOST] = {"lost", 0},
};

struct owned_partition *owned_find(const struct owned_set *set,
                                   const struct topic_partition *name) {
    struct owned_partition **found = tfind(name, &set->by_name, topic_partition_compare);
    return found != NULL ? *found : NULL;
}

struct log_about about_partition(const struct owned_partition *owned) {
    return (struct log_about){owned->set->context->about.lane, owned->name.topic,
                              owned->name.partition, -1, ""};
}

static enum partition_stop pause_of(const struct owned_partition *owned) {
    const struct owned_set *set = owned->set;
    return set->pauses != 0 || partition_set_has(&set->paused, &owned->name) ? STOP_PAUSED
                                                                             : STOP_NONE;
}

struct owned_partition *owned_open(struct owned_set *set, struct topic_partition name) {
    struct lane_context *context = set->context;
    struct owned_partition *owned = xmalloc(sizeof *owned);
    *owned = (struct owned_partition){
        .name = {xstrdup(name.topic), name.partition}, .set = set, .committed.offset = -1};
    owned->stop = pause_of(owned);
    INVARIANT(tsearch(owned, &set->by_name, topic_partition_compare) != NULL);
    set->count_by_stage[STAGE_LOADING]++;

    scheduler_add_partition(&context->scheduler, &owned->partition);
    struct progress *progress = &owned->partition.progress;
    progress->lag_rules = lane_lag_rules(&set->context->settings);
    progress->has_no_lags = set->context->settings.id == LANE_RETRY;
    owned->partition.by_pattern =
        context->settings.id == LANE_MAIN && !strings_have(&context->settings.topics, name.topic);
    struct consumer *consumer = context->ports.consumer;
    owned->reader = consumer->open_reader(consumer, &owned->name, &owned->partition);
    return owned;
}

void owned_free(struct owned_partition *owned) {
    struct owned_set *set = owned->set;
    router_remove_partition(&set->context->router, &owned->partition);
    set->count_by_stage[owned->stage]--;
    tdelete(owned, &set->by_name, topic_partition_compare);
    free((char *)owned->name.topic);
    free(owned->problem);
    free(owned->damage.cause);
    free(owned);
}

bool owned_lacks_start(const struct owned_partition *owned) {
    return owned->partition.progress.position < 0 && owned->stage == STAGE_RUNNING &&
           !owned_is_leaving(owned) &&
           owned->set->context->ports.consumer->default_start == OFFSET_END;
}

void owned_fetch(struct owned_partition *owned) {
    if ((owned->partition.open || owned_lacks_start(owned)) &&
        owned->damage.state != DAMAGE_HOLDING) {
        owned->set->context->ports.consumer->set_fetching(owned->reader, true);
    }
}

static void follow_state(struct owned_partition *owned) {
    partition_set_open(&owned->partition,
                       owned->stage == STAGE_RUNNING && owned->stop == STOP_NONE);
    owned_fetch(owned);
}

void owned_move(struct owned_partition *owned, enum partition_stage stage, const char *reason) {
    struct log_about about = about_partition(owned);
    check_move(&about, stages, owned->stage, stage, reason);
    owned->set->count_by_stage[owned->stage]--;
    owned->set->count_by_stage[stage]++;
    owned->stage = stage;
    follow_state(owned);
}

void owned_move_all(struct owned_set *set, enum partition_stage from, enum partition_stage to,
                    const char *reason) {
    OWNED_EACH (owned, set) {
        if (owned->stage == from) {
            owned_move(owned, to, reason);
        }
    }
}

void owned_stop(struct owned_partition *owned, enum partition_stop stop, const char *reason) {
    struct log_about about = about_partition(owned);
    check_move(&about, stops, owned->stop, stop, reason);
    owned->stop = stop;
    follow_state(owned);
}

void owned_apply_pauses(struct owned_set *set) {
    OWNED_EACH (owned, set) {
        if (!owned_is_leaving(owned) && owned->stop != pause_of(owned)) {
            owned_stop(owned, pause_of(owned), "an operator, a drain or a close");
        }
    }
}

void owned_pause_all(struct owned_set *set, enum lane_pause why, bool paused) {
    set->pauses = paused ? set->pauses | why : set->pauses & ~(unsigned)why;
    owned_apply_pauses(set);
}
