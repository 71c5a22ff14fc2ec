#include "lane/startup.h"

#include <xxhash.h>

#include "base/alloc.h"
#include "lane/log_changes.h"

#define AGAIN_AFTER_MS 500

/* Of the listed partitions, those that have got as far as the assigned hook. The caller frees them.
 */
static struct topic_partition *names_for_hook(const struct startup *startup,
                                              const struct positions *list, size_t *count) {
    struct topic_partition *names = xcalloc(list->count, sizeof *names);
    *count = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct owned_partition *owned = owned_find(startup->partitions, &list->items[i].name);
        if (owned != NULL && owned->stage >= STAGE_AWAITING_SCAN) {
            names[(*count)++] = owned->name;
        }
    }
    return names;
}

static void announce_assignment(struct startup *startup) {
    struct executor *executor = startup->context->ports.executor;
    size_t count;
    struct topic_partition *names = names_for_hook(startup, &startup->positions, &count);
    if (count > 0) {
        executor->assigned(executor, names, count);
    }
    free(names);
}

void startup_announce_revoke(struct startup *startup, const struct positions *revoked, bool lost) {
    struct executor *executor = startup->context->ports.executor;
    size_t count;
    struct topic_partition *names = names_for_hook(startup, revoked, &count);
    if (count > 0) {
        executor->revoked(executor, names, count, lost);
    }
    free(names);
}

/* Returns when to ask again. */
static int64_t note_failure(struct startup *startup, enum lookup_result result, const char *what,
                            const char *cause) {
    struct lane_context *context = startup->context;
    if (result == LOOKUP_HOPELESS) {
        health_fail(context->health, &context->about, cause);
        return NEVER;
    }
    struct error problem;
    error_set(&problem, "%s: %s", what, cause);
    log_warn(&context->about, "%s; trying again", problem.text);
    task_set_text(&startup->membership->problem, problem.text);
    return now_of(context) + AGAIN_AFTER_MS;
}

static uint64_t digest_with_log(const struct checkpoint *commit) {
    int64_t log[] = {commit->cluster, commit->log_epoch};
    uint64_t digest = XXH3_64bits_withSeed(log, sizeof log, checkpoint_digest(commit));
    return XXH3_64bits_withSeed(commit->topic_id, strlen(commit->topic_id), digest);
}

void startup_load(struct startup *startup, const struct positions *assigned) {
    if (startup->is_asking || !time_has_come(startup->context, startup->load_at_ms)) {
        return;
    }
    positions_clear(&startup->positions);
    for (size_t i = 0; i < assigned->count; i++) {
        positions_add(&startup->positions, assigned->items[i].name);
    }
    startup->is_asking = true;
    struct offset_store *store = startup->context->ports.offsets;
    store->load(store, &startup->positions);
}

bool startup_take_loaded(struct startup *startup, enum lookup_result result, const char *problem) {
    struct positions *loaded = &startup->positions;
    startup->is_asking = false;
    if (consumer_is_closing(startup->membership)) {
        return false; /* the assignment is accepted without them */
    }
    if (result != LOOKUP_DONE) {
        startup->load_at_ms = note_failure(
            startup, result, "cannot read where the assigned partitions start", problem);
        return false;
    }
    for (size_t i = 0; i < loaded->count; i++) {
        membership_check_topic(startup->membership, loaded->items[i].name.topic,
                               loaded->items[i].topic_id);
    }
    for (size_t i = 0; i < loaded->count; i++) {
        struct position *position = &loaded->items[i];
        struct owned_partition *owned = owned_find(startup->partitions, &position->name);
        if (owned->stage != STAGE_LOADING) {
            continue; /* assigned twice, which the consumer will refuse */
        }
        owned->loaded_digest = digest_with_log(&position->checkpoint);
        owned->seek_to = OFFSET_NONE;
        log_fix_start(startup->round, owned, &position->checkpoint, loaded->cluster,
                      position->topic_id);
        if (startup->context->ports.consumer->needs_confirmation) {
            owned_move(owned, STAGE_CONFIRMING, "its start is fixed, if the assignment holds");
        } else if (!consumer_is_closing(startup->membership)) {
            owned_move(owned, STAGE_AWAITING_SCAN, "its start is fixed");
        }
    }
    startup->confirm_at_ms = 0;
    announce_assignment(startup);
    return true;
}

static bool awaits_confirmation(const struct owned_partition *owned) {
    return owned != NULL && owned->stage == STAGE_CONFIRMING && !owned_is_leaving(owned);
}

static void ask_for_confirmation(struct startup *startup) {
    positions_clear(&startup->positions);
    OWNED_EACH (owned, startup->partitions) {
        if (awaits_confirmation(owned)) {
            struct checkpoint *start = &positions_add(&startup->positions, owned->name)->checkpoint;
            start->offset = owned->seek_to;
            start->leader_epoch = owned->partition.progress.leader_epoch;
        }
    }
    struct consumer *consumer = startup->context->ports.consumer;
    startup->is_asking = startup->positions.count > 0;
    if (startup->is_asking) {
        consumer->confirm(consumer, &startup->positions);
    }
}

/* A partition may also have gone to another member and come back, unannounced. */
static void fix_start_again(struct startup *startup, struct owned_partition *owned,
                            struct checkpoint *commit) {
    struct log_about about = about_partition(owned);
    log_info(&about, "its commit has changed since it was assigned; starting from the new one");
    struct checkpoint before = owned->partition.progress.inherited; /* for its ids */
    owned->loaded_digest = digest_with_log(commit);
    log_fix_start(startup->round, owned, commit, before.cluster, before.topic_id);
    owned->seek_to = commit->offset;
    if (commit->offset == OFFSET_STORED) {
        health_fail(
            startup->context->health, &about,
            "its commit is gone and auto.offset.reset = error; set one with `weir group reset`");
    }
}

static void start_those_listed(struct startup *startup) {
    int unlisted = 0;
    OWNED_EACH (owned, startup->partitions) {
        unlisted += awaits_confirmation(owned);
    }
    for (size_t i = 0; i < startup->positions.count; i++) {
        struct position *position = &startup->positions.items[i];
        struct owned_partition *owned = owned_find(startup->partitions, &position->name);
        if (!position->accepted || !awaits_confirmation(owned)) {
            continue;
        }
        unlisted--;
        if (digest_with_log(&position->checkpoint) == owned->loaded_digest) {
            owned_move(owned, STAGE_AWAITING_SCAN, "the coordinator lists it here");
        } else {
            fix_start_again(startup, owned, &position->checkpoint);
        }
    }
    announce_assignment(startup);
    const char *problem = "some new partitions wait: the coordinator does not list them here";
    if (unlisted > 0 && startup->membership->problem == NULL) {
        log_info(&startup->context->about, "%s", problem);
    }
    task_set_text(&startup->membership->problem, unlisted > 0 ? problem : NULL);
}

void startup_take_confirmed(struct startup *startup, enum lookup_result result,
                            const char *problem) {
    struct lane_context *context = startup->context;
    startup->is_asking = false;
    startup->confirm_at_ms = now_of(context) + AGAIN_AFTER_MS;
    if (!is_subscribed(startup->membership)) {
        return; /* every partition is about to be revoked */
    }
    if (result == LOOKUP_FAILED || result == LOOKUP_HOPELESS) {
        note_failure(startup, result, "cannot confirm the assignment", problem);
        return;
    }
    if (result == LOOKUP_UNCHECKED) {
        log_warn(&context->about,
                 "cannot confirm the assignment (%s), so records may repeat; grant Describe on "
                 "group %s and on the topics of all its members",
                 problem, context->settings.group);
    }
    start_those_listed(startup);
}

void startup_turn(struct startup *startup) {
    const int64_t *counts = startup->partitions->count_by_stage;
    struct executor *executor = startup->context->ports.executor;
    if (counts[STAGE_CONFIRMING] > 0 && !startup->is_asking && is_subscribed(startup->membership) &&
        time_has_come(startup->context, startup->confirm_at_ms)) {
        ask_for_confirmation(startup);
    }
    if (counts[STAGE_ANNOUNCING] > 0 && !executor->hooks_are_running(executor)) {
        owned_move_all(startup->partitions, STAGE_ANNOUNCING, STAGE_RUNNING,
                       "the assigned hook has returned");
    }
}
