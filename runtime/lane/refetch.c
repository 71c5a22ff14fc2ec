#include "lane/refetch.h"

#include "base/alloc.h"
#include "lane/backlog.h"

/** rules: The backlog
 *
 * - The oldest stub holds the watermark as a task does, or any other client would lose the backlog.
 * - A flow's lag starts above every record of it that may be finished. Otherwise a record would
 *   repeat, and later ones of its key on other routes would not.
 * - A stub is dropped only when the log has another record there, or surely none, since a replica
 *   may be behind.
 * - A failed fetch lets the first reader read on by one stub, though the backlog be full. Otherwise
 *   nobody would find out that the log was cut below the stubs.
 * - A reload that changes the rules leaves the stubs without flows. Until they are worked off, a
 *   new owner may repeat all that the ranges have no room for. */

/* A key gets no more tasks from the backlog than this many times backlog_key_depth, or than
 * that itself if it is slow, since more would be left in the log again. */
#define KEY_DEPTHS_MAX 4
#define AGAIN_AFTER_FAILURE_MS 500
/* A walk over the stubs is followed by a rest, so that it takes a small part of the time. These
 * many take about a twentieth of a millisecond. */
#define STUBS_A_MS 20000
#define LOOKUPS_A_MS 1000
#define REST_IN_VAIN_MS 100
/* In place of that, if a quick key has no room yet. */
#define SHORT_REST_MS 5

struct stub_walk {
    const struct lane_context *context;
    const struct partition *partition;
    int64_t allowance;      /* for stubs of no share */
    struct hash_map picked; /* how many of each key */
    uint64_t blocked_key;   /* the last one met */
    int64_t wanted;         /* it can pick no more than these */
    int64_t visits, lookups;
    int64_t again_at_ms;
    bool has_met_quick_key;
    struct builder offsets;
};

/* Stubs are older than what is being read, so they may take the buffer over its limit. A
 * partition that holds nothing may always take one, whatever a paused one holds. */
static bool has_room(const struct partition *partition) {
    const struct buffer *buffer = &partition->scheduler->buffer;
    return partition->load.records == 0 || (2 * buffer->used.records < 3 * buffer->limit.records &&
                                            2 * buffer->used.bytes < 3 * buffer->limit.bytes);
}

static bool is_hungry(const struct lane_context *context, const struct share *share) {
    return 2 * backlog_buffered(share) <= backlog_quota(context, share);
}

/* A fetch brings whole batches, so a key gets none until it has room for many records. */
static bool key_has_room(const struct lane_context *context, const struct key *key,
                         int64_t picked) {
    int64_t load = key != NULL ? key->load.records : 0;
    int64_t most = backlog_key_depth(context) *
                   (key != NULL && key_is_slow(context, key) ? 1 : KEY_DEPTHS_MAX);
    return 2 * load <= most && load + picked < most;
}

static bool key_lets_in(struct stub_walk *walk, const struct stub *stub) {
    const struct partition *partition = walk->partition;
    if (stub->key_hash == walk->blocked_key) {
        return false;
    }
    walk->lookups++;
    const struct map_entry *picked = map_find(&walk->picked, stub->key_hash);
    int64_t before = picked != NULL ? picked->number : 0;
    const struct key *key = keys_find(&partition->keys, stub->key_hash);
    bool is_next = stubs_before(&partition->progress.stubs, stub) == before;
    bool is_stuck =
        key != NULL ? key_is_stuck(key) : map_find(&partition->parked, stub->key_hash) != NULL;
    if (is_next && !is_stuck && key_has_room(walk->context, key, before)) {
        map_get(&walk->picked, stub->key_hash)->number++;
        return true;
    }
    walk->again_at_ms = is_next ? 0 : walk->again_at_ms;
    walk->has_met_quick_key |=
        is_next && !is_stuck && key != NULL && !key_is_slow(walk->context, key);
    /* A replay may be next of its key, though it lies later in the log. */
    if (is_next || map_find(&partition->progress.stubs.replays, stub->key_hash) == NULL) {
        walk->blocked_key = stub->key_hash;
    }
    return false;
}

static void pick(struct stub_walk *walk) {
    STUBS_EACH (stub, &walk->partition->progress.stubs) {
        if (walk->wanted == 0 || stub->offset >= walk->partition->stop_at) {
            return;
        }
        walk->visits++;
        int64_t *allowance = stub->share != NULL ? &stub->share->allowance : &walk->allowance;
        if (backlog_fetch_ms(stub) > now_of(walk->context)) {
            walk->again_at_ms = MIN(walk->again_at_ms, backlog_fetch_ms(stub));
        } else if (*allowance > 0 && (!stub->is_ordered || key_lets_in(walk, stub))) {
            builder_add(&walk->offsets, &stub->offset, sizeof stub->offset);
            stub->is_asked_for = true;
            --*allowance;
            walk->wanted--;
        }
    }
}

static bool wants_walk(struct lane_context *context, const struct owned_partition *owned) {
    bool is_wanted = time_has_come(context, owned->refetch_at_ms);
    LIST_EACH (link, &owned->partition.progress.shares.behind) {
        is_wanted = is_wanted || is_hungry(context, share_by_behind(link));
    }
    return is_wanted && time_has_come(context, owned->rests_until_ms);
}

/* What it picks may let others of their keys follow, so another walk comes after one that picks;
 * unless there are only shares, and they have had their fill. */
static struct refetch_order walk_stubs(struct lane_context *context,
                                       struct owned_partition *owned) {
    struct progress *progress = &owned->partition.progress;
    struct stub_walk walk = {context, &owned->partition, backlog_budget(context),
                             .again_at_ms = NEVER};
    int64_t of_no_share = (int64_t)progress->stubs.count;
    LIST_EACH (link, &progress->shares.behind) {
        struct share *share = share_by_behind(link);
        share->allowance = backlog_quota(context, share) - backlog_buffered(share);
        walk.wanted += MAX(0, MIN(share->allowance, share->in_log));
        of_no_share -= share->in_log;
    }
    walk.wanted += MIN(walk.allowance, of_no_share);
    stubs_tidy(&progress->stubs);
    pick(&walk);
    map_free(&walk.picked);
    int64_t rest_ms = walk.visits / STUBS_A_MS + walk.lookups / LOOKUPS_A_MS;
    bool has_picked = walk.offsets.size > 0;
    bool is_sated = walk.wanted == 0 && of_no_share == 0;
    owned->refetch_at_ms = has_picked && !is_sated ? 0 : walk.again_at_ms;
    if (!has_picked) {
        rest_ms = walk.has_met_quick_key ? MAX(SHORT_REST_MS, rest_ms)
                                         : MAX(REST_IN_VAIN_MS, 10 * rest_ms);
    }
    owned->rests_until_ms = now_of(context) + rest_ms;
    wake_at(context, MAX(owned->refetch_at_ms, owned->rests_until_ms));
    return (struct refetch_order){owned->name, (int64_t *)(void *)walk.offsets.data,
                                  walk.offsets.size / sizeof(int64_t)};
}

static void count_stubs(struct owned_set *set) {
    struct backlog *backlog = &set->context->backlog;
    int64_t most = MAX(set->context->settings.backlog_records, backlog->overdraft_to);
    bool was_full = backlog->records >= most;
    backlog->records = backlog->partitions = 0;
    OWNED_EACH (owned, set) {
        struct stubs *stubs = &owned->partition.progress.stubs;
        backlog->records += (int64_t)stubs->count;
        backlog->partitions += stubs->count > 0;
        if (stubs->count == 0) {
            stubs_tidy(stubs);
        }
    }
    if (was_full && backlog->records < most) {
        wake_at(set->context, now_of(set->context)); /* to read on */
    }
}

void refetch_turn(struct refetcher *refetcher) {
    struct lane_context *context = refetcher->partitions->context;
    if (context->backlog.records == 0) {
        return;
    }
    count_stubs(refetcher->partitions);
    if (refetcher->is_asking || !time_has_come(context, refetcher->next_at_ms)) {
        return;
    }
    struct builder orders = {0};
    OWNED_EACH (owned, refetcher->partitions) {
        if (owned->partition.open && owned->partition.progress.stubs.count > 0 &&
            has_room(&owned->partition) && wants_walk(context, owned)) {
            struct refetch_order order = walk_stubs(context, owned);
            builder_add(&orders, &order, order.count > 0 ? sizeof order : 0);
        }
    }
    struct refetch_order *items = (struct refetch_order *)(void *)orders.data;
    size_t count = orders.size / sizeof *items;
    if (count > 0) {
        refetcher->is_asking = true;
        context->ports.second_reader->fetch(context->ports.second_reader, items, count);
    }
    for (size_t i = 0; i < count; i++) {
        free(items[i].offsets);
    }
    free(items);
}

static void note_gone(struct lane_context *context, struct owned_partition *owned,
                      struct stub *stub) {
    struct log_about about = about_partition(owned);
    about.offset = stub->offset;
    log_error(
        &about,
        "a record that waited in the log is no longer there: it has expired, or was compacted "
        "or truncated away. Raise the topic's retention");
    context->metrics.records_expired_total++;
    stubs_remove(&owned->partition.progress.stubs, stub);
}

void refetch_take_record(struct refetcher *refetcher, const struct topic_partition *name,
                         int64_t offset, struct arrival *arrival) {
    struct lane_context *context = refetcher->partitions->context;
    struct owned_partition *owned = owned_find(refetcher->partitions, name);
    struct stub *stub = owned != NULL ? stubs_find(&owned->partition.progress.stubs, offset) : NULL;
    if (stub == NULL || !stub->is_asked_for ||
        stubs_before(&owned->partition.progress.stubs, stub) > 0 || !has_room(&owned->partition) ||
        !owned->partition.open) {
        return;
    }
    struct task *task =
        arrival != NULL ? router_readmit(&context->router, &owned->partition, arrival, stub) : NULL;
    if (task == NULL) {
        note_gone(context, owned, stub);
        return;
    }
    context->metrics.records_refetched_total++;
}

void refetch_note_end(struct refetcher *refetcher, const char *problem) {
    struct lane_context *context = refetcher->partitions->context;
    refetcher->is_asking = false;
    /* The log may have been cut below the stubs, which only the first reader can find out. So a
     * failure lets that read on by one stub, though the backlog be full. */
    count_stubs(refetcher->partitions);
    context->backlog.overdraft_to = problem != NULL ? context->backlog.records + 1 : 0;
    task_set_text(&refetcher->problem, problem);
    if (problem != NULL) {
        log_warn(&context->about, "the backlog cannot be read: %s; trying again", problem);
        refetcher->next_at_ms = now_of(context) + AGAIN_AFTER_FAILURE_MS;
    }
}
