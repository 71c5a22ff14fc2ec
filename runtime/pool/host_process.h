/* The parent's handle on one host process: its slots, its requests and its death. It decides
 * nothing; what happens to the host and its jobs is up to the pool. */
#ifndef WEIR_POOL_HOST_PROCESS_H
#define WEIR_POOL_HOST_PROCESS_H

#include "ipc/protocol.h"
#include "pool/slots.h"
#include "pool/wake_batch.h"

struct host_process;

struct host_plan {
    struct ev_loop *loop;
    const struct config *config;
    enum lane_id lane;
    uint32_t workers, slot_count;
    bool dry_run;
    int *image_fd; /* the first host's start creates it, and the caller closes it */
    /* Calls have ended, a request was answered, or the process is gone. It may free the host. */
    void (*changed)(struct host_process *host);
};

struct host_process {
    struct host_plan plan;
    pid_t pid;
    struct slots slots;
    struct wake_batch wake_batch;
    ev_io socket, wakeup;
    ev_child exit_watcher;

    struct list requests;   /* the first is under way */
    int64_t request_due_ms; /* when it should have been answered, or NEVER */
    int64_t hooks_end_ms;   /* no hook is given longer, and `close` just that long; or NEVER */
    bool opened;
    struct error failure; /* why the plugin did not open, if the host could say */
    bool unavailable;     /* the failure may pass */

    int64_t killed_us; /* NEVER unless host_kill was called */
    bool reaped;
    int wait_status;
};

int host_start(struct host_process *host, const struct host_plan *plan, struct error *error);
/* Kills the process if it still runs. */
void host_destroy(struct host_process *host);

/* Shows the workers the slots that were filled. Returns false if there were none; call it even
 * then, so that the silence timer of an idle host is stopped. */
bool host_publish(struct host_process *host);

/* Queues a request other than REQUEST_OPEN. */
void host_queue_request(struct host_process *host, enum request_kind kind,
                        const struct topic_partition *partitions, size_t count);
bool host_has_requests(const struct host_process *host);
bool host_runs_hook(const struct host_process *host);
/* Kills the host and whatever its plugin has started. */
void host_kill(struct host_process *host);

/* For a host that was reaped: whether host_kill is what ended it, and such words as "died of
 * SIGSEGV (Segmentation fault)", for the caller to free. */
bool host_was_killed(const struct host_process *host);
char *host_describe_end(const struct host_process *host);

#endif
