/* A running weir: its lanes on one loop, from start-up through drain to exit. */
#ifndef WEIR_SERVER_SERVER_H
#define WEIR_SERVER_SERVER_H

#include "admin/server.h"
#include "lane/lane.h"
#include "server/reload.h"
#include "server/store_audit.h"
#include "server/topic_watch.h"

enum instance_state {
    INSTANCE_STARTING,
    INSTANCE_RUNNING,
    INSTANCE_DRAINING,
    INSTANCE_DRAINED,
    INSTANCE_CLOSING,
};

struct instance {
    struct commons commons;
    struct lane *lanes[LANE_COUNT];
    size_t lane_count;
    struct inbox reports;
    struct survey survey;
    struct janitor *janitor;
    struct auditor auditor;
    struct reload reload;
    struct admin *admin;
    struct watch *watch;
    char *reload_problem; /* why the last reload was refused, or NULL */

    enum instance_state state;
    bool leaving;  /* the drain ends with leaving the groups */
    bool stopping; /* the drain ends with exit */
    int64_t started_at_ms, now_ms;
    int64_t drain_ends_at_ms, give_up_at_ms;
    int64_t leave_by_ms; /* when a closing instance stops waiting for its groups */

    ev_check woken;
    ev_prepare turn;
    ev_timer alarm;
    ev_signal signals[3];
};

/* Runs the chosen lanes until a signal or a fatal error. Returns the exit status, or, if the Kafka
 * clients cannot be shut down in time, ends the process with it. */
int instance_run(const struct config *config, const bool chosen[LANE_COUNT]);

/* With `leave`, the drain ends with leaving the groups. */
void instance_drain(struct instance *instance, bool leave);
/* Undoes that, unless the instance is stopping. */
void instance_resume(struct instance *instance);

#endif
