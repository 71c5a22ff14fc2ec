/* Gives each role only the properties that apply to it: the library warns about any other. */
#include "kafka/client.h"

#include <stdlib.h>
#include <string.h>
#include <syslog.h>

#include "base/clock.h"
#include "base/invariant.h"
#include "base/strings.h"
#include "base/threads.h"
#include "config/kafka_catalog.h"
#include "config/kafka_presets.h"
#include "core/checkpoint.h"
#include "kafka/login.h"
#include "kafka/rebootstrap.h"

/* The bounds of a consumer's message.max.bytes: the library's least, and its default. */
#define LEAST_REQUEST_BYTES 1000
#define USUAL_REQUEST_BYTES 1000000
/* The library triples its buffer for a zstd batch until the batch fits, or until the buffer would
 * pass receive.message.max.bytes (librdkafka issue 5260). */
#define ZSTD_GROWTH 3
/* The library aborts if it is refused one of these while it makes a client. */
#define FIRST_THREADS 6
#define INTERCEPTOR "weir-watch"
#define FETCH_API_KEY 1
#define HEARTBEAT_API_KEY 12
#define SYNC_GROUP_API_KEY 14
#define CONSUMER_HEARTBEAT_API_KEY 68

/* Every failed connection is logged as FAIL, and as ERROR too by a client without error events;
 * the lanes report outages from their error events, once. A fresh broker always makes the first
 * producer ask twice for its id. A failed transaction is reported by its commit. */
static bool is_routine(const char *facility, const char *text) {
    return strcmp(facility, "FAIL") == 0 || strcmp(facility, "ERROR") == 0 ||
           strcmp(facility, "TXNERR") == 0 ||
           (strcmp(facility, "GETPID") == 0 && strstr(text, "load in progress") != NULL);
}

/* Called on the library's threads. */
static void forward_log(const rd_kafka_t *client, int level, const char *facility,
                        const char *text) {
    (void)client;
    if (level >= LOG_INFO || is_routine(facility, text)) {
        log_debug(NULL, "librdkafka %s: %s", facility, text);
    } else if (level == LOG_NOTICE) {
        log_info(NULL, "librdkafka %s: %s", facility, text);
    } else if (level == LOG_WARNING) {
        log_warn(NULL, "librdkafka %s: %s", facility, text);
    } else {
        log_error(NULL, "librdkafka %s: %s", facility, text);
    }
}

static bool never_joins(enum client_role role) {
    return role == CLIENT_RETRY_READER || role == CLIENT_BROWSER;
}

static int events_of(enum client_role role) {
    if (role == CLIENT_PRODUCER) {
        return RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR;
    }
    if (never_joins(role)) {
        return 0;
    }
    return RD_KAFKA_EVENT_REBALANCE | RD_KAFKA_EVENT_OFFSET_COMMIT | RD_KAFKA_EVENT_ERROR;
}

static bool applies_to(enum client_role role, const char *name) {
    static const char *const not_for_reader[] = {"group.id", "group.instance.id", "group.protocol",
                                                 "group.remote.assignor", "statistics.interval.ms"};
    for (size_t i = 0; never_joins(role) && i < COUNT_OF(not_for_reader); i++) {
        if (strcmp(name, not_for_reader[i]) == 0) {
            return false;
        }
    }
    const struct kafka_property *property = kafka_catalog_find(name);
    if (property == NULL) {
        return true;
    }
    if (role == CLIENT_PRODUCER) {
        return property->for_producer;
    }
    const struct kafka_preset *preset = kafka_preset_find(name);
    return property->for_consumer && (preset == NULL || !preset->producer_only);
}

static int set(rd_kafka_conf_t *conf, const char *name, const char *value, struct error *error) {
    rd_kafka_conf_res_t result =
        rd_kafka_conf_set(conf, name, value, error->text, sizeof error->text);
    return result == RD_KAFKA_CONF_OK ? 0 : -1;
}

/* The library fetches OIDC tokens with libcurl, which does not read SSL_CERT_FILE by itself. */
static int set_https_trust(rd_kafka_conf_t *conf, const struct config *config,
                           struct error *error) {
    const char *file = getenv("SSL_CERT_FILE");
    if (file == NULL || file[0] == '\0' || kafka_catalog_find("https.ca.location") == NULL ||
        kafka_given(config, "sasl.oauthbearer.token.endpoint.url") == NULL ||
        kafka_given(config, "https.ca.location") != NULL ||
        kafka_given(config, "https.ca.pem") != NULL) {
        return 0;
    }
    return set(conf, "https.ca.location", file, error);
}

static int set_shared(rd_kafka_conf_t *conf, const struct config *config, enum client_role role,
                      struct error *error) {
    rebootstrap_when_needed(conf);
    for (const struct kafka_preset *preset = kafka_presets; preset->name != NULL; preset++) {
        if (kafka_preset_applies(config, preset) && applies_to(role, preset->name) &&
            set(conf, preset->name, preset->value, error) != 0) {
            return -1;
        }
    }
    for (size_t i = 0; i < config->kafka.count; i++) {
        const struct property *given = &config->kafka.items[i];
        if (applies_to(role, given->name) && set(conf, given->name, given->value, error) != 0) {
            return -1;
        }
    }
    return set_https_trust(conf, config, error);
}

/* A dead instance's open transaction holds up its partitions' next owner until it times out, so the
 * default is short. The library wants no message to outlive its transaction. */
static int set_transactional(rd_kafka_conf_t *conf, const struct config *config, const char *id,
                             struct error *error) {
    const char *given = kafka_given(config, "transaction.timeout.ms");
    const char *timeout = given != NULL ? given : "10000";
    return set(conf, "transactional.id", id, error) != 0 ||
                   set(conf, "transaction.timeout.ms", timeout, error) != 0 ||
                   set(conf, "message.timeout.ms", timeout, error) != 0
               ? -1
               : 0;
}

rd_kafka_t *client_open_transactor(const struct config *config, const char *id, report_fn *report,
                                   void *opaque, struct error *error) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_log_cb(conf, forward_log);
    rd_kafka_conf_set_dr_msg_cb(conf, report);
    rd_kafka_conf_set_opaque(conf, opaque);
    rd_kafka_t *client = NULL;
    if (set_shared(conf, config, CLIENT_PRODUCER, error) == 0 &&
        set_transactional(conf, config, id, error) == 0) {
        client = login_new_client(config, RD_KAFKA_PRODUCER, conf, error);
    }
    if (client == NULL) {
        rd_kafka_conf_destroy(conf);
        error_wrap(error, "librdkafka refuses the [kafka] settings");
    }
    return client;
}

static int set_number(rd_kafka_conf_t *conf, const char *name, int64_t number,
                      struct error *error) {
    char text[16];
    snprintf(text, sizeof text, "%d", (int)MIN(number, INT32_MAX));
    return set(conf, name, text, error);
}

static int set_consumer(rd_kafka_conf_t *conf, const struct config *config, enum client_role role,
                        struct error *error) {
    /* It limits nothing that a consumer reads, but may not exceed fetch.max.bytes. */
    int64_t fetch_bytes = kafka_number(config, "fetch.max.bytes");
    int64_t request_bytes = MAX(LEAST_REQUEST_BYTES, MIN(USUAL_REQUEST_BYTES, fetch_bytes));
    int64_t batch_bytes = MAX(kafka_number(config, "receive.message.max.bytes"), fetch_bytes);
    const char *group = config->lanes[role == CLIENT_MAIN ? LANE_MAIN : LANE_RETRY].group;
    if (set_number(conf, "message.max.bytes", request_bytes, error) != 0 ||
        set_number(conf, "receive.message.max.bytes", ZSTD_GROWTH * batch_bytes, error) != 0 ||
        (role != CLIENT_BROWSER && set(conf, "group.id", group, error) != 0)) {
        return -1;
    }
    /* Whatever is on the retry topic is owed an attempt. */
    return role == CLIENT_MAIN ? 0 : set(conf, "auto.offset.reset", "earliest", error);
}

/* Nobody polls the reader's main queue, so the library's background thread logs what arrives. */
static void serve_in_background(rd_kafka_t *client) {
    rd_kafka_queue_t *main_queue = rd_kafka_queue_get_main(client);
    rd_kafka_queue_t *background = rd_kafka_queue_get_background(client);
    INVARIANT(background != NULL);
    rd_kafka_queue_forward(main_queue, background);
    rd_kafka_queue_destroy(background);
    rd_kafka_queue_destroy(main_queue);
}

static int set_overrides(rd_kafka_conf_t *conf, const char *const *overrides, struct error *error) {
    for (; overrides[0] != NULL; overrides += 2) {
        if (kafka_catalog_find(overrides[0]) != NULL &&
            set(conf, overrides[0], overrides[1], error) != 0) {
            return -1;
        }
    }
    return 0;
}

rd_kafka_t *client_open(const struct config *config, enum client_role role, struct error *error) {
    return client_open_with(config, role, (const char *const[]){NULL}, error);
}

/* Takes over `conf`. */
static rd_kafka_t *open_from(rd_kafka_conf_t *conf, const struct config *config,
                             enum client_role role, const char *const *overrides,
                             struct error *error) {
    if (threads_room(FIRST_THREADS, 0) < FIRST_THREADS) {
        error_set(error, "no threads are left for a Kafka client; raise the limits on processes "
                         "(ulimit -u) and address space (ulimit -v)");
        rd_kafka_conf_destroy(conf);
        return NULL;
    }
    bool producer = role == CLIENT_PRODUCER;
    rd_kafka_conf_set_log_cb(conf, forward_log);
    rd_kafka_conf_set_events(conf, events_of(role));
    rd_kafka_t *client = NULL;
    if (set_shared(conf, config, role, error) == 0 &&
        (producer || set_consumer(conf, config, role, error) == 0) &&
        set_overrides(conf, overrides, error) == 0) {
        client =
            login_new_client(config, producer ? RD_KAFKA_PRODUCER : RD_KAFKA_CONSUMER, conf, error);
    }
    if (client == NULL) {
        rd_kafka_conf_destroy(conf);
        error_wrap(error, "librdkafka refuses the [kafka] settings");
    } else if (never_joins(role)) {
        serve_in_background(client);
    }
    return client;
}

rd_kafka_t *client_open_with(const struct config *config, enum client_role role,
                             const char *const *overrides, struct error *error) {
    return open_from(rd_kafka_conf_new(), config, role, overrides, error);
}

/* Called on the library's threads. */
static rd_kafka_resp_err_t on_response(rd_kafka_t *client, int socket, const char *broker,
                                       int32_t broker_id, int16_t api_key, int16_t api_version,
                                       int32_t request_id, size_t size, int64_t round_trip,
                                       rd_kafka_resp_err_t code, void *context) {
    (void)client, (void)socket, (void)broker, (void)broker_id, (void)api_version, (void)request_id,
        (void)round_trip;
    struct client_watch *watch = context;
    if (api_key == FETCH_API_KEY) {
        watch->fetched_bytes += (int64_t)size;
    } else if (code == RD_KAFKA_RESP_ERR_NO_ERROR &&
               (api_key == HEARTBEAT_API_KEY || api_key == SYNC_GROUP_API_KEY ||
                api_key == CONSUMER_HEARTBEAT_API_KEY)) {
        watch->heartbeat_at_ms = clock_now_ms();
    } else if (api_key == CONSUMER_HEARTBEAT_API_KEY) {
        watch->heartbeat_failed_at_ms = clock_now_ms();
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the library fixes the signature */
static rd_kafka_resp_err_t on_new(rd_kafka_t *client, const rd_kafka_conf_t *conf, void *context,
                                  char *error, size_t error_size) {
    (void)conf, (void)error, (void)error_size;
    return rd_kafka_interceptor_add_on_response_received(client, INTERCEPTOR, on_response, context);
}

rd_kafka_t *client_open_watched(const struct config *config, enum client_role role,
                                struct client_watch *watch, struct error *error) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_interceptor_add_on_new(conf, INTERCEPTOR, on_new, watch);
    return open_from(conf, config, role, (const char *const[]){NULL}, error);
}

int client_await_cluster(rd_kafka_t *client, int timeout_ms, struct error *error) {
    const rd_kafka_metadata_t *metadata = NULL;
    rd_kafka_resp_err_t code = rd_kafka_metadata(client, false, NULL, &metadata, timeout_ms);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        return error_set(error, "no broker answered (%s); `weir check` tests the connection",
                         rd_kafka_err2str(code));
    }
    rd_kafka_metadata_destroy(metadata);
    return 0;
}

int64_t client_cluster(rd_kafka_t *client, int timeout_ms) {
    char *id = rd_kafka_clusterid(client, timeout_ms);
    int64_t cluster = cluster_number(id);
    rd_kafka_mem_free(client, id);
    return cluster;
}

bool client_has_member_id(rd_kafka_t *consumer) {
    char *id = rd_kafka_memberid(consumer);
    bool has_one = id != NULL && id[0] != '\0';
    rd_kafka_mem_free(consumer, id);
    return has_one;
}

bool client_is_on_mock(rd_kafka_t *client, int timeout_ms) {
    char *id = rd_kafka_clusterid(client, timeout_ms);
    bool mock = id != NULL && starts_with(id, "mockCluster");
    rd_kafka_mem_free(client, id);
    return mock;
}
