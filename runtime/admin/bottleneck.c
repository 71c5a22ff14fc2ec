/* The rules about capacity: which limit keeps a healthy lane from going faster. */
#include <inttypes.h>
#include <math.h>

#include "admin/diagnosis_rules.h"
#include "admin/table.h"

/* A pool or a rate counts as used up from this share on. */
#define SATURATED 0.8
/* A pool is sized to be this busy, which leaves room to catch up. */
#define TARGET_LOAD 0.7

static bool is_behind(const struct rule_context *context, const struct partition_view *partition) {
    enum partition_verdict verdict = judge_partition(context->snapshot, context->lane, partition);
    return verdict == PARTITION_LAGGING || verdict == PARTITION_STALLED;
}

static double per_second(const struct trend *trend, int64_t count) {
    return trend->span_ms > 0 ? (double)count * 1000 / (double)trend->span_ms : 0;
}

static bool find_rate_limit(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    const struct trend *trend = &lane->trend;
    int64_t calls = trend->succeeded + trend->failed + trend->timed_out;
    if (lane->rate == 0 || per_second(trend, calls) < SATURATED * (double)lane->rate) {
        return false;
    }
    conclude(context, "rate_limited", "The lane runs at its limit of %s records a second.",
             phrase_count(lane->rate).text);
    return advise(context, "Raise [%s] rate, if what the handler calls can take more.", lane->name);
}

static bool find_small_pool(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    const struct trend *trend = &lane->trend;
    int64_t workers = lane->most_calls;
    /* A single record that keeps the only worker busy is not waiting for another. */
    int64_t runnable = lane->metrics.buffered_records - lane->queued_behind_keys;
    if (trend->busy_workers < SATURATED * (double)workers || runnable <= workers) {
        return false;
    }
    /* Little's law, which also counts the calls that have not returned yet. */
    double pace = per_second(trend, trend->finished);
    double arrivals = pace + per_second(trend, trend->backlog_growth);
    double needed = pace > 0 ? trend->busy_workers * arrivals / pace / TARGET_LOAD : 0;
    struct error calls = {""};
    if (trend->calls > 0) {
        error_set(&calls, " A call takes %s on average.",
                  phrase_duration(llround(1000 * trend->call_seconds / (double)trend->calls)).text);
    }
    bool connections = workers < lane->metrics.workers;
    conclude(context, "pool_too_small",
             "The pool is too small: every %s is busy (%s), and %s records wait.%s",
             connections ? "Postgres connection" : "worker", phrase_count(workers).text,
             phrase_count(lane_backlog(lane)).text, calls.text);
    int64_t size = MAX(2 * workers, (int64_t)ceil(needed));
    if (context->snapshot->store == STORE_POSTGRES) {
        return advise(context,
                      "Raise [postgres] connections to about %" PRId64 ", with at least as many "
                      "[%s] workers, if the database can take more.",
                      size, lane->name);
    }
    return advise(context, "Raise [%s] workers to about %" PRId64 ", or add instances.", lane->name,
                  size);
}

static bool find_hot_key(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    for (const struct hot_key *hot = lane->hot_keys; hot < lane->hot_keys + lane->hot_key_count;
         hot++) {
        const struct partition_view *partition = &lane->partitions[hot->partition];
        if (2 * hot->records >= partition->unfinished && is_behind(context, partition)) {
            conclude(context, "hot_key",
                     "A hot key: %s of the %s records in memory for %s[%d] have the same key, and "
                     "must run one at a time.",
                     phrase_count(hot->records).text, phrase_count(partition->unfinished).text,
                     partition->topic, partition->partition);
            context->last->key = &hot->key;
            return advise(context, "More workers will not help. Produce with a finer key, make the "
                                   "handler faster, or set [main] ordering = none.");
        }
    }
    return false;
}

static bool find_strict_order(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    if (2 * lane->queued_behind_keys <= lane->metrics.buffered_records) {
        return false;
    }
    if (context->snapshot->ordering == ORDERING_PARTITION) {
        conclude(context, "partition_order",
                 "Workers are idle because each partition runs one record at a time.");
        return advise(context, "Set [main] ordering = key, or add partitions.");
    }
    conclude(context, "few_keys",
             "Workers are idle because there are too few keys: %s of the %s records in memory wait "
             "for an earlier one of their key.",
             phrase_count(lane->queued_behind_keys).text,
             phrase_count(lane->metrics.buffered_records).text);
    return advise(context,
                  "Produce with finer keys, or raise [%s] buffer.records to bring more into view.",
                  lane->name);
}

void find_bottleneck(struct rule_context *context, bool held) {
    const struct lane_view *lane = context->lane;
    const struct partition_view *behind = NULL;
    for (size_t i = 0; i < lane->partition_count; i++) {
        const struct partition_view *partition = &lane->partitions[i];
        if (is_behind(context, partition) && (behind == NULL || partition->full)) {
            behind = partition;
        }
    }
    if (behind == NULL || find_rate_limit(context) || find_small_pool(context) || held ||
        find_hot_key(context) || find_strict_order(context)) {
        return;
    }
    int64_t runnable = lane->metrics.buffered_records - lane->queued_behind_keys;
    if (behind->full && (runnable <= 2 * lane->metrics.workers || waits_by_design(lane, behind))) {
        conclude(context, "buffer_full",
                 "The buffer is full while workers are idle, so %s[%d] waits.", behind->topic,
                 behind->partition);
        advise(context, "Raise [%s] buffer.records and buffer.bytes.", lane->name);
    } else if (!behind->full && behind->has_holder && behind->holder.state == TASK_RUNNING) {
        conclude(context, "slow_call",
                 "%s[%d] is held at offset %" PRId64 " by a call that is still running.",
                 behind->topic, behind->partition, behind->holder.offset);
        cite_holder(context, &behind->holder);
        advise(context, "Other keys go on, and [%s] deadline ends the call.", lane->name);
    } else if (!behind->has_holder) {
        conclude(context, "not_delivered",
                 "Kafka is delivering nothing of %s[%d], although there is room for it.",
                 behind->topic, behind->partition);
        advise(context, "Check the partition's leader, and any quota on this client.");
    } else {
        conclude(context, "behind", "%s records wait, although workers are free.",
                 phrase_count(lane_backlog(lane)).text);
        advise(context, "If that does not shrink, check this process's CPU and the brokers, or add "
                        "instances.");
    }
}
