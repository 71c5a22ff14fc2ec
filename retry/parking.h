/* Parked keys: how order survives the retry topic, with Kafka as the only store.
 *
 * A key with unfinished records in the retry topic is held in the main lane until the retry lane's
 * commit shows the last of them finished. Its later records wait in memory or, once they crowd the
 * buffer, follow it there. lane/scan.c has the rules and the reason for each. */
#ifndef WEIR_RETRY_PARKING_H
#define WEIR_RETRY_PARKING_H

#include "core/scheduler.h"

struct parking {
    struct scheduler *scheduler;
    struct list holds;
    int64_t keys;
    /* How long a key whose retries are getting through stops following, so that the retry lane can
     * catch up with it. A few commit intervals. */
    int64_t patience_ms;
};

/* A place in the retry topic. */
struct retry_position {
    int32_t partition;
    int64_t offset;
};

void parking_init(struct parking *parking, struct scheduler *scheduler, int64_t patience_ms);

/* The key has an unfinished record at that place. */
void parking_park(struct parking *parking, struct partition *partition, struct key *key,
                  struct retry_position at);
/* The same for a key that may have no task, as a scan finds them. */
void parking_park_hash(struct parking *parking, struct partition *partition, uint64_t hash,
                       struct retry_position at);
/* The same for a replayed letter of that original offset. It may finish before the records that lie
 * ahead of it, by passing them or by turning out to have another key once it is decoded. So its end
 * says nothing of theirs. */
void parking_park_replay(struct parking *parking, struct partition *partition, uint64_t hash,
                         struct retry_position at, int64_t original_offset);
/* Call it before a task joins the key. */
void parking_wake(struct parking *parking, struct partition *partition, uint64_t hash);
/* Takes in the retry lane's commits, indexed by retry partition, and releases the keys that they
 * show finished. Unless they are `news`, the keys without tasks are not looked at again. */
void parking_observe(struct parking *parking, const struct checkpoint *commits, size_t count,
                     bool are_news);
/* The retry partition was cut, and ends there. Keys that were parked beyond that before `since_ms`
 * now wait only for what is left. Returns how many. */
int64_t parking_note_cut(struct parking *parking, struct retry_position end, int64_t since_ms);
/* Call it before the partition is removed. */
void parking_forget(struct parking *parking, struct partition *partition);

/* Whether a write to that retry partition would land behind all the key's unfinished ones. */
bool parking_keeps_order(const struct key *key, int32_t retry_partition);
/* A held task of the partition that should follow its key to that retry partition, or NULL. */
struct task *parking_next_follower(const struct partition *partition, int32_t retry_partition);

#endif
