/* Each rule looks for one cause. Those that stop a lane outright come first, and when one of them
 * holds, nothing is said about capacity: more workers do not help against an outage. */
#include "admin/diagnosis.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "admin/table.h"

#define CALLS_TO_JUDGE_BY 20
#define DEAD_LETTER_NEWS_MS 300000
#define HOUR_MS 3600000
/* A pool or a rate counts as used up from this share on. */
#define SATURATED 0.8
/* A pool is sized to be this busy, which leaves room to catch up. */
#define TARGET_LOAD 0.7
/* Calls that take this many times their best seem to queue. Chance alone makes up less. */
#define QUEUED 3
/* An outage opens the breaker once, and a shaky recovery may once more. */
#define FLAPS 3

/* What the rules share. A rule returns whether it found its cause. */
struct rule_context {
    const struct snapshot *snapshot;
    const struct lane_view *lane; /* NULL while it is about the instance */
    struct diagnosis *diagnosis;
    struct conclusion *last, overflow;
};

const char *partition_verdict_name(enum partition_verdict verdict) {
    static const char *const names[] = {"running", "lagging", "stalled", "paused", "error"};
    return names[verdict];
}

enum partition_verdict judge_partition(const struct snapshot *snapshot,
                                       const struct lane_view *lane,
                                       const struct partition_view *partition) {
    const struct holder *holder = &partition->holder;
    if (partition->unreadable || holder->obstacle != NULL) {
        return PARTITION_ERROR;
    }
    if (partition->paused) {
        return PARTITION_PAUSED;
    }
    /* A call that has had no trouble may use its whole deadline. */
    bool in_call = partition->has_holder && holder->state == TASK_RUNNING &&
                   holder->error == NULL && holder->setbacks == 0;
    int64_t patience_ms = MAX(STALLED_AFTER_MS, in_call ? lane->call_limit_ms : 0);
    if (snapshot->now_ms - partition->moved_at_ms >= patience_ms) {
        return PARTITION_STALLED;
    }
    int64_t late_ms = lane->id == LANE_RETRY ? -holder->due_in_ms : holder->age_ms;
    bool overflows = partition->full && partition->end > partition->position;
    return overflows || (partition->has_holder && late_ms >= LAGGING_AFTER_MS) ? PARTITION_LAGGING
                                                                               : PARTITION_RUNNING;
}

/* Adds a conclusion about the lane, which the next two complete. */
PRINTF_LIKE(3)
static void conclude(struct rule_context *context, const char *code, const char *format, ...) {
    struct diagnosis *diagnosis = context->diagnosis;
    context->last = diagnosis->count < MOST_CONCLUSIONS ? &diagnosis->items[diagnosis->count++]
                                                        : &context->overflow;
    *context->last = (struct conclusion){
        .code = code, .lane = context->lane != NULL ? context->lane->name : NULL};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context->last->cause, sizeof context->last->cause, format, arguments);
    va_end(arguments);
}

/* Returns true, so that a rule can end with it. */
PRINTF_LIKE(2) static bool advise(struct rule_context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context->last->advice, sizeof context->last->advice, format, arguments);
    va_end(arguments);
    return true;
}

static void cite_holder(struct rule_context *context, const struct holder *holder) {
    context->last->key = &holder->key;
    context->last->error = holder->obstacle != NULL ? holder->obstacle : holder->error;
}

/* Of the partitions that pass the test, the one whose holder has waited longest; or NULL. */
static const struct partition_view *oldest_where(const struct lane_view *lane,
                                                 bool (*test)(const struct holder *)) {
    const struct partition_view *found = NULL;
    for (size_t i = 0; i < lane->partition_count; i++) {
        const struct partition_view *partition = &lane->partitions[i];
        if (partition->has_holder && !partition->paused && test(&partition->holder) &&
            (found == NULL || partition->holder.age_ms > found->holder.age_ms)) {
            found = partition;
        }
    }
    return found;
}

static bool has_error(const struct holder *holder) {
    return holder->error != NULL;
}

static bool is_obstructed(const struct holder *holder) {
    return holder->obstacle != NULL;
}

/* Every record comes to the retry lane with one failure, which says little. */
static bool keeps_failing(const struct holder *holder) {
    int32_t usual = holder->origin_topic != NULL ? 1 : 0;
    return holder->attempts > usual && holder->destination == TO_NOWHERE &&
           holder->state != TASK_STAGED;
}

static bool stays_unavailable(const struct holder *holder) {
    return holder->setbacks >= 2 && holder->destination == TO_NOWHERE;
}

static bool is_parked(const struct holder *holder) {
    return holder->state == TASK_HELD && holder->age_ms >= LAGGING_AFTER_MS;
}

/* Problems whose cause and advice are fixed texts. */
static const struct plain_rule {
    enum problem_kind kind;
    bool stops_work;
    const char *code, *cause, *advice;
} plain_rules[] = {
    {PROBLEM_BROKER, true, "broker_unreachable", "No broker answers.",
     "Check the brokers, the network and [kafka] bootstrap.servers. Work resumes by itself."},
    {PROBLEM_TOPICS, false, "topic_missing", "A topic is missing or cannot be created.",
     "Create it, or grant the ACLs that `weir check` lists."},
    {PROBLEM_RELOAD, false, "reload_refused",
     "The last reload was refused, so the earlier settings still apply.",
     "Correct the file; `weir check --offline` tests it."},
    {PROBLEM_POOL, true, "handler_down", "The handler is not ready to take records.",
     "Start the app, or fix what keeps the plugin from opening."},
    {PROBLEM_OPENING, true, "host_opening",
     "The handler's host is opening, and the lane starts no record until it has.",
     "Work starts by itself. A crash or a stuck call costs this wait, so keep the open hook "
     "short."},
    {PROBLEM_OPENING_BESIDE, false, "host_opening_beside",
     "A new host is opening, while an earlier one runs records.", "The log says why it is needed."},
    {PROBLEM_GROUP, false, "group_trouble", "The lane has trouble with its consumer group.",
     "Check the coordinator, and the other members with `weir group describe`."},
    {PROBLEM_UNREADABLE, false, "partition_unreadable", "A partition cannot be read.",
     "Check its leader and the ACLs that `weir check` lists."},
    {PROBLEM_PARKING, false, "retry_topic_unreadable",
     "The retry lane's progress cannot be read, so parked keys and new partitions wait.",
     "Check the retry topic, and the ACLs that `weir check` lists."},
    {PROBLEM_COMMIT, false, "commits_failing",
     "Commits are not getting through, so a restart would repeat records.",
     "Check the group's coordinator. During a rebalance this passes by itself."},
};

static bool name_problems(struct rule_context *context, const struct problems *problems) {
    bool stopped = false;
    for (const struct plain_rule *rule = plain_rules; rule < plain_rules + COUNT_OF(plain_rules);
         rule++) {
        const char *text = problems_find(problems, rule->kind);
        if (text != NULL) {
            conclude(context, rule->code, "%s", rule->cause);
            advise(context, "%s", rule->advice);
            context->last->error = text;
            stopped |= rule->stops_work;
        }
    }
    return stopped;
}

static bool find_drain(struct rule_context *context) {
    if (strcmp(context->snapshot->state, "drained") != 0) {
        return false;
    }
    conclude(context, "drained", "The instance is drained: it starts no records.");
    return advise(context, "Stop it, or run `weir resume`.");
}

static bool find_pause(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    size_t paused = 0;
    for (size_t i = 0; i < lane->partition_count; i++) {
        paused += lane->partitions[i].paused;
    }
    if (strcmp(context->snapshot->state, "running") != 0 ||
        (paused == 0 && !lane->metrics.paused)) {
        return false;
    }
    conclude(context, "paused", "Paused by command: %zu of its %zu partitions.", paused,
             lane->partition_count);
    advise(context, "Run `weir resume`.");
    return paused == lane->partition_count;
}

/* Only a success lets the breaker open anew, so the dependency is up. */
static bool breaker_flaps(const struct lane_view *lane) {
    return lane->trend.breaker_opens >= FLAPS;
}

static bool find_outage(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    const char *store_problem = problems_find(&lane->problems, PROBLEM_STORE);
    if (store_problem != NULL) {
        conclude(context, "store_down", "Outage: %s gives no answer, so records wait.",
                 context->snapshot->store == STORE_REDIS ? "Redis" : "the Postgres database");
        context->last->error = store_problem;
        return advise(context, "Bring it back. No attempts are spent, and work resumes by itself.");
    }
    if (lane->breaker != BREAKER_OPEN || breaker_flaps(lane)) {
        return false;
    }
    conclude(context, "outage",
             "Outage: something that the handler needs, such as its database, is down. The breaker "
             "is open, and one record at a time probes it.");
    const struct partition_view *witness = oldest_where(lane, has_error);
    context->last->error = witness != NULL ? witness->holder.error : NULL;
    return advise(context, "Bring it back; the lane then resumes by itself. More workers or a "
                           "restart will not help.");
}

static void find_damage(struct rule_context *context) {
    const struct partition_view *held = context->lane->partitions;
    const struct partition_view *end = held + context->lane->partition_count;
    while (held < end && held->damage == NULL) {
        held++;
    }
    if (held == end) {
        return;
    }
    conclude(context, held->may_be_too_large ? "batch_too_large" : "batch_damaged",
             "%s[%d] is held at offset %" PRId64 ", where a batch %s.", held->topic,
             held->partition, held->damaged_offset,
             held->may_be_too_large ? "decompresses to more than weir allows, or not at all"
                                    : "is damaged");
    context->last->error = held->damage;
    advise(context, "%s, or give up its records with `weir skip %s %d %" PRId64 "`.",
           held->may_be_too_large ? "Raise [kafka] receive.message.max.bytes and restart"
                                  : "Move the partition's leader to a sound replica",
           held->topic, held->partition, held->damaged_offset);
}

static bool find_refused_forward(struct rule_context *context) {
    const struct snapshot *snapshot = context->snapshot;
    const struct partition_view *held = oldest_where(context->lane, is_obstructed);
    if (held == NULL) {
        return false;
    }
    const struct holder *holder = &held->holder;
    struct error where;
    error_set(&where, "%s[%d] is held at offset %" PRId64, held->topic, held->partition,
              holder->offset);
    const char *advice =
        "Check that the topic exists, its ACLs and its max.message.bytes. Nothing is "
        "lost: the write is repeated until it succeeds.";
    if (holder->destination == TO_DLQ) {
        conclude(context, "dlq_refuses", "The dead-letter topic %s is not taking writes, so %s.",
                 snapshot->dlq_topic, where.text);
    } else if (holder->destination != TO_RETRY) {
        conclude(context, "output_refuses",
                 "A topic is not taking the records that the handler emitted, so %s.", where.text);
    } else if (context->lane->metrics.parked_keys < snapshot->most_parked_keys) {
        conclude(context, "retry_refuses", "The retry topic %s is not taking writes, so %s.",
                 snapshot->retry_topic, where.text);
    } else {
        conclude(context, "parking_full", "No more keys can be parked, so %s.", where.text);
        advice = "See that the retry lane runs and keeps up, or raise [retry] parked.keys.";
    }
    cite_holder(context, holder);
    return advise(context, "%s", advice);
}

static bool find_waiting_for_retries(struct rule_context *context, bool stopped) {
    const struct snapshot *snapshot = context->snapshot;
    const struct lane_view *lane = context->lane;
    if (lane->id != LANE_MAIN || snapshot->retry_topic == NULL) {
        return false;
    }
    const struct partition_view *held = oldest_where(lane, is_parked);
    if (snapshot->retry_members == 0) {
        conclude(context, "retry_lane_absent",
                 "The retry lane is not running: group %s has no members. Records in %s are not "
                 "retried, and their keys stay parked (%s now).",
                 snapshot->retry_group, snapshot->retry_topic,
                 phrase_count(lane->metrics.parked_keys).text);
        advise(context, "Start `weir run --lane retry` with the same config, or run both lanes.");
    } else if (held != NULL) {
        conclude(context, "key_parked",
                 "%s[%d] is held at offset %" PRId64 " because an earlier record of the same key "
                 "is still being retried.%s",
                 held->topic, held->partition, held->holder.offset,
                 stopped ? "" : " Other keys go on.");
        cite_holder(context, &held->holder);
        advise(context, "Look at the retry lane's status for that record and its error.");
    }
    return held != NULL;
}

/* Why the adaptive limit is held down, or LIMIT_FIXED if it is not. An app that refuses calls has
 * the limit rise and fall every few seconds, which is one state to whoever watches. */
static enum limit_reason what_holds_limit(const struct lane_view *lane) {
    enum limit_reason reason = lane->limit_reason;
    bool fell = reason == LIMIT_SLOW || reason == LIMIT_TIMEOUTS || reason == LIMIT_OVERLOAD;
    if (fell && lane->metrics.concurrency_limit < lane->most_calls) {
        return reason;
    }
    return lane->trend.was_overloaded ? LIMIT_OVERLOAD : LIMIT_FIXED;
}

static bool advise_scaling(struct rule_context *context) {
    return advise(context, what_holds_limit(context->lane) == LIMIT_TIMEOUTS
                               ? "Scale the app, or find what makes its calls hang. More workers "
                                 "will not help, nor will a longer deadline unless one call alone "
                                 "needs it."
                               : "Scale the app, or what it depends on; the limit then rises by "
                                 "itself. More workers or a longer deadline will not help.");
}

static bool find_overdue(struct rule_context *context) {
    static const char *const held[] = {[ORDERING_KEY] = "its key",
                                       [ORDERING_PARTITION] = "its partition",
                                       [ORDERING_NONE] = "its record"};
    const struct lane_view *lane = context->lane;
    int64_t count = lane->metrics.overdue_calls;
    if (count == 0) {
        return false;
    }
    conclude(context, "calls_overdue",
             "%s %s past the deadline, and the app may still be working. Each holds %s, but no "
             "worker, until the app answers or [%s] grace ends.",
             phrase_count(count).text, count == 1 ? "request is" : "requests are",
             held[context->snapshot->ordering], lane->name);
    return advise(context, "Find what the app is waiting for. A late success still counts.");
}

static bool find_failing_handler(struct rule_context *context) {
    const struct trend *trend = &context->lane->trend;
    int64_t bad = trend->failed + trend->timed_out;
    /* The retry lane sees mostly failures even when all is well. */
    if (context->lane->id != LANE_MAIN || bad < CALLS_TO_JUDGE_BY || bad <= trend->succeeded) {
        return false;
    }
    bool slow = trend->timed_out > trend->failed;
    conclude(context, slow ? "calls_timing_out" : "calls_failing",
             "Most calls %s: %s of the last %s.", slow ? "overrun the deadline" : "fail",
             phrase_count(bad).text, phrase_count(bad + trend->succeeded).text);
    if (slow && what_holds_limit(context->lane) != LIMIT_FIXED) {
        return advise_scaling(context);
    }
    return advise(context, slow ? "Find what slows the handler, or raise [main] deadline."
                                : "The log has the errors. If a release caused them, roll it back; "
                                  "`weir pause` keeps records from spending attempts meanwhile.");
}

static bool find_poison(struct rule_context *context) {
    const struct partition_view *held = oldest_where(context->lane, keeps_failing);
    if (held != NULL) {
        conclude(context, "poison_record",
                 "A poison record: %s[%d] is held at offset %" PRId64
                 ", which has failed %d of its %" PRId64 " attempts.",
                 held->topic, held->partition, held->holder.offset, held->holder.attempts,
                 context->snapshot->attempts);
    } else if ((held = oldest_where(context->lane, stays_unavailable)) != NULL) {
        conclude(context, "record_unavailable",
                 "%s[%d] is held at offset %" PRId64 ", for which the handler keeps reporting "
                 "that a dependency is down. That spends no attempts.",
                 held->topic, held->partition, held->holder.offset);
    } else {
        return false;
    }
    cite_holder(context, &held->holder);
    return advise(context,
                  "Fix the cause of its error, or dead-letter it now with `weir skip %s %d %" PRId64
                  "`.",
                  held->topic, held->partition, held->holder.offset);
}

static void find_evictions(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    for (size_t i = 0; i < lane->rebalance_count; i++) {
        int64_t ago_ms = context->snapshot->now_ms - lane->rebalances[i].ended_at_ms;
        if (lane->rebalances[i].cause == CAUSE_EVICTED && ago_ms < HOUR_MS) {
            conclude(context, "evicted", "The group went on without this member %s ago.",
                     phrase_duration(ago_ms).text);
            advise(context, "Look for a network cut or a frozen process, or raise [kafka] "
                            "session.timeout.ms.");
            return;
        }
    }
}

static void find_dead_letters(struct rule_context *context) {
    const struct snapshot *snapshot = context->snapshot;
    int64_t count = 0;
    int64_t ago_ms = NEVER;
    for (size_t i = 0; i < snapshot->lane_count; i++) {
        const struct lane_view *lane = &snapshot->lanes[i];
        if (lane->metrics.records_dead_lettered_total > 0) {
            count += lane->metrics.records_dead_lettered_total;
            ago_ms = MIN(ago_ms, snapshot->now_ms - lane->dead_lettered_at_ms);
        }
    }
    if (ago_ms < DEAD_LETTER_NEWS_MS) {
        conclude(context, "dead_letters",
                 "Poison records were dead-lettered to %s: %s since the start, the last %s ago.",
                 snapshot->dlq_topic, phrase_count(count).text, phrase_duration(ago_ms).text);
        advise(context, "`weir dlq summary` shows why, and `weir dlq replay` runs them again.");
    }
}

/* The rules about capacity: which limit keeps a healthy lane from going faster. */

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

/* The records that are running or could be. */
static int64_t count_runnable(const struct lane_view *lane) {
    return lane->metrics.buffered_records - lane->queued_behind_keys - lane->metrics.overdue_calls;
}

static bool find_adaptive_limit(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    int64_t limit = lane->metrics.concurrency_limit;
    double busy = MAX(lane->trend.busy_workers, (double)lane->metrics.busy_workers);
    /* A refusal takes no time, so an app that refuses calls leaves workers idle. */
    bool is_in_the_way = lane->trend.was_overloaded ||
                         (limit < lane->most_calls && busy >= SATURATED * (double)limit &&
                          count_runnable(lane) > limit);
    if (lane->limit_reason == LIMIT_FIXED || !is_in_the_way) {
        return false;
    }
    enum limit_reason reason = what_holds_limit(lane);
    if (reason == LIMIT_FIXED) {
        conclude(context, "limit_rising",
                 "The limit on calls at once is still rising: it is %s, of %s workers.",
                 phrase_count(limit).text, phrase_count(lane->metrics.workers).text);
        return advise(context, "Wait a few seconds. It doubles for as long as the app keeps up.");
    }
    conclude(context, "app_limited",
             "The app can take no more: %s. The limit on calls at once is %s, of %s workers, and "
             "%s records wait.",
             limit_reasons[reason].text, phrase_count(limit).text,
             phrase_count(lane->metrics.workers).text, phrase_count(lane_backlog(lane)).text);
    return advise_scaling(context);
}

static bool find_flapping_breaker(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    if (!breaker_flaps(lane)) {
        return false;
    }
    conclude(context, "breaker_flapping",
             "Calls succeed and go wrong by turns: the breaker has opened %s times in the last %s.",
             phrase_count(lane->trend.breaker_opens).text,
             phrase_duration(lane->trend.span_ms).text);
    return advise(
        context,
        "If what the handler calls is overloaded, scale it, or lower [%s] workers or rate.",
        lane->name);
}

/* The limit falls only once calls near their deadline, so a small app can fill the pool first. */
static bool find_queue_in_app(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    if (lane->best_call_us == 0 || lane->median_call_us < QUEUED * lane->best_call_us) {
        return false;
    }
    conclude(context, "app_queueing",
             "Calls seem to queue in the app: with %s at once they take %s, against %s at best. "
             "%s records wait.",
             phrase_count(lane->most_calls).text, phrase_duration(lane->median_call_us / 1000).text,
             phrase_duration(MAX(lane->best_call_us / 1000, 1)).text,
             phrase_count(lane_backlog(lane)).text);
    return advise(context, "Scale the app, or find what has slowed it. More workers help only if "
                           "it has capacity to spare, and a longer deadline does not.");
}

static bool find_small_pool(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    const struct trend *trend = &lane->trend;
    int64_t workers = lane->most_calls;
    /* A single record that keeps the only worker busy is not waiting for another. */
    if (trend->busy_workers < SATURATED * (double)workers || count_runnable(lane) <= workers) {
        return false;
    }
    if (lane->metrics.overdue_calls > trend->succeeded) {
        return false; /* more workers would only send more requests that hang */
    }
    if (find_queue_in_app(context)) {
        return true;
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

/* Why a lane that nothing stops is behind, if it is. With `held`, a single record is already known
 * to hold a watermark, and only limits of the whole lane are reported. */
static void find_bottleneck(struct rule_context *context, bool held) {
    const struct lane_view *lane = context->lane;
    const struct partition_view *behind = NULL;
    for (size_t i = 0; i < lane->partition_count; i++) {
        const struct partition_view *partition = &lane->partitions[i];
        if (is_behind(context, partition) && (behind == NULL || partition->full)) {
            behind = partition;
        }
    }
    if (behind == NULL || find_rate_limit(context) || find_adaptive_limit(context) ||
        find_flapping_breaker(context) || find_small_pool(context) || held ||
        find_hot_key(context) || find_strict_order(context)) {
        return;
    }
    if (behind->full &&
        (count_runnable(lane) <= 2 * lane->metrics.workers || waits_by_design(lane, behind))) {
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

static void diagnose_lane(struct rule_context *context, bool stopped) {
    stopped |= name_problems(context, &context->lane->problems);
    stopped |= find_pause(context);
    find_damage(context);
    bool outage = find_outage(context);
    bool held = find_refused_forward(context);
    held |= find_waiting_for_retries(context, stopped || outage);
    held |= find_overdue(context);
    if (!outage && !find_failing_handler(context)) {
        held |= find_poison(context);
        if (!stopped) {
            find_bottleneck(context, held);
        }
    }
    find_evictions(context);
}

void diagnose(const struct snapshot *snapshot, struct diagnosis *diagnosis) {
    struct rule_context context = {.snapshot = snapshot, .diagnosis = diagnosis};
    diagnosis->count = 0;
    bool stopped = name_problems(&context, &snapshot->problems);
    stopped |= find_drain(&context);
    for (size_t i = 0; i < snapshot->lane_count; i++) {
        context.lane = &snapshot->lanes[i];
        diagnose_lane(&context, stopped);
    }
    context.lane = NULL;
    find_dead_letters(&context);
}
