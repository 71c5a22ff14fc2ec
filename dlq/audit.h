/* Checks the journal's chronicle against the topics themselves. It only reads. */
#ifndef WEIR_DLQ_AUDIT_H
#define WEIR_DLQ_AUDIT_H

#include "dlq/chronicle.h"
#include "kafka/topic_reader.h"

/* Each replayed record names its dead letter in this header, so that the copy in the retry topic is
 * proof of its own sending. */
#define RECEIPT_HEADER "weir.replay"
#define RECEIPT_TEXT_SIZE (TOPIC_NAME_SIZE + 64)

void receipt_write(char text[static RECEIPT_TEXT_SIZE], const char *topic, struct receipt receipt);

/* Where the chronicle was wrong. It starts zeroed. */
struct corrections {
    struct receipt *unnoted; /* sent by the run that did not finish, from the topic that it read */
    size_t unnoted_count;
    json_t *forgotten; /* partitions that are no longer the ones that were replayed */
};

/* Corrects the chronicle, and says how. */
int audit_chronicle(struct chronicle *chronicle, struct reader *reader,
                    struct corrections *corrections, struct error *error);
void corrections_free(struct corrections *corrections);

#endif
