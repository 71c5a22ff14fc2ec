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

/* Corrects the chronicle, and lists the corrections in it. Call it once. */
int audit_chronicle(struct chronicle *chronicle, struct reader *reader, struct error *error);

#endif
