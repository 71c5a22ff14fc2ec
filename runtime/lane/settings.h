/* All that a lane needs of the config. It borrows its strings. */
#ifndef WEIR_LANE_SETTINGS_H
#define WEIR_LANE_SETTINGS_H

#include "base/strings.h"
#include "retry/router.h"

enum lane_id {
    LANE_MAIN,
    LANE_RETRY,
    LANE_COUNT,
};

enum commit_mode {
    COMMIT_WATERMARK,
    COMMIT_AT_MOST_ONCE,
    COMMIT_POSTGRES,
    COMMIT_TRANSACTION,
};

/* A plugin's call is cancelled at the configured deadline. An app cannot be stopped, so its request
 * is then only overdue, and is cancelled once the configured grace has passed too. */
struct call_times {
    int64_t overdue_ms; /* 0 for a plugin */
    int64_t cancel_ms;
    int64_t return_ms; /* from a cancellation until the call counts as stuck */
};

/* As it is configured. */
static inline int64_t call_deadline_ms(struct call_times times) {
    return times.overdue_ms > 0 ? times.overdue_ms : times.cancel_ms;
}

/* With no grace, a request is given up at its deadline. */
static inline bool calls_become_overdue(struct call_times times) {
    return times.overdue_ms > 0 && times.overdue_ms < times.cancel_ms;
}

struct lane_settings {
    enum lane_id id;
    const char *group;                   /* G or G.retry */
    struct strings topics;               /* the main lane's names and patterns */
    const char *retry_topic, *dlq_topic; /* the first may be NULL */
    enum commit_mode commit_mode;
    struct call_times times;
    int64_t revoke_drain_ms;
    bool adaptive;
    const struct identity_rule *identity_rule; /* NULL without a `[dedup] id` */
    struct scheduler_settings scheduling;
    struct router_settings routing; /* the lane sets `never_twice` and `transactional` itself */
};

static inline const char *lane_name(enum lane_id id) {
    return id == LANE_MAIN ? "main" : "retry";
}

/* Only the main lane parks keys, and only with key order and a retry topic. */
static inline bool lane_parks_keys(const struct lane_settings *lane) {
    return !lane->routing.retries_in_place && lane->scheduling.ordering == ORDERING_KEY;
}

#endif
