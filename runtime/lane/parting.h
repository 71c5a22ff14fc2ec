/* Closes a lane's consumer, so that the group learns of it at once: when the process ends, and when
 * a new consumer has to take the place of this one.
 *
 * The latter is for a topic that was deleted and created again. A client takes the new topic's
 * lower leader epochs for stale news, and never fetches from those partitions again. */
#ifndef WEIR_LANE_PARTING_H
#define WEIR_LANE_PARTING_H

struct lane;

enum parting {
    PARTING_NOT,
    PARTING_BEGUN,
    PARTING_LEAVING, /* unsubscribed */
    PARTING_CLOSING,
};

/* For good. */
void group_close(struct lane *lane);
/* Replaces the consumer if it has known that topic by another id. */
void parting_note_topic_id(struct lane *lane, const char *topic, const char *id);
void parting_turn(struct lane *lane);

#endif
