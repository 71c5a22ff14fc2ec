/* Positions in the database, for `[commit] mode = postgres`. These stand in for rd_kafka_committed
 * and rd_kafka_commit: an entry has an offset, metadata text and a leader epoch.
 *
 * Every call blocks, for a bounded time, and one thread uses the object at a time. It has one
 * connection, which it opens and reopens by itself. */
#ifndef WEIR_KAFKA_POSTGRES_POSITIONS_H
#define WEIR_KAFKA_POSTGRES_POSITIONS_H

#include <librdkafka/rdkafka.h>

#include "base/error.h"

struct position_table;

enum position_table_status {
    POSITIONS_OK,
    POSITIONS_OUTAGE, /* a write may or may not have happened, and is safe to repeat */
    POSITIONS_MISCONFIGURED,
    POSITIONS_RESTORED, /* only from position_table_write */
};

/* Does not connect, and so does not block. */
struct position_table *position_table_open(const char *url);
void position_table_close(struct position_table *positions);
/* Gives up the connection until it is needed again. */
void position_table_disconnect(struct position_table *positions);

/* Fills in each entry. Without a row, its offset is RD_KAFKA_OFFSET_INVALID. */
enum position_table_status position_table_read(struct position_table *positions, const char *group,
                                               rd_kafka_topic_partition_list_t *list,
                                               struct error *error);

/* Writes all entries in one statement, passing over those with a negative offset. from[i] is the
 * offset that this writer last read or wrote for entry i, or -1.
 *
 * An entry that is behind the stored offset is a stale owner's, and is ignored, unless it is also
 * below from[i]: that is a deliberate rewind. If a stored offset is below from[i], or its row is
 * gone, the database has gone back in time: nothing is written, the result is POSITIONS_RESTORED,
 * and the caller must start again from what is stored. */
enum position_table_status position_table_write(struct position_table *positions, const char *group,
                                                const rd_kafka_topic_partition_list_t *list,
                                                const int64_t *from, struct error *error);

/* Setting is unconditional. */
enum position_table_status position_table_set(struct position_table *positions, const char *group,
                                              const rd_kafka_topic_partition_list_t *list,
                                              struct error *error);
/* On success the caller destroys `*list`, which is sorted by topic and partition. */
enum position_table_status position_table_list(struct position_table *positions, const char *group,
                                               rd_kafka_topic_partition_list_t **list,
                                               struct error *error);
/* Deletes all the group's positions, and none of its dedup rows. */
enum position_table_status position_table_delete(struct position_table *positions,
                                                 const char *group, struct error *error);

#endif
