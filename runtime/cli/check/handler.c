/* Opens and closes each route's handler exactly as the main lane would, and gives it no record. */
#include <string.h>
#include <strings.h>

#include "base/invariant.h"
#include "cli/check/check.h"
#include "config/entries.h"
#include "pool/limits.h"
#include "pool/pool.h"

static void no_job_ends(void *context, void *owner, const struct call_end *end) {
    (void)context;
    (void)owner;
    (void)end;
    INVARIANT(false);
}

/* As it was written, but without a login or a query. */
static struct error shown_url(const struct config *config) {
    const struct entry *entry = entries_find(config->entries, "main", "handler");
    const char *secret = properties_find(&config->handler_settings, "url.secret");
    const char *url = config->handler, *host = strstr(url, "://") + strlen("://");
    const char *at = strrchr(host, '@'), *end = host + strcspn(host, "?#");
    struct error shown;
    if (entry->written != NULL) {
        error_set(&shown, "%s", entry_shown(entry));
    } else if (entry->secret || (at != NULL && at > end) ||
               (secret != NULL && strcasecmp(secret, "true") == 0)) {
        error_set(&shown, "(hidden)");
    } else {
        const char *start = at != NULL ? at + 1 : host;
        error_set(&shown, "%.*s%.*s", (int)(host - url), url, (int)(end - start), start);
    }
    return shown;
}

static void check_route(struct check *check, const struct config *config) {
    struct error lead = {""};
    if (check->config->route_count > 1) {
        error_set(&lead, "route %s: ", config->route_name);
    }
    if (config->ignores) {
        check_report(check, FINDING_OK, "%srecords are finished without a call", lead.text);
        return;
    }
    struct ev_loop *loop = ev_default_loop(0);
    struct pool *pool = pool_start(loop, config, LANE_MAIN, no_job_ends, NULL);
    while (pool_state(pool) == POOL_STARTING && pool_problem(pool) == NULL) {
        ev_run(loop, EVRUN_ONCE);
    }
    if (pool_state(pool) == POOL_READY) {
        if (is_http_url(config->handler)) {
            check_report(check, FINDING_OK, "%sthe app at %s takes connections", lead.text,
                         shown_url(config).text);
        } else {
            check_report(check, FINDING_OK, "%sthe handler %s loads and opens", lead.text,
                         config->plugin);
        }
        pool_stop(pool, pool_close_ms(config));
        while (pool_state(pool) != POOL_STOPPED) {
            ev_run(loop, EVRUN_ONCE);
        }
    } else if (is_http_url(config->handler)) {
        check_report(check, FINDING_ERROR, "%s%s: %s", lead.text, shown_url(config).text,
                     pool_problem(pool));
    } else {
        check_report(check, FINDING_ERROR, "%s%s", lead.text, pool_problem(pool));
    }
    pool_free(pool);
}

void check_handlers(struct check *check) {
    const struct config *config = check->config;
    const bool lanes[LANE_COUNT] = {[LANE_MAIN] = true, [LANE_RETRY] = config->retry.topic != NULL};
    struct error error;
    if (limits_check_instance(config, lanes, &error) != 0) {
        check_report(check, FINDING_ERROR, "%s", error.text);
        return;
    }
    for (size_t i = 0; i < config->route_count; i++) {
        check_route(check, config->routes[i]);
    }
}
