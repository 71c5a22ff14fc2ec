/* A task is an unfinished record: a copy of its bytes, and what has happened to it so far. It is
 * freed the moment it finishes, so memory follows unfinished work alone. */
#ifndef WEIR_CORE_TASK_H
#define WEIR_CORE_TASK_H

#include <stdbool.h>

#include "base/heap.h"
#include "base/list.h"
#include "core/breaker.h"
#include "core/record.h"

enum task_state {
    TASK_QUEUED, /* behind an earlier record of its key, or of an unknown one */
    TASK_UNINSPECTED,
    TASK_INSPECTING, /* with the inspector */
    TASK_UNDECODED,  /* until the registry has given its schema */
    TASK_HELD,       /* first of a key that is held, or waiting at the screen */
    TASK_READY,
    TASK_AT_GATE,    /* picked to run, and waiting for the dedup store or for a commit */
    TASK_RUNNING,    /* with the executor */
    TASK_WAITING,    /* until due_ms; then ready, or outbound if it has a destination */
    TASK_OUTBOUND,   /* to be written to its destination */
    TASK_FORWARDING, /* written, and not yet acknowledged */
    TASK_STAGED,     /* through with its key, and waiting for the transaction that will write it */
};

enum destination {
    TO_NOWHERE,
    TO_RETRY,
    TO_DLQ,
    TO_OUTPUT, /* not the record itself, but what its handler emitted */
};

/* Why a record is forwarded. */
enum reason {
    REASON_FAILED,
    REASON_TIMEOUT,
    REASON_CRASH,
    REASON_REJECTED,
    REASON_FOLLOWS,
    REASON_REPLAY,
    REASON_SKIPPED,
};

/* A record's last failure, as far as it can make a retry due early; see core/early.h. */
struct failure {
    int64_t at_ms; /* by the wall clock */
    uint32_t version_mark;
    bool was_here; /* on its present route, and not known from a header or a commit */
};

struct task {
    struct list by_offset; /* in its partition's progress */
    struct list by_state;
    struct partition *partition;
    struct key *key;           /* NULL when unordered */
    struct task *next_in_line; /* of its key, or among its partition's arrivals */
    struct route *route;       /* without `has_route`, the last or the default one */
    struct share *share;       /* of that route */
    struct order_key order;    /* once `knows_key` */
    union {
        struct inquiry *inquiry;   /* while it is being inspected */
        struct job *job;           /* while it is running */
        struct delivery *delivery; /* while its records are being written */
    };
    struct lease *lease; /* its hold on its identity, or NULL */

    int64_t offset; /* in the partition that this lane read */
    int64_t size;   /* what it costs the buffer */
    int64_t read_at_ms;
    int64_t due_ms;
    int64_t kept_due_ms; /* while it is brought forward, its old time; otherwise 0 */
    struct failure failure;
    struct heap_node timer;
    int32_t leader_epoch;
    enum task_state state;

    int32_t attempts; /* spent */
    int32_t setbacks; /* unavailable calls or failed forwards since the last attempt */
    int32_t doubts;   /* refused batches that it was in */
    enum destination destination;
    enum reason reason;
    bool is_arriving; /* it has not joined its key yet */
    bool knows_key, has_route;
    bool knows_share;       /* it has a route, or had before it was a stub */
    bool may_be_finished;   /* by an earlier owner, unless one of that commit's lags covers it */
    bool keeps_due;         /* it is weir's own, and needs no bound */
    bool follows_cut_stubs; /* a detached arrival, which might run ahead of those if they return */
    bool is_detached;       /* see `struct progress` */
    bool is_leaving;        /* for the backlog */
    bool keeps_place;       /* its key's queue is out of the log's order up to here, or further */
    bool route_is_stale;    /* a reload has taken it away */
    bool retried_in_place;  /* so only the commit can tell the next owner its attempts */
    bool refused;           /* by the retry topic */
    bool suspect;           /* of having had a batch refused, so it is written apart from others */
    bool skipped;           /* by an operator: it gets no further attempt */
    bool as_pointer;        /* skipped, and refused by the dead-letter topic */
    bool needs_key;         /* that topic takes nothing without one */
    bool started;           /* a handler has seen it */
    uint8_t decoder_deaths; /* the inspector's own count */
    uint16_t http_status;   /* of its last call, or 0 */
    struct breaker_mark mark;
    char *error;        /* from its last call */
    char *quote;        /* the rest of that error: see ERROR_QUOTE_MARK */
    char *version;      /* of the handler that last failed it, or NULL */
    char *obstacle;     /* why it cannot be forwarded */
    struct bytes emits; /* its own copy */
    int64_t emits_cost; /* their part of its size */

    struct record record; /* points into the same allocation */
};

/* Moves all that a record points at into a block of that size, which starts with its headers. */
size_t record_copy_size(const struct record *record);
void record_copy_into(struct record *record, void *block);

struct task *task_new(const struct record *record);
void task_free(struct task *task);

/* Replaces a task's error or obstacle with a copy of `text`, which may be NULL. */
void task_set_text(char **field, const char *text);
/* Replaces its error and quote with the two parts of `text`. */
void task_set_error(struct task *task, const char *text);

static inline bool task_awaits_inspection(enum task_state state) {
    return state == TASK_UNINSPECTED || state == TASK_INSPECTING || state == TASK_UNDECODED;
}

/* Such a task counts as running, and is in its partition's list of those. */
static inline bool task_is_dispatched(enum task_state state) {
    return state == TASK_AT_GATE || state == TASK_RUNNING;
}

static inline struct task *task_by_offset(const struct list *link) {
    return CONTAINER_OF(link, struct task, by_offset);
}

static inline struct task *task_by_state(const struct list *link) {
    return CONTAINER_OF(link, struct task, by_state);
}

#endif
