
#include <strings.h>

#include "server/server.h"

/* What a command is aimed at. Each part may be left out. */
struct target {
    const char *lane, *route;
    struct topic_partition name;
    json_int_t offset;
};

static bool aims_at(const struct target *target, const struct wired_lane *wired) {
    return target->lane == NULL || strcasecmp(target->lane, lane_name(wired->id)) == 0;
}

static int read_target(const struct server *server, const json_t *request, struct target *target,
                       struct error *error) {
    *target = (struct target){.offset = -1};
    json_int_t partition = -1;
    if (json_unpack((json_t *)request, "{s?s s?s s?s s?I s?I}", "lane", &target->lane, "route",
                    &target->route, "topic", &target->name.topic, "partition", &partition, "offset",
                    &target->offset) != 0 ||
        (target->name.topic != NULL &&
         (target->route != NULL || partition < 0 || partition > INT32_MAX))) {
        return error_set(error, "the request is malformed");
    }
    target->name.partition = (int32_t)partition;
    LANES_EACH (wired, server) {
        if (aims_at(target, wired)) {
            return 0;
        }
    }
    return error_set(error, "this instance runs no lane named %.40s; `weir status` lists its lanes",
                     target->lane);
}

static void refuse_partial_resume(const struct wired_lane *wired, struct error *error) {
    error_set(error, "the whole %s lane is paused; run `weir resume --lane %s`",
              lane_name(wired->id), lane_name(wired->id));
}

static int check_route(const struct config *config, const char *name, struct error *error) {
    const struct config *route = config_route(config, name);
    if (config->route_count == 1) {
        return error_set(error, "this instance has no routes; leave out --route");
    }
    if (route == NULL) {
        return error_set(
            error, "this instance has no route named %.60s; `weir status` lists its routes", name);
    }
    if (route->ignores) {
        return error_set(error, "the route %s has handler = ignore, so it makes no calls to pause",
                         name);
    }
    return 0;
}

static json_t *set_route_paused(struct server *server, const struct target *target, bool paused,
                                struct error *error) {
    if (check_route(server->config, target->route, error) != 0) {
        return NULL;
    }
    LANES_EACH (wired, server) {
        if (aims_at(target, wired) && !paused && lane_is_paused(wired->lane)) {
            refuse_partial_resume(wired, error);
            return NULL;
        }
    }
    const char *name = config_route(server->config, target->route)->route_name;
    LANES_EACH (wired, server) {
        if (aims_at(target, wired)) {
            lane_set_route_paused(wired->lane, name, paused);
        }
    }
    return json_object();
}

static json_t *set_paused(struct server *server, const struct target *target, bool paused,
                          struct error *error) {
    if (target->route != NULL) {
        return set_route_paused(server, target, paused, error);
    }
    const struct topic_partition *name = target->name.topic != NULL ? &target->name : NULL;
    bool found = false;
    LANES_EACH (wired, server) {
        if (!aims_at(target, wired) || !lane_set_paused(wired->lane, name, paused)) {
            continue;
        }
        found = true;
        if (name != NULL && !paused && lane_is_paused(wired->lane)) {
            refuse_partial_resume(wired, error);
            return NULL;
        }
    }
    if (!found) {
        error_set(error,
                  "this instance does not hold %.249s[%d]; `weir group describe` shows who does",
                  target->name.topic, target->name.partition);
        return NULL;
    }
    return json_object();
}

static json_t *run_pause(void *context, const json_t *request, struct error *error) {
    struct target target;
    return read_target(context, request, &target, error) == 0
               ? set_paused(context, &target, true, error)
               : NULL;
}

static json_t *run_resume(void *context, const json_t *request, struct error *error) {
    struct server *server = context;
    struct target target;
    if (read_target(server, request, &target, error) != 0) {
        return NULL;
    }
    if (server->stopping) {
        error_set(error, "this instance is stopping; start another");
        return NULL;
    }
    if (server->state == SERVER_DRAINING || server->state == SERVER_DRAINED) {
        if (target.lane != NULL || target.route != NULL || target.name.topic != NULL) {
            error_set(error, "this instance is drained as a whole; run a plain `weir resume`");
            return NULL;
        }
        server_resume(server);
    }
    return set_paused(server, &target, false, error);
}

static json_t *run_drain(void *context, const json_t *request, struct error *error) {
    (void)error;
    server_drain(context, json_is_true(json_object_get(request, "leave")));
    return json_object();
}

/* With "look", it only tells what has become of the record. */
static json_t *run_skip(void *context, const json_t *request, struct error *error) {
    struct server *server = context;
    struct target target;
    if (read_target(server, request, &target, error) != 0) {
        return NULL;
    }
    bool looks = json_is_true(json_object_get(request, "look"));
    struct skip_view view = {0};
    json_int_t skipped = 0;
    int found = 0;
    LANES_EACH (wired, server) {
        if (found == 0 && target.name.topic != NULL) {
            found = lane_skip(wired->lane, &target.name, target.offset, looks, &view, error);
        }
        skipped += lane_metrics(wired->lane)->records_skipped_total;
    }
    if (found == 0 && !looks) {
        found =
            error_set(error, "this instance has no such unfinished record; `weir status` shows "
                             "the one that holds each watermark. A retry in the backlog goes only "
                             "by its position in the retry topic");
    }
    return found < 0 ? NULL
                     : json_pack("{sb sI ss*}", "unfinished", view.unfinished, "skipped", skipped,
                                 "obstacle", view.obstacle);
}

void control_register(struct server *server) {
    admin_register(server->admin, "drain", run_drain, server);
    admin_register(server->admin, "pause", run_pause, server);
    admin_register(server->admin, "resume", run_resume, server);
    admin_register(server->admin, "skip", run_skip, server);
}
