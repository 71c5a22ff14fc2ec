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

struct lane_settings {
    enum lane_id id;
    const char *group;                   /* G or G.retry */
    struct strings topics;               /* the main lane's names and patterns */
    const char *retry_topic, *dlq_topic; /* the first may be NULL */
    enum commit_mode commit_mode;
    int64_t revoke_drain_ms;
    int64_t backlog_records; /* the most; 0 where a commit or the ordering allows none */
    const struct classifier *classifier; /* NULL if every record just goes to the handler */
    bool decodes, delivers_decoded;
    uint64_t framing_digest; /* of what is decoded, which decides what the fields find */
    struct scheduler_settings scheduling;
    struct router_settings routing; /* the lane sets `never_twice` and `transactional` itself */
};

static inline const char *lane_name(enum lane_id id) {
    return id == LANE_MAIN ? "main" : "retry";
}

/* As in a checkpoint. */
static inline uint32_t lane_lag_rules(const struct lane_settings *lane) {
    uint64_t digest =
        lane->classifier != NULL ? lane->classifier->digest + lane->framing_digest : 0;
    return lane->backlog_records > 0
               ? (uint32_t)(digest + 2 * (uint64_t)lane->scheduling.ordering) | 1
               : 0;
}

/* The longest that any call may take to return once it is cancelled. */
static inline int64_t lane_return_ms(const struct lane_settings *lane) {
    int64_t longest_ms = 0;
    for (size_t i = 0; i < lane->scheduling.route_count; i++) {
        longest_ms = MAX(longest_ms, lane->scheduling.routes[i].times.return_ms);
    }
    return longest_ms;
}

/* Only the main lane parks keys, and only with key order and a retry topic. */
static inline bool lane_parks_keys(const struct lane_settings *lane) {
    return !lane->routing.retries_in_place && lane->scheduling.ordering == ORDERING_KEY;
}

#endif
