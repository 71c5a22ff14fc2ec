/* Asks the cluster about the topics, again and again. This is how the process learns that a broker
 * is there, that its topics exist or have changed, and when to create the ones it writes. */
#ifndef WEIR_SERVER_TOPIC_WATCH_H
#define WEIR_SERVER_TOPIC_WATCH_H

#include "base/background.h"
#include "kafka/cluster.h"
#include "kafka/topics.h"
#include "server/topic_audit.h"

/* `asked_at_ms` is when that request began. */
typedef void topic_watch_fn(void *context, const struct topics *topics, int64_t asked_at_ms);

struct topic_watch {
    struct cluster *cluster;
    topic_watch_fn *notify;
    void *context;

    struct background background;
    int64_t asked_at_ms, next_at_ms;
    struct topics *topics; /* the last answer; NULL before the first */
    struct strings problems;
    bool unreachable;
    bool settled;       /* no topic is being created */
    int creation_waits; /* answers in a row that lacked a topic said to be created */
    /* As found before the lanes joined; see kafka/stale_assignment.h. Whoever acts on it clears it.
     */
    bool share_is_stale[LANE_COUNT];
    struct topic_audit audit;

    /* Owned by the background job while it runs. */
    struct topics *answer;
    int created;
    struct error error;
};

void topic_watch_init(struct topic_watch *watch, struct cluster *cluster, topic_watch_fn *notify,
                      void *context);
void topic_watch_free(struct topic_watch *watch);
/* Returns when it next needs a turn. */
int64_t topic_watch_turn(struct topic_watch *watch, int64_t now_ms);

/* Whether there is anything for that lane to subscribe to. */
bool topic_watch_found_input(const struct topic_watch *watch, enum lane_id lane);

#endif
