/* The offsets that a group may still read, at one moment. A dedup row is needed for as long as its
 * record can come again: from its topic, or from the retry topic. */
#ifndef WEIR_SERVER_UNREAD_OFFSETS_H
#define WEIR_SERVER_UNREAD_OFFSETS_H

#include "config/config.h"
#include "postgres/prune.h"

/* One span for each partition. Each topic that was looked up also has one for OTHER_PARTITIONS. */
struct unread {
    struct unread_span {
        char *topic;
        int32_t partition;
        int64_t start; /* nothing below is read again */
        int64_t end;
    } * spans;
    size_t count;
};

/* The retry topic is measured last, so its ends cover the forward of every source record that lies
 * below its partition's start. */
struct unread_offsets {
    struct unread sources, retries;
};

/* Covers the topics that the group has positions in, and those that `others` names. Waits for the
 * network. A source that cannot be looked up is left out, with a warning. */
struct unread_offsets *unread_offsets_read(const struct config *config,
                                           const struct strings *others, struct error *error);
/* Covers the topics that the config subscribes to, with a position or without, and fails unless it
 * can look up them all. */
struct unread_offsets *unread_offsets_read_subscribed(const struct config *config,
                                                      struct error *error);
/* Takes NULL too. */
void unread_offsets_free(struct unread_offsets *offsets);

/* Whether all that was unread then is finished now. With `topics`, only in those that match. */
bool unread_is_finished(const struct unread *then, const struct unread *now,
                        const struct strings *topics);
/* The lower start of each partition that both know. The caller frees the array, which borrows the
 * names in `then`. */
struct prune_start *unread_lowest_starts(const struct unread *then, const struct unread *now,
                                         size_t *count);

#endif
