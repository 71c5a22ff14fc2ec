#include "lane/round.h"

#include <xxhash.h>

#include "core/summary.h"

/* A broker may keep an offset for as little as a minute after its commit. */
#define RENEW_AFTER_MS 10000
/* No checkpoint has this digest. */
#define UNKNOWN_DIGEST 0

static const struct state_rule states[] = {
    [ROUND_IDLE] = {"no commit", TO(ROUND_WRITING) | TO(ROUND_COMMITTING)},
    [ROUND_WRITING] = {"writing", TO(ROUND_COMMITTING) | TO(ROUND_IDLE)},
    [ROUND_COMMITTING] = {"committing", TO(ROUND_RESOLVING) | TO(ROUND_IDLE)},
    [ROUND_RESOLVING] = {"resolving", TO(ROUND_IDLE)},
};

void round_move(struct round *round, enum round_state state, const char *reason) {
    check_move(&round->context->about, states, round->state, state, reason);
    round->state = state;
}

int64_t round_request(struct round *round, int64_t at_ms) {
    round->next_at_ms = MIN(round->next_at_ms, at_ms);
    wake_at(round->context, at_ms);
    return round->number + 1;
}

bool round_has_ended(const struct round *round, int64_t number) {
    return number < round->number || (number == round->number && round->state == ROUND_IDLE);
}

/* The offset itself will not do as a seed. XXH3 only adds a seed to a mask for the input, so a
 * small step in it cancels a small step in a single range. */
uint64_t checkpoint_digest(const struct checkpoint *checkpoint) {
    uint64_t digest = XXH3_64bits(&checkpoint->offset, sizeof checkpoint->offset);
    digest = XXH3_64bits_withSeed(checkpoint->finished,
                                  checkpoint->finished_count * sizeof(struct range), digest);
    if (checkpoint->lag_count > 0) {
        digest = XXH3_64bits_withSeed(checkpoint->lags, checkpoint->lag_count * sizeof(struct lag),
                                      digest + checkpoint->lag_rules);
    }
    for (size_t i = 0; i < checkpoint->note_count; i++) {
        int64_t note[] = {checkpoint->notes[i].offset, checkpoint->notes[i].attempts,
                          checkpoint->notes[i].version_mark, checkpoint->obeyed_ms};
        digest = XXH3_64bits_withSeed(note, sizeof note, digest);
    }
    return digest;
}

/* An order stays obeyed. Otherwise a retry that merely falls due would outdate the last commit. */
static struct checkpoint present_checkpoint(const struct round *round,
                                            const struct owned_partition *owned) {
    struct checkpoint checkpoint = round->rules->checkpoint(round, owned);
    checkpoint.obeyed_ms = MAX(checkpoint.obeyed_ms, owned->obeyed_ms);
    return checkpoint;
}

static uint64_t present_digest(const struct round *round, const struct owned_partition *owned) {
    struct checkpoint checkpoint = present_checkpoint(round, owned);
    uint64_t digest = checkpoint_digest(&checkpoint);
    checkpoint_clear(&checkpoint);
    return digest;
}

void round_note_start(struct round *round, struct owned_partition *owned) {
    int64_t position = owned->partition.progress.position;
    owned->committed = (struct commit_mark){position, present_digest(round, owned)};
    round->renew_at_ms = 0; /* the commit that it found may be of any age */
    round->renews_all = false;
    round->lacks_first |=
        position < 0 && round->context->ports.consumer->default_start == OFFSET_END;
}

void round_note_rewind(struct round *round, struct owned_partition *owned, int64_t offset) {
    owned->sent.digest = owned->committed.digest = UNKNOWN_DIGEST;
    round_request(round, now_of(round->context));
    if (round->rules->note_rewind != NULL) {
        round->rules->note_rewind(owned, offset);
    }
}

/* The log no longer has these records, so only this owner can write what came of them. */
static bool has_staged_detached(const struct progress *progress) {
    LIST_EACH (link, &progress->detached) {
        if (task_by_offset(link)->state == TASK_STAGED) {
            return true;
        }
    }
    return false;
}

bool round_is_behind(const struct round *round, const struct owned_partition *owned) {
    const struct progress *progress = &owned->partition.progress;
    return owned_can_commit(owned) && (present_digest(round, owned) != owned->committed.digest ||
                                       has_staged_detached(progress));
}

bool round_has_newly_obeyed(const struct round *round, const struct owned_partition *owned) {
    struct checkpoint checkpoint = present_checkpoint(round, owned);
    int64_t told_ms = MAX(owned->obeyed_ms, owned->partition.progress.inherited.obeyed_ms);
    bool is_news = checkpoint.note_count > 0 && checkpoint.obeyed_ms > told_ms;
    checkpoint_clear(&checkpoint);
    return is_news;
}

void round_add(struct round *round, struct owned_partition *owned, bool anyway) {
    struct checkpoint checkpoint = present_checkpoint(round, owned);
    uint64_t digest = checkpoint_digest(&checkpoint);
    if (digest != owned->committed.digest) {
        owned->committed.digest = UNKNOWN_DIGEST; /* until the answer, the store may hold either */
    } else if (!anyway && checkpoint.note_count == 0) {
        checkpoint_clear(&checkpoint);
        return;
    }
    owned->sent = (struct commit_mark){checkpoint.offset, digest};
    owned->in_round = true;
    owned->obeyed_ms = checkpoint.obeyed_ms;
    positions_add(&round->positions, owned->name)->checkpoint = checkpoint;
}

struct owned_partition *round_owner(const struct round *round, size_t index) {
    struct owned_partition *owned =
        owned_find(round->partitions, &round->positions.items[index].name);
    return owned != NULL && owned->in_round ? owned : NULL;
}

struct checkpoint round_watermark(const struct round *round, const struct owned_partition *owned) {
    return progress_checkpoint(&owned->partition.progress, now_of(round->context));
}

void round_send_to_kafka(struct round *round) {
    struct offset_store *store = round->context->ports.offsets;
    round_move(round, ROUND_COMMITTING, "the offsets go to Kafka");
    store->commit(store, &round->positions, round->metadata_size, round->rules->in_database);
}

void round_take_kafka_answer(struct round *round, const struct commit_answer *answer) {
    for (size_t i = 0; i < round->positions.count; i++) {
        struct owned_partition *owned = round_owner(round, i);
        if (owned != NULL && round->positions.items[i].accepted) {
            owned->committed = owned->sent;
        }
    }
    if (answer->metadata_too_large) {
        round_shrink_metadata(round);
    } else if (answer->member_unknown) {
        round->evicted_round = round->number;
    }
    round_end(round, answer->problem);
}

void round_set_metadata_size(struct round *round, size_t size) {
    round->metadata_size = size;
    round->context->scheduler.give_back_size = round->rules->never_twice ? size : 0;
}

/* Halving finds the limit, or ends at no metadata. */
void round_shrink_metadata(struct round *round) {
    if (round->metadata_size > 1) {
        round_set_metadata_size(round, round->metadata_size / 2);
        round->partial_round = round->number;
        round_request(round, now_of(round->context));
    }
}

static void report_end(struct round *round, const char *problem) {
    struct lane_context *context = round->context;
    context->metrics.commits_total++;
    context->metrics.commit_failures_total += problem != NULL;
    histogram_add(&context->metrics.commit_duration_seconds,
                  (now_of(context) - round->began_at_ms) * 1000);
    if (problem != NULL) {
        log_warn(&context->about,
                 "a commit failed (%s); it is sent again while the partition is ours", problem);
    } else if (round->is_slow || round->problem != NULL) {
        log_info(&context->about, "commits are getting through again");
    }
}

void round_end(struct round *round, const char *problem) {
    if (round->state != ROUND_IDLE) {
        round_move(round, ROUND_IDLE, problem != NULL ? problem : "done");
    }
    if (round->positions.count > 0) {
        report_end(round, problem);
    }
    positions_clear(&round->positions);
    if (round->renews_all && problem == NULL) {
        round->renew_at_ms = round->began_at_ms + RENEW_AFTER_MS;
    }
    task_set_text(&round->problem, problem);
    round->is_slow = false;
    OWNED_EACH (owned, round->partitions) {
        owned->in_round = false;
    }
}
