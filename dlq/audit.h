/* Checks the replay state against the topics themselves. It writes to no topic. */
#ifndef WEIR_DLQ_AUDIT_H
#define WEIR_DLQ_AUDIT_H

#include "dlq/replay_state.h"
#include "kafka/topic_reader.h"

/* Each replayed record names its dead letter in this header, so that the copy in the retry topic is
 * proof of its own sending. */
#define LETTER_ID_HEADER "weir.replay"
#define LETTER_ID_TEXT_SIZE (TOPIC_NAME_SIZE + 64)

void letter_id_write(char text[static LETTER_ID_TEXT_SIZE], const char *topic, struct letter_id id);

/* Corrects the state, and lists the corrections in it. Call it once. */
int replay_state_audit(struct replay_state *state, struct topic_reader *reader,
                       struct error *error);

#endif
