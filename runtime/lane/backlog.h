/* Leaves in the log what cannot run soon, so that it does not fill the buffer and hold up the rest.
 * lane/refetch.h brings it back. That is:
 *
 * - a record that waits long for its next attempt, with the later ones of its key;
 * - the far end of a long queue behind a key that is stuck;
 * - what lies beyond the partition's stop;
 * - what a flow has beyond its part of the buffer. The flow is then *behind* in that partition, and
 *   its new records go straight to the backlog.
 *
 * Nothing is left there until a partition has run out of room. */
#ifndef WEIR_LANE_BACKLOG_H
#define WEIR_LANE_BACKLOG_H

#include "lane/owned.h"

/* A stub is fetched this long before it is due. */
#define FETCH_AHEAD_MS 1500

/* For a partition that has stubs. Returns whether its first arrival has become one, and so is
 * freed. */
bool backlog_takes_arrival(struct lane_context *context, struct partition *partition);
void backlog_turn(struct owned_set *set);
/* A reload has changed which flow a record belongs to. */
void backlog_forget_flows(struct partition *partition);

/* Whether the lane may read more of the partition, as far as its backlog goes. */
bool backlog_has_room(const struct lane_context *context, const struct partition *partition);
/* How many records the partition should hold of all that are behind, and of this share. */
int64_t backlog_budget(const struct lane_context *context);
int64_t backlog_quota(const struct lane_context *context, const struct share *share);
/* What counts toward that quota. */
int64_t backlog_buffered(const struct share *share);
/* From when the stub is worth fetching. */
int64_t backlog_fetch_ms(const struct stub *stub);
/* How many records of a stuck or slow key stay in memory. */
int64_t backlog_key_depth(const struct lane_context *context);
/* Whether a record that joined the key now would have to wait long. */
bool key_is_stuck(const struct key *key);
/* Whether its first record has been in memory for long, although it may be running. */
bool key_is_slow(const struct lane_context *context, const struct key *key);

#endif
