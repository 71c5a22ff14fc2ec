#include "lane/watch.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/version.h"
#include "lane/instance.h"
#include "lane/status.h"

struct watch {
    const struct instance *instance;
};

static json_t *run_status(void *context, const json_t *request, struct error *error) {
    (void)request, (void)error;
    static const char *const state_names[] = {
        [INSTANCE_STARTING] = "starting", [INSTANCE_RUNNING] = "running",
        [INSTANCE_DRAINING] = "draining", [INSTANCE_DRAINED] = "drained",
        [INSTANCE_CLOSING] = "stopping",
    };
    const struct instance *instance = ((struct watch *)context)->instance;
    bool drain_failed = false;
    json_t *lanes = json_array();
    for (size_t i = 0; i < instance->lane_count; i++) {
        json_array_append_new(lanes, lane_status(instance->lanes[i]));
        drain_failed |= instance->lanes[i]->drain_failed;
    }
    return json_pack("{ss si so ss sI sb sO so}",                                            //
                     "version", WEIR_RELEASE,                                                //
                     "pid", (int)getpid(),                                                   //
                     "group", status_text(instance->commons.config->lanes[LANE_MAIN].group), //
                     "state", state_names[instance->state],                                  //
                     "uptime_ms", (json_int_t)(instance->now_ms - instance->started_at_ms),  //
                     "drain_failed", drain_failed,                                           //
                     "problems", instance->survey.problems,                                  //
                     "lanes", lanes);
}

struct watch *watch_open(const struct instance *instance, struct error *error) {
    (void)error;
    struct watch *watch = xmalloc(sizeof *watch);
    watch->instance = instance;
    if (instance->admin != NULL) {
        admin_register(instance->admin, "status", run_status, watch);
    }
    return watch;
}

void watch_close(struct watch *watch) {
    free(watch);
}
