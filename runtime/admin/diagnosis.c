/* Each rule looks for one cause. Those that stop a lane outright come first, and when one of them
 * holds, nothing is said about capacity: more workers do not help against an outage. The rules
 * about a handler run for each route, on a view of the lane that is narrowed to it. */
#include "admin/diagnosis.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "admin/table.h"

#define CALLS_TO_JUDGE_BY 20
#define DEAD_LETTER_NEWS_MS 300000
#define HOUR_MS 3600000
#define SLOW_WRITE_MS 1000
/* A pool or a rate counts as used up from this share on. */
#define SATURATED 0.8
/* A pool is sized to be this busy, which leaves room to catch up. */
#define TARGET_LOAD 0.7
/* Calls that take this many times their best seem to queue. Chance alone makes up less. */
#define QUEUED 3
/* An outage opens the breaker once, and a shaky recovery may once more. */
#define FLAPS 3
/* Fewer records that stay unavailable are looked at one by one. */
#define REFUSED_RECORDS 3

/* What the rules share. A rule returns whether it found its cause. */
struct rule_context {
    const struct snapshot *snapshot;
    const struct lane_view *lane;    /* NULL while it is about the instance */
    const struct route_view *route;  /* NULL unless the lane is narrowed to one of several */
    bool is_stopped[ROUTES_MAX + 1]; /* for each route: no more is to be said about it */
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
    if (waits_for_resume(lane, partition)) {
        return PARTITION_PAUSED;
    }
    /* A call that has had no trouble may use its whole deadline. */
    bool in_call = partition->has_holder && holder->state == TASK_RUNNING &&
                   holder->error == NULL && holder->setbacks == 0;
    const struct route_view *route = lane_view_route(lane, holder->route);
    int64_t call_limit_ms = route != NULL ? route->call_limit_ms : lane->call_limit_ms;
    int64_t patience_ms = MAX(STALLED_AFTER_MS, in_call ? call_limit_ms : 0);
    if (snapshot->now_ms - partition->moved_at_ms >= patience_ms) {
        return PARTITION_STALLED;
    }
    int64_t late_ms = lane->id == LANE_RETRY ? -holder->due_in_ms : holder->age_ms;
    bool overflows = partition->full && partition->end > partition->position;
    bool is_left = holder->in_log && holder->state != TASK_WAITING;
    return overflows || is_left || (partition->has_holder && late_ms >= LAGGING_AFTER_MS)
               ? PARTITION_LAGGING
               : PARTITION_RUNNING;
}

/* Adds a conclusion about the lane, which the next two complete. */
PRINTF_LIKE(3)
static void conclude(struct rule_context *context, const char *code, const char *format, ...) {
    struct diagnosis *diagnosis = context->diagnosis;
    context->last = diagnosis->count < MOST_CONCLUSIONS ? &diagnosis->items[diagnosis->count++]
                                                        : &context->overflow;
    *context->last =
        (struct conclusion){.code = code,
                            .lane = context->lane != NULL ? context->lane->name : NULL,
                            .route = context->route != NULL ? context->route->name : NULL};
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
    const struct route_view *route = lane_view_route(context->lane, holder->route);
    context->last->route = route != NULL ? route->name : NULL;
    context->last->tenant = holder->has_tenant ? &holder->tenant : NULL;
    context->last->key = &holder->key;
    context->last->error = holder->obstacle != NULL ? holder->obstacle : holder->error;
}

/* The setting that limits the lane in that route, which may be NULL. Of the retry lane's limits, a
 * route has only a deadline of its own. */
static struct error setting_name(const struct rule_context *context, const struct route_view *route,
                                 const char *key) {
    bool is_main = context->lane->id == LANE_MAIN;
    struct error name;
    if (route != NULL && strcmp(route->name, DEFAULT_ROUTE) != 0 &&
        (is_main || strcmp(key, "deadline") == 0)) {
        error_set(&name, "[route.%s] %s%s", route->name, is_main ? "" : "retry.", key);
    } else {
        error_set(&name, "[%s] %s", context->lane->name, key);
    }
    return name;
}

static const char *subject(const struct rule_context *context) {
    return context->route != NULL ? "route" : "lane";
}

/* `name` may be empty. */
static bool concerns(const struct rule_context *context, const char *name) {
    return context->route == NULL || strcmp(context->route->name, name) == 0;
}

enum route_rule_kind {
    ABOUT_ANY, /* it also runs on a route that is stopped */
    ABOUT_RUNNING,
    STOPS_ROUTE,
};

/* Returns whether the rule found its cause in any route. */
static bool for_each_route(struct rule_context *context, bool (*rule)(struct rule_context *),
                           enum route_rule_kind kind) {
    const struct lane_view *whole = context->lane;
    bool found = false;
    for (size_t i = 0; i < MAX(whole->route_count, 1); i++) {
        context->route = has_routes(whole) ? &whole->routes[i] : NULL;
        struct lane_view narrow =
            has_routes(whole) ? lane_view_narrowed(whole, context->route) : *whole;
        context->lane = &narrow;
        if ((kind == ABOUT_ANY || !context->is_stopped[i]) && rule(context)) {
            found = true;
            context->is_stopped[i] |= kind == STOPS_ROUTE;
        }
        context->lane = whole;
    }
    context->route = NULL;
    return found;
}

/* Of the partitions that pass the test, the one whose holder has waited longest; or NULL. */
static const struct partition_view *oldest_where(const struct rule_context *context,
                                                 bool (*test)(const struct holder *)) {
    const struct lane_view *lane = context->lane;
    const struct partition_view *found = NULL;
    for (size_t i = 0; i < lane->partition_count; i++) {
        const struct partition_view *partition = &lane->partitions[i];
        if (partition->has_holder && !partition->paused &&
            concerns(context, partition->holder.route) && test(&partition->holder) &&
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
           holder->state != TASK_STAGED && !holder->in_log && !holder->tenant_is_down;
}

static bool stays_unavailable(const struct holder *holder) {
    return holder->setbacks >= 2 && holder->destination == TO_NOWHERE && !holder->tenant_is_down;
}

static bool is_parked(const struct holder *holder) {
    return holder->state == TASK_HELD && holder->age_ms >= LAGGING_AFTER_MS;
}

static bool stays_undecoded(const struct holder *holder) {
    return holder->state == TASK_UNDECODED && holder->age_ms >= LAGGING_AFTER_MS;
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
     "The handler's host is opening, and none of its records starts until it has.",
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
    {PROBLEM_BACKLOG, false, "backlog_unreadable",
     "The records that were left in the log cannot be fetched again, so they wait.",
     "Check the partition's leader and the ACLs that `weir check` lists. weir keeps trying."},
    {PROBLEM_COMMIT, false, "commits_failing",
     "Commits are not getting through, so a restart would repeat records.",
     "Check the group's coordinator. During a rebalance this passes by itself."},
};

/* One of the route that the rules are about, or else of no route. */
static const char *find_problem(const struct rule_context *context, const struct problems *problems,
                                enum problem_kind kind) {
    const char *route = context->route != NULL ? context->route->name : "";
    for (size_t i = 0; i < problems->count; i++) {
        if (problems->items[i].kind == kind && strcmp(problems->items[i].route, route) == 0) {
            return problems->items[i].text;
        }
    }
    return NULL;
}

static bool name_problems(struct rule_context *context, const struct problems *problems) {
    bool stopped = false;
    for (const struct plain_rule *rule = plain_rules; rule < plain_rules + COUNT_OF(plain_rules);
         rule++) {
        const char *text = find_problem(context, problems, rule->kind);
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

static bool find_halted_route(struct rule_context *context) {
    const struct route_view *route = context->route;
    if (route == NULL) {
        return false;
    }
    bool stopped = name_problems(context, &context->lane->problems);
    if (!route->metrics.paused) {
        return stopped;
    }
    conclude(context, "route_paused",
             "Paused by command, with %s of its records in memory. Later records of their keys "
             "wait too, in any route.",
             phrase_count(route->metrics.buffered_records).text);
    return advise(context, "Run `weir resume --route %s`.", route->name);
}

/* Without a problem, records wait only for the moment that a fetch takes. */
static bool find_registry_wait(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    const char *problem = problems_find(&lane->problems, PROBLEM_REGISTRY);
    const struct partition_view *held = oldest_where(context, stays_undecoded);
    if (problem == NULL && held == NULL) {
        return false;
    }
    conclude(context, problem != NULL ? "registry_down" : "registry_slow",
             "%s, so records wait for their schemas (%s now). Records of known schemas go on, "
             "unless they must stay behind one that waits.",
             problem != NULL ? "Outage: the schema registry gives no schemas"
                             : "The schema registry is slow, or is asked for many schemas",
             phrase_count(lane->metrics.undecoded_records).text);
    context->last->error = problem;
    return advise(context, "`weir check` tests [schema] registry and its login. No attempts are "
                           "spent, and work resumes by itself.");
}

/* Only a success lets the breaker open anew, so the dependency is up. */
static bool breaker_flaps(const struct lane_view *lane) {
    return lane->trend.breaker_opens >= FLAPS;
}

static bool find_store_outage(struct rule_context *context) {
    const char *store_problem = problems_find(&context->lane->problems, PROBLEM_STORE);
    if (store_problem == NULL) {
        return false;
    }
    conclude(context, "store_down", "Outage: %s gives no answer, so records wait.",
             context->snapshot->store == STORE_REDIS ? "Redis" : "the Postgres database");
    context->last->error = store_problem;
    return advise(context, "Bring it back. No attempts are spent, and work resumes by itself.");
}

static bool find_outage(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    if (lane->breaker != BREAKER_OPEN || breaker_flaps(lane)) {
        return false;
    }
    conclude(context, "outage",
             "Outage: something that the handler needs, such as its database, is down. The breaker "
             "is open, and one record at a time probes it.");
    const struct partition_view *witness = oldest_where(context, has_error);
    context->last->error = witness != NULL ? witness->holder.error : NULL;
    return advise(context,
                  "Bring it back; the %s then resumes by itself. More workers or a "
                  "restart will not help.",
                  subject(context));
}

/* Whether the partitions are still read past whoever is in trouble. */
static const char *effect_on_others(const struct lane_view *lane) {
    bool is_blocked = problems_find(&lane->problems, PROBLEM_BACKLOG_LIMIT) != NULL;
    for (size_t i = 0; i < lane->partition_count && lane->metrics.backlog_limit_records == 0; i++) {
        is_blocked |= lane->partitions[i].full;
    }
    return is_blocked ? "There is no room to read past them, so other tenants wait too."
                      : "Other tenants do not wait for them.";
}

static void cite_tenant(struct rule_context *context, const struct tenant_view *tenant) {
    const struct route_view *route = lane_view_route(context->lane, tenant->route);
    context->last->route = route != NULL ? route->name : NULL;
    context->last->tenant = &tenant->tenant;
}

/* The first that passes the test, in a route of which there is more to say; or NULL. */
static const struct tenant_view *tenant_where(const struct rule_context *context,
                                              bool (*test)(const struct tenant_view *)) {
    const struct lane_view *lane = context->lane;
    for (size_t i = 0; i < lane->tenant_count; i++) {
        const struct route_view *route = lane_view_route(lane, lane->tenants[i].route);
        if (test(&lane->tenants[i]) &&
            !context->is_stopped[route != NULL ? route - lane->routes : 0]) {
            return &lane->tenants[i];
        }
    }
    return NULL;
}

static bool is_down(const struct tenant_view *tenant) {
    return tenant->breaker == BREAKER_OPEN;
}

static bool floods(const struct tenant_view *tenant) {
    return !is_down(tenant) && (tenant->backlog > 0 || tenant->is_limited);
}

static bool find_down_tenant(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    const struct tenant_view *tenant = tenant_where(context, is_down);
    if (tenant == NULL) {
        return false;
    }
    struct error which = {"A tenant is down"};
    if (lane->metrics.tenants_down > 1) {
        error_set(&which, "%s tenants are down. Of this one",
                  phrase_count(lane->metrics.tenants_down).text);
    }
    conclude(context, "tenant_down",
             "%s: its breaker is open, and its records wait (%s) while one at a time probes. %s",
             which.text, phrase_count(tenant->buffered + tenant->backlog).text,
             effect_on_others(lane));
    cite_tenant(context, tenant);
    context->last->error = tenant->error;
    return advise(context, "Mend what its calls need; it then resumes by itself. The commit cannot "
                           "pass its records, so the topic's retention must outlast the wait.");
}

static bool find_flood(struct rule_context *context) {
    const struct tenant_view *tenant = tenant_where(context, floods);
    if (tenant == NULL) {
        return false;
    }
    conclude(context, tenant->is_limited ? "tenant_limited" : "tenant_behind",
             "%s: %s of its records wait, %s of them left in the log. %s",
             tenant->is_limited ? "A tenant runs at its limit" : "A tenant floods the lane",
             phrase_count(tenant->buffered + tenant->backlog).text,
             phrase_count(tenant->backlog).text, effect_on_others(context->lane));
    cite_tenant(context, tenant);
    return advise(context, tenant->is_limited
                               ? "Raise [tenant] workers or rate, if it should go faster."
                               : "Nothing, unless it must finish sooner: it gets the workers that "
                                 "others leave. The topic's retention must outlast it.");
}

static bool find_backlog_limit(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    if (problems_find(&lane->problems, PROBLEM_BACKLOG_LIMIT) == NULL) {
        return false;
    }
    if (lane->metrics.backlog_records >= lane->metrics.backlog_limit_records) {
        conclude(context, "backlog_full",
                 "The backlog is full, with %s records, so new records wait behind it.",
                 phrase_count(lane->metrics.backlog_records).text);
        return advise(context, "Mend what holds it up, or raise [%s] backlog.records and restart.",
                      lane->name);
    }
    conclude(context, "too_many_behind",
             "More tenants are behind in one partition than a commit can name, so the others wait "
             "for them.");
    return advise(context, "Mend those that are down, add workers, or spread the tenants over more "
                           "partitions. Nothing is lost or reordered.");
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
    const struct partition_view *held = oldest_where(context, is_obstructed);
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
    const struct partition_view *held = oldest_where(context, is_parked);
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
             "worker, until the app answers or %s ends.",
             phrase_count(count).text, count == 1 ? "request is" : "requests are",
             held[context->snapshot->ordering],
             setting_name(context, context->route, "grace").text);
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
    const struct route_view *route = context->route;
    if (slow) {
        return advise(context, "Find what slows the handler, or raise %s.",
                      setting_name(context, route, "deadline").text);
    }
    return advise(context,
                  "The log has the errors. If a release caused them, roll it back; "
                  "`weir pause%s%s` keeps records from spending attempts meanwhile.",
                  route != NULL ? " --route " : "", route != NULL ? route->name : "");
}

static bool find_refusal(struct rule_context *context) {
    const struct refusal *refusal = &context->lane->refusal;
    if (refusal->records < REFUSED_RECORDS || !concerns(context, refusal->route)) {
        return false;
    }
    conclude(context, "status_unavailable",
             "At least %s records keep getting HTTP %d while others succeed. That status means "
             "\"unavailable\", so each is tried many times before it is dead-lettered.",
             phrase_count(refusal->records).text, refusal->status);
    struct error setting = {"[handler] status.reject"};
    if (context->route != NULL && strcmp(refusal->route, DEFAULT_ROUTE) != 0) {
        error_set(&setting, "[route.%s] handler.status.reject", refusal->route);
    }
    return advise(context,
                  "If it means that the record is bad, add %d to %s, which dead-letters "
                  "it at once.",
                  refusal->status, setting.text);
}

static bool find_poison(struct rule_context *context) {
    const struct partition_view *held = oldest_where(context, keeps_failing);
    if (held != NULL) {
        conclude(context, "poison_record",
                 "A poison record: %s[%d] is held at offset %" PRId64
                 ", which has failed %d of its %" PRId64 " attempts.",
                 held->topic, held->partition, held->holder.offset, held->holder.attempts,
                 context->route != NULL ? context->route->attempts : context->snapshot->attempts);
    } else if (find_refusal(context)) {
        return true;
    } else if ((held = oldest_where(context, stays_unavailable)) != NULL) {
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
    int64_t count = 0, holding = 0;
    int64_t ago_ms = NEVER;
    for (size_t i = 0; i < snapshot->lane_count; i++) {
        const struct lane_view *lane = &snapshot->lanes[i];
        holding = MAX(holding, lane->metrics.holding_letters);
        if (lane->metrics.records_dead_lettered_total > 0) {
            count += lane->metrics.records_dead_lettered_total;
            ago_ms = MIN(ago_ms, snapshot->now_ms - lane->dead_lettered_at_ms);
        }
    }
    if (holding > 0) {
        conclude(context, "keys_held",
                 "Open dead letters in %s hold their keys (%s), so later records of those keys "
                 "become letters too.",
                 snapshot->dlq_topic, phrase_count(holding).text);
        advise(context, "`weir dlq summary` shows why. After a fix, `weir dlq replay` runs them in "
                        "order; `weir dlq discard` gives them up.");
    } else if (ago_ms < DEAD_LETTER_NEWS_MS) {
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

static bool is_imbalanced(const struct rule_context *context) {
    return context->lane->id == LANE_MAIN && context->snapshot->imbalance.topic[0] != '\0';
}

/* A further instance might get no more of the busy topic than the idle ones have. */
static const char *or_add_instances(const struct rule_context *context) {
    return is_imbalanced(context) ? "" : ", or add instances";
}

static void find_imbalance(struct rule_context *context) {
    const struct imbalance *imbalance = &context->snapshot->imbalance;
    if (!is_imbalanced(context)) {
        return;
    }
    conclude(context, "imbalance",
             "An imbalance: this instance has %s of the %s partitions of %s, which is busy, while "
             "%s other %s little to do. The assignor evens out all topics together, not each.",
             phrase_count(imbalance->held).text, phrase_count(imbalance->partitions).text,
             imbalance->topic, phrase_count(imbalance->idle_members).text,
             imbalance->idle_members == 1 ? "instance has" : "instances have");
    advise(context, "Set [kafka] %s = range, which splits each topic evenly, and %s.",
           imbalance->broker_assigns ? "group.remote.assignor" : "partition.assignment.strategy",
           imbalance->broker_assigns ? "restart the instances"
                                     : "stop every instance before you start one with it");
}

static bool find_rate_limit(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    const struct trend *trend = &lane->trend;
    int64_t calls = trend->succeeded + trend->failed + trend->timed_out;
    if (lane->rate == 0 || per_second(trend, calls) < SATURATED * (double)lane->rate) {
        return false;
    }
    conclude(context, "rate_limited", "The %s runs at its limit of %s records a second.",
             subject(context), phrase_count(lane->rate).text);
    return advise(context, "Raise %s, if what the handler calls can take more.",
                  setting_name(context, context->route, "rate").text);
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
    return advise(context,
                  "If what the handler calls is overloaded, scale it, or lower %s or rate.",
                  setting_name(context, context->route, "workers").text);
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
    if (workers == 0 || trend->busy_workers < SATURATED * (double)workers ||
        count_runnable(lane) <= workers) {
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
    struct error setting = setting_name(context, context->route, "workers");
    if (context->snapshot->store == STORE_POSTGRES) {
        return advise(context,
                      "Raise [postgres] connections to about %" PRId64 ", with at least as many "
                      "%s, if the database can take more.",
                      size, setting.text);
    }
    return advise(context, "Raise %s to about %" PRId64 "%s.", setting.text, size,
                  or_add_instances(context));
}

static bool find_hot_key(struct rule_context *context) {
    const struct lane_view *lane = context->lane;
    for (const struct hot_key *hot = lane->hot_keys; hot < lane->hot_keys + lane->hot_key_count;
         hot++) {
        const struct partition_view *partition = &lane->partitions[hot->partition];
        int64_t in_memory = partition->unfinished - partition->backlog;
        if (2 * hot->records >= in_memory && is_behind(context, partition)) {
            conclude(context, "hot_key",
                     "A hot key: %s of the %s records in memory for %s[%d] have the same key, and "
                     "must run one at a time.",
                     phrase_count(hot->records).text, phrase_count(in_memory).text,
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

static bool find_limit(struct rule_context *context) {
    return find_rate_limit(context) || find_adaptive_limit(context) ||
           find_flapping_breaker(context) || find_small_pool(context);
}

/* `route` is NULL if there is only the default. */
static void advise_on_slow_call(struct rule_context *context, const struct route_view *route) {
    const struct route_view *own = context->lane->route_count == 1 ? context->lane->routes : route;
    advise(
        context,
        own != NULL && own->outlasts_deadline
            ? "Other keys go on. At %s the request becomes overdue, and it goes on through `grace`."
            : "Other keys go on, and %s ends the call.",
        setting_name(context, route, "deadline").text);
}

/* A write has no obstacle until it times out, which is how one to a missing topic ends. */
static bool find_waiting_write(struct rule_context *context, const struct partition_view *behind) {
    const struct holder *holder = &behind->holder;
    if (!behind->has_holder || holder->destination == TO_NOWHERE || holder->state == TASK_STAGED ||
        -holder->due_in_ms < SLOW_WRITE_MS) {
        return false;
    }
    conclude(context, "write_waiting",
             "%s[%d] is held at offset %" PRId64 " by a write that Kafka has not acknowledged: %s.",
             behind->topic, behind->partition, holder->offset,
             holder->destination == TO_DLQ     ? "its dead letter"
             : holder->destination == TO_RETRY ? "its copy for the retry topic"
                                               : "what the handler emitted");
    cite_holder(context, holder);
    return advise(context, "Check that the topic exists, and that its partitions have leaders. "
                           "More workers or instances will not help.");
}

/* Why a lane that nothing stops is behind, if it is. With `held`, a record or a route is already
 * known to hold a watermark, and only the limits of the routes that go on are reported. */
static void find_bottleneck(struct rule_context *context, bool held) {
    const struct lane_view *lane = context->lane;
    const struct partition_view *behind = NULL;
    for (size_t i = 0; i < lane->partition_count; i++) {
        const struct partition_view *partition = &lane->partitions[i];
        if (is_behind(context, partition) && (behind == NULL || partition->full)) {
            behind = partition;
        }
    }
    if (behind == NULL) {
        return;
    }
    bool is_flooded = find_flood(context);
    find_imbalance(context);
    if (for_each_route(context, find_limit, ABOUT_RUNNING) || held ||
        find_waiting_write(context, behind) || find_hot_key(context) ||
        find_strict_order(context) || is_flooded) {
        return;
    }
    if (!behind->full && behind->holder.in_log) {
        conclude(context, "in_backlog",
                 "%s[%d] is held at offset %" PRId64
                 " by a record that is left in the log until %s.",
                 behind->topic, behind->partition, behind->holder.offset,
                 behind->holder.state == TASK_WAITING ? "its next attempt" : "its turn comes");
        cite_holder(context, &behind->holder);
        advise(context, "Other keys go on. The topic's retention must outlast the wait.");
    } else if (behind->full && (count_runnable(lane) <= 2 * lane->metrics.workers ||
                                waits_by_design(lane, behind))) {
        conclude(context, "buffer_full",
                 "The buffer is full while workers are idle, so %s[%d] waits.", behind->topic,
                 behind->partition);
        advise(context, "Raise [%s] buffer.records and buffer.bytes.", lane->name);
    } else if (!behind->full && behind->has_holder && behind->holder.state == TASK_RUNNING) {
        conclude(context, "slow_call",
                 "%s[%d] is held at offset %" PRId64 " by a call that is still running.",
                 behind->topic, behind->partition, behind->holder.offset);
        cite_holder(context, &behind->holder);
        advise_on_slow_call(context, lane_view_route(lane, behind->holder.route));
    } else if (!behind->has_holder) {
        conclude(context, "not_delivered",
                 "Kafka is delivering nothing of %s[%d], although there is room for it.",
                 behind->topic, behind->partition);
        advise(context, "Check the partition's leader, and any quota on this client.");
    } else {
        conclude(context, "behind", "%s records wait, although workers are free.",
                 phrase_count(lane_backlog(lane)).text);
        advise(context, "If that does not shrink, check this process's CPU and the brokers%s.",
               or_add_instances(context));
    }
}

static void diagnose_lane(struct rule_context *context, bool stopped) {
    memset(context->is_stopped, 0, sizeof context->is_stopped);
    stopped |= name_problems(context, &context->lane->problems);
    stopped |= find_pause(context);
    bool held = for_each_route(context, find_halted_route, STOPS_ROUTE);
    find_damage(context);
    bool store_is_down = find_store_outage(context);
    bool outage = store_is_down || for_each_route(context, find_outage, STOPS_ROUTE);
    held |= outage;
    held |= !store_is_down && find_down_tenant(context);
    held |= find_backlog_limit(context);
    held |= problems_find(&context->lane->problems, PROBLEM_BACKLOG) != NULL;
    held |= find_registry_wait(context);
    held |= find_refused_forward(context);
    held |= find_waiting_for_retries(context, stopped || outage);
    held |= for_each_route(context, find_overdue, ABOUT_ANY);
    if (!store_is_down) {
        held |= for_each_route(context, find_failing_handler, STOPS_ROUTE);
        held |= for_each_route(context, find_poison, ABOUT_RUNNING);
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
