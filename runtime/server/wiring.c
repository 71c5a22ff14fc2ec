#include "server/wiring.h"

#include "base/clock.h"

int wiring_open(struct wired_lane *wired, struct cluster *cluster, enum lane_id id,
                struct error *error) {
    const struct config *config = cluster->config;
    struct lane_settings settings = config_lane_settings(config, id);
    struct ports ports = {
        .consumer = &wired->consumer.port,
        .offsets = &wired->consumer.offsets.port,
        .producer = &wired->producer.port,
        .retries = &wired->retries.port,
        .second_reader = &wired->second_reader.port,
        .inspector = &wired->inspector.port,
        .executor = &wired->pools.port,
        .gate = config->dedup_store == STORE_REDIS ? &wired->gate.port : NULL,
    };
    struct lane *lane = lane_open(&settings, &ports, cluster->health, clock_now_ms());
    *wired = (struct wired_lane){id, .lane = lane};
    if (((lane_parks_keys(&settings) || config->holds_keys) &&
         retry_reader_open(&wired->retries, cluster, lane, error) != 0) ||
        consumer_open(&wired->consumer, cluster, id, lane, error) != 0) {
        return -1;
    }
    if (config->holds_keys) {
        dlq_watch_open(&wired->letters, config);
        wired->retries.letters = &wired->letters.source;
    }
    kafka_producer_open(&wired->producer, cluster, &wired->consumer.offsets.transactor);
    second_reader_open(&wired->second_reader, cluster, lane);
    inspector_open(&wired->inspector, cluster->loop, config, id, lane);
    generations_open(&wired->pools, cluster->loop, config, id, lane);
    if (ports.gate != NULL) {
        redis_gate_open(&wired->gate, cluster->loop, config, lane);
    }
    return 0;
}

void wiring_free(struct wired_lane *wired) {
    if (wired->gate.redis != NULL) {
        redis_close(wired->gate.redis);
    }
    second_reader_close(&wired->second_reader);
    inspector_close(&wired->inspector);
    generations_free(&wired->pools);
    kafka_producer_close(&wired->producer);
    consumer_free(&wired->consumer);
    retry_reader_close(&wired->retries);
    dlq_watch_close(&wired->letters);
    lane_free(wired->lane);
}

int64_t wiring_turn(struct wired_lane *wired) {
    struct kafka_consumer *consumer = &wired->consumer;
    kafka_producer_poll(&wired->producer);
    consumer_poll(consumer);
    bool has_more = lane_begin_turn(wired->lane) && consumer_read(consumer);
    int64_t prefetch_ms = prefetch_turn(&consumer->prefetch);
    int64_t lane_ms = lane_end_turn(wired->lane);
    has_more |= inspector_turn(&wired->inspector);

    if (lane_drain_state(wired->lane) == DRAIN_NONE) {
        prefetch_wake_brokers(&consumer->prefetch);
    }
    generations_turn(&wired->pools);
    if (lane_is_through(wired->lane)) {
        generations_stop(&wired->pools);
    }
    int64_t consumer_ms = consumer_next_ms(consumer);
    return has_more ? 0 : MIN(lane_ms, MIN(prefetch_ms, consumer_ms));
}

bool wiring_is_closed(struct wired_lane *wired) {
    return lane_is_closed(wired->lane) && generations_are_stopped(&wired->pools) &&
           (wired->gate.redis == NULL || redis_is_quiet(wired->gate.redis));
}

bool wiring_is_idle(struct wired_lane *wired) {
    return consumer_is_idle(&wired->consumer) && kafka_producer_is_idle(&wired->producer) &&
           !wired->retries.background.is_busy && !wired->second_reader.background.is_busy;
}

struct error wiring_describe(const struct pool *pool, const char *problem) {
    struct error text;
    error_set(&text, "%s", problem);
    if (pool_has_route(pool)) {
        error_wrap(&text, "route %s", pool_config(pool)->route_name);
    }
    return text;
}
