#include "core/summary.h"

/** formats: Lags
 *
 * A lag says that the records of one route, tenant or key are unfinished from its start on,
 * whatever the ranges say. The next owner classifies each record in the ranges to see whether one
 * covers it. Its id is the low 30 bits of a hash, with `h` as in the order header: `h(NAME, 0)` for
 * a route, which without routes is `default`; `h(TENANT, the route's hash)` for a tenant; and the
 * key's own for a key. If two ids collide, the other's records repeat. A partition has up to
 * LAGS_MAX lags, of which DEEP_KEYS_MAX are for keys.
 *
 * The rules are a 32-bit hash of `ordering`, `[tenant] id`, the routes' names, conditions and dedup
 * ids, and what `[schema]` decodes. A reader with other rules takes nothing from the lowest start
 * on as finished, since a record may now have another flow. A writer does the same, as `weir2`, if
 * the lags would take over two thirds of the text.
 *
 * The retry lane writes no lags, since the main lane reads its commits by offset alone. If its
 * ranges do not fit it keeps the lowest, since a gap would let the next owner repeat a retry after
 * a later one of its key. A key whose retry finished above those stays parked until a commit tells
 * of it. */

struct summing {
    const struct progress *progress;
    int64_t now_ms;
    struct checkpoint checkpoint;
    int64_t finished_from;
    int64_t key_lags_from[DEEP_KEYS_MAX]; /* the least for each deep key */
    bool owes_order; /* a retry that the last order covers may not have had its attempt */
};

static bool share_covers(const struct share *share, int64_t offset) {
    for (; share != NULL; share = share->of_route) {
        if (share_is_behind(share) && offset >= share->lag_from) {
            return true;
        }
    }
    return false;
}

/* A key finishes in order, so its lag starts at an unfinished record. */
static bool key_covers(struct summing *summary, uint64_t hash, int64_t offset) {
    const struct stubs *stubs = &summary->progress->stubs;
    for (size_t i = 0; i < stubs->deep_key_count; i++) {
        if (stubs->deep_keys[i] == hash && offset >= summary->key_lags_from[i]) {
            checkpoint_add_lag(&summary->checkpoint, hash, offset);
            return true;
        }
    }
    return false;
}

static void add_unfinished(struct summing *summary, int64_t offset, const struct share *share,
                           const uint64_t *key_hash) {
    bool is_covered = summary->progress->stubs.count > 0 && !summary->progress->has_no_lags &&
                      (share_covers(share, offset) ||
                       (key_hash != NULL && key_covers(summary, *key_hash, offset)));
    if (!is_covered) {
        checkpoint_add_range(&summary->checkpoint, (struct range){summary->finished_from, offset});
        summary->finished_from = offset + 1;
    }
}

static void add_note(struct summing *summary, int64_t offset, int64_t due_ms, int32_t attempts,
                     uint32_t version_mark) {
    checkpoint_add_note(
        &summary->checkpoint,
        (struct attempt_note){offset, MAX(0, due_ms - summary->now_ms), attempts, version_mark});
}

/* Returns the first that is not below `end`. */
static const struct stub *add_stubs(struct summing *summary, const struct stub *stub, int64_t end) {
    const struct stubs *stubs = &summary->progress->stubs;
    for (; stub != NULL && stub->offset < end;
         stub = stubs_from(stubs, (size_t)(stub - stubs->items) + 1)) {
        add_unfinished(summary, stub->offset, stub->share,
                       stub->is_ordered ? &stub->key_hash : NULL);
        if (stub->retried_in_place) {
            add_note(summary, stub->offset, stub_due_ms(stub), stub->attempts, stub->version_mark);
        }
        bool failed_before =
            (int32_t)(stub->failed_at_ms - (uint32_t)summary->progress->order_ms) <= 0;
        summary->owes_order |= stub->may_be_early || (stub->attempts > 0 && failed_before &&
                                                      stub_due_ms(stub) <= summary->now_ms);
    }
    return stub;
}

static void start_lags(struct summing *summary) {
    const struct progress *progress = summary->progress;
    LIST_EACH (link, &progress->shares.behind) {
        struct share *share = share_by_behind(link);
        share->lag_from = progress_lag_from(progress, share);
        checkpoint_add_lag(&summary->checkpoint, share->flow->id, share->lag_from);
    }
    for (size_t i = 0; i < progress->stubs.deep_key_count; i++) {
        summary->key_lags_from[i] = progress_key_lag_from(progress, progress->stubs.deep_keys[i]);
    }
}

static void add_own(struct summing *summary) {
    const struct progress *progress = summary->progress;
    const struct stub *stub = stubs_from(&progress->stubs, progress->stubs.start);
    LIST_EACH (link, &progress->unfinished) {
        const struct task *task = task_by_offset(link);
        stub = add_stubs(summary, stub, task->offset);
        /* For such an arrival the inherited lags, which are passed on, still speak. */
        if (!task->is_arriving || !task->may_be_finished ||
            !checkpoint_in_range(&progress->inherited, task->offset)) {
            /* An arrival may learn its flow after the last commit, which must stay the last. */
            bool has_share = task->knows_share && !task->is_arriving;
            add_unfinished(summary, task->offset, has_share ? task->share : NULL,
                           task->key != NULL ? &task->order.hash : NULL);
        }
        if (task->retried_in_place) {
            add_note(summary, task->offset, MAX(task->due_ms, task->kept_due_ms), task->attempts,
                     task->failure.version_mark);
        }
        /* One that is due here, or only has a write left, may wait out a backoff for the next
         * owner. */
        bool is_due = task->destination != TO_NOWHERE || task->due_ms <= summary->now_ms;
        summary->owes_order |= task->attempts > 0 && task->failure.at_ms <= progress->order_ms &&
                               (is_due || task->kept_due_ms > 0 || !task->has_route);
    }
    add_stubs(summary, stub, INT64_MAX);
    checkpoint_add_range(&summary->checkpoint,
                         (struct range){summary->finished_from, progress->position});
}

/* What earlier owners knew about offsets not read yet must outlive this owner too. */
static void pass_on_inherited(struct summing *summary) {
    const struct checkpoint *inherited = &summary->progress->inherited;
    int64_t position = summary->progress->position;
    for (size_t i = 0; i < inherited->finished_count; i++) {
        checkpoint_add_range(&summary->checkpoint,
                             (struct range){MAX(inherited->finished[i].start, position),
                                            inherited->finished[i].end});
    }
    for (size_t i = 0; i < inherited->note_count; i++) {
        if (inherited->notes[i].offset >= position) {
            checkpoint_add_note(&summary->checkpoint, inherited->notes[i]);
        }
    }
    int64_t sorted_to = inherited->lag_count > 0 ? progress_sorted_to(summary->progress) : position;
    for (size_t i = 0; i < inherited->lag_count && checkpoint_reaches(inherited, sorted_to); i++) {
        checkpoint_add_lag(&summary->checkpoint, inherited->lags[i].id,
                           MAX(inherited->lags[i].from, sorted_to));
    }
}

/* A stub does not know its record's epoch, and a wrong one would look like a truncation. */
static int32_t epoch_at(const struct progress *progress, int64_t watermark) {
    const struct task *oldest = progress_oldest(progress);
    if (oldest != NULL && oldest->offset == watermark) {
        return oldest->leader_epoch;
    }
    return watermark == progress->position ? progress->leader_epoch : -1;
}

struct checkpoint progress_checkpoint(const struct progress *progress, int64_t now_ms) {
    int64_t watermark = progress_watermark(progress);
    struct summing summary = {progress, now_ms, .finished_from = watermark};
    summary.checkpoint = (struct checkpoint){
        .offset = watermark,
        .leader_epoch = epoch_at(progress, watermark),
        .cluster = progress->inherited.cluster,
        .log_epoch = progress->log_epoch,
        .lag_rules = progress->lag_rules,
    };
    memcpy(summary.checkpoint.topic_id, progress->inherited.topic_id, TOPIC_ID_SIZE);
    if (!progress->has_no_lags) {
        start_lags(&summary);
    }
    add_own(&summary);
    pass_on_inherited(&summary);
    summary.checkpoint.obeyed_ms =
        MAX(progress->inherited.obeyed_ms, summary.owes_order ? 0 : progress->order_ms);
    return summary.checkpoint;
}

struct checkpoint progress_staged_checkpoint(const struct progress *progress, int64_t now_ms) {
    struct checkpoint checkpoint = progress_checkpoint(progress, now_ms);
    checkpoint.finished_count = 0;
    checkpoint.offset = progress->position;
    checkpoint.leader_epoch = progress->leader_epoch;
    LIST_EACH (link, &progress->unfinished) {
        const struct task *task = task_by_offset(link);
        if (task->state != TASK_STAGED || task->due_ms > now_ms) {
            checkpoint.offset = task->offset;
            checkpoint.leader_epoch = task->leader_epoch;
            break;
        }
    }
    checkpoint_advance(&checkpoint, checkpoint.offset);
    return checkpoint;
}
