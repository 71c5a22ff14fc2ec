#include "base/clock.h"
#include "config/config.h"

struct lane_settings config_lane_settings(const struct config *config, enum lane_id id) {
    const struct lane_config *lane = &config->lanes[id];
    struct scheduler_settings scheduling = {
        .ordering = config->ordering,
        .buffer = {lane->buffer_records, lane->buffer_bytes},
        .workers = lane->workers,
        .rate = lane->rate,
        .breaker = lane->breaker,
    };
    struct router_settings routing = {
        .group = config->lanes[LANE_MAIN].group,
        .reads_retry_topic = id == LANE_RETRY,
        .retries_in_place = id == LANE_RETRY || config->retry.topic == NULL ||
                            config->ordering == ORDERING_PARTITION,
        .attempts = (int32_t)config->attempts,
        .backoff = {config->backoff.ms, config->backoff.count, (unsigned)clock_wall_ms()},
        .parked_keys = config->parked_keys,
        .commit_interval_ms = config->commit_interval_ms,
    };
    return (struct lane_settings){
        .id = id,
        .group = lane->group,
        .topics = config->topics,
        .retry_topic = config->retry.topic,
        .dlq_topic = config->dlq.topic,
        .commit_mode = config->commit_mode,
        .deadline_ms = lane->deadline_ms,
        .grace_ms = lane->grace_ms,
        .revoke_drain_ms = config->revoke_drain_ms,
        .identity_rule = config->dedup_store != STORE_NONE ? config->identity_rule : NULL,
        .scheduling = scheduling,
        .routing = routing,
    };
}
