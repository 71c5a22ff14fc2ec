/* Under the consumer protocol (KIP-848) an assignment can be void by the time it arrives. Until the
 * library has the answer to it, a full heartbeat lists only the partitions from before, and the
 * coordinator takes the rest as released. It may give them to another member, and still accepts
 * this one's commits. The library sends such a heartbeat after a slow join or a lost connection.
 *
 * No heartbeat made after the answer leaves them out. So a claim starts only once the coordinator
 * has been asked again, and lists it under this member. One that is not listed waits for its
 * revoke. */
#ifndef WEIR_LANE_CONFIRM_H
#define WEIR_LANE_CONFIRM_H

#include "kafka/groups.h"

struct lane;
struct claim;

/* A claim's part. */
struct tentative_start {
    uint64_t digest; /* of the commit that it was fixed from */
    int64_t seek_to; /* RD_KAFKA_OFFSET_INVALID unless it differs from what was assigned */
};

struct confirmation {
    bool wanted;
    int64_t next_at_ms;

    /* The errand's, while that is out. It is the same errand as the start lookup's. */
    rd_kafka_topic_partition_list_t *positions; /* asked about; then those listed, as committed */
    bool failed, refused;
    struct error error;
};

/* Holds back a claim that is to start from that commit. */
void confirm_soon(struct claim *claim, const rd_kafka_topic_partition_t *position);
void confirm_turn(struct lane *lane);

#endif
