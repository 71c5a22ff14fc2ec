#include "server/store_audit.h"

#include "postgres/audit.h"
#include "redis/audit.h"

#define PAUSE_S 30
#define PAUSE_AFTER_FAILURE_S 5
#define STATEMENT_MS 5000

/* A store that is out of reach is reported by the lanes, so the next two drop the error. */

static json_t *risks_of_redis(const struct config *config) {
    struct error error;
    struct endpoint *endpoint = endpoint_new(&config->redis, &error);
    struct redis_connection *connection = redis_connection_open(endpoint, &error);
    json_t *risks = connection != NULL ? audit_redis(connection) : NULL;
    redis_connection_close(connection);
    endpoint_free(endpoint);
    return risks;
}

static json_t *risks_of_postgres(const struct config *config) {
    struct connection connection = {
        .url = config->postgres_url, .purpose = "audit", .statement_ms = STATEMENT_MS};
    struct error error;
    json_t *risks = audit_postgres(&connection, &error);
    connection_close(&connection);
    return risks;
}

static void audit(void *context) {
    struct auditor *auditor = context;
    const struct config *config = auditor->commons->first_config;
    auditor->risks =
        (config->dedup_store == STORE_REDIS ? risks_of_redis : risks_of_postgres)(config);
}

static void on_audited(void *context) {
    struct auditor *auditor = context;
    ev_timer_set(&auditor->pause, auditor->risks != NULL ? PAUSE_S : PAUSE_AFTER_FAILURE_S, 0);
    ev_timer_start(auditor->commons->loop, &auditor->pause);
    if (auditor->risks != NULL) {
        commons_set_risks(auditor->commons, RISKS_OF_STORE, auditor->risks);
    }
}

static void on_pause_over(struct ev_loop *loop, ev_timer *timer, int events) {
    (void)events;
    struct auditor *auditor = CONTAINER_OF(timer, struct auditor, pause);
    background_start(&auditor->background, loop, audit, on_audited, auditor);
}

void auditor_start(struct auditor *auditor, struct commons *commons) {
    *auditor = (struct auditor){.commons = commons};
    if (commons->first_config->dedup_store != STORE_NONE) {
        ev_timer_init(&auditor->pause, on_pause_over, 0, 0);
        ev_timer_start(commons->loop, &auditor->pause);
    }
}
