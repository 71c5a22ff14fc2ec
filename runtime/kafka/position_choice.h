/* Which position counts, when a partition can have one in Kafka and one in weir.positions. Pure.
 *
 * `[commit] mode = postgres` writes the row, and then a copy of it to Kafka. The copy's metadata
 * has a mark, so a commit without one was made by somebody else, and after any copy. */
#ifndef WEIR_KAFKA_POSITION_CHOICE_H
#define WEIR_KAFKA_POSITION_CHOICE_H

#include <librdkafka/rdkafka.h>

#include "config/config.h"

/* It comes before the row's metadata. This is a stored format. */
#define COPY_MARK "weir-copy:"

void position_mark_as_copy(rd_kafka_topic_partition_t *position);
bool position_is_copy(const rd_kafka_topic_partition_t *commit);
/* Gives `to` the offset, epoch and metadata of `from`, without any mark. They may be the same. */
void position_assign(rd_kafka_topic_partition_t *to, const rd_kafka_topic_partition_t *from);

enum choice {
    CHOICE_COMMIT,
    CHOICE_ROW,
    CHOICE_IN_DOUBT, /* the row, or its absence, skips nothing; but somebody must decide */
};

/* In all of these, a position that does not exist has a negative offset. */

/* If not, the commit counts whatever the row holds. */
bool choice_needs_row(enum commit_mode mode, const rd_kafka_topic_partition_t *commit);
enum choice choose_position(enum commit_mode mode, const rd_kafka_topic_partition_t *commit,
                            const rd_kafka_topic_partition_t *row);
/* For CHOICE_IN_DOUBT: the cause, and the commands that end it. Returns -1. */
int choice_explain_doubt(const char *group, const rd_kafka_topic_partition_t *commit,
                         const rd_kafka_topic_partition_t *row, struct error *error);

#endif
