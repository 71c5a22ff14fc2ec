/* Asks the cluster about the topics, again and again. This is how the process learns that a broker
 * is there, that its topics exist or have changed, and when to create the ones it writes. */
#ifndef WEIR_SERVER_TOPIC_WATCH_H
#define WEIR_SERVER_TOPIC_WATCH_H

#include <jansson.h>

#include "base/background.h"
#include "kafka/topics.h"
#include "lane/commons.h"
#include "server/topic_audit.h"

/* `asked_at_ms` is when that survey began. */
typedef void survey_fn(void *context, const struct topics *topics, int64_t asked_at_ms);

struct survey {
    struct commons *commons;
    survey_fn *notify;
    void *context;

    struct background background;
    int64_t asked_at_ms, next_at_ms;
    struct topics *topics; /* the last answer; NULL before the first */
    json_t *problems;
    bool unreachable;
    bool settled;       /* no topic is being created */
    int creation_waits; /* answers in a row that lacked a topic said to be created */
    /* As found before the lanes joined; see kafka/stale_assignment.h. Whoever acts on it clears it.
     */
    bool share_is_stale[LANE_COUNT];
    struct vetting vetting;

    /* The errand's. */
    struct topics *answer;
    int created;
    struct error error;
};

void survey_init(struct survey *survey, struct commons *commons, survey_fn *notify, void *context);
void survey_free(struct survey *survey);
/* Returns when it next needs a turn. */
int64_t survey_turn(struct survey *survey, int64_t now_ms);

/* Whether there is anything for that lane to subscribe to. */
bool survey_found_input(const struct survey *survey, enum lane_id lane);

#endif
