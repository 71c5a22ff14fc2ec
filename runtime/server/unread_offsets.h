/* What a group may still read, as of one moment. An id is needed for as long as its record can come
 * again: from its topic, or from the retry topic. */
#ifndef WEIR_SERVER_UNREAD_OFFSETS_H
#define WEIR_SERVER_UNREAD_OFFSETS_H

#include <librdkafka/rdkafka.h>

#include "config/config.h"

/* By partition, in one order. Each topic that was looked up also has an entry for the partition
 * RD_KAFKA_PARTITION_UA, which stands for those that it lacks. */
struct unread {
    rd_kafka_topic_partition_list_t *starts; /* nothing below is read again */
    rd_kafka_topic_partition_list_t *ends;
};

/* The retry topic is read last, so it ends beyond each forward of what the sources start after. */
struct horizon {
    struct unread sources, retries;
};

/* Covers the topics that the group has positions in, and those that `others` names. Waits for the
 * network. A source that cannot be looked up is left out, with a warning. */
struct horizon *horizon_read(const struct config *config,
                             const rd_kafka_topic_partition_list_t *others, struct error *error);
/* Takes NULL too. */
void horizon_free(struct horizon *horizon);

/* Whether all that was unread then is finished now. With `topics`, only in those that match. */
bool unread_is_finished(const struct unread *then, const struct unread *now,
                        const struct strings *topics);
/* The lower start of each partition that both know, for the caller to destroy. */
rd_kafka_topic_partition_list_t *unread_lowest_starts(const struct unread *then,
                                                      const struct unread *now);

#endif
