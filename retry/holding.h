/* Held keys: which records must follow an open dead letter, under `[dlq] hold.key`.
 *
 * A lane learns of letters only by a *look* at the journal and the dead-letter topic, also of those
 * that it wrote itself. A record that the last look cannot answer for waits for the next.
 * holding.c has the rules and the reason for each. */
#ifndef WEIR_RETRY_HOLDING_H
#define WEIR_RETRY_HOLDING_H

#include "base/strings.h"
#include "core/position.h"
#include "retry/parking.h"

#define NOT_REPLAYED ((struct retry_position){-1, -1})

/* `place` names a letter; see letter_place. */
struct opened_letter {
    uint64_t place, key_hash;
    struct topic_partition origin;
    int64_t offset; /* the original one */
};

struct closed_letter {
    uint64_t place;
    struct retry_position replayed_at; /* or NOT_REPLAYED */
};

/* What has changed since the last look. A letter may be in both lists, and a closed one in none
 * before. */
struct letter_news {
    bool starts_over; /* all earlier news is void */
    bool is_changing; /* a replay or a discard is under way */
    struct opened_letter *opened;
    struct closed_letter *closed; /* by `replayed_at` */
    size_t opened_count, closed_count;
};

/* Starts zeroed, but for the first. */
struct holding {
    bool reads_retry_topic;
    struct hash_map keys, letters; /* by hash, and by place */
    struct hash_map unseen;        /* when each key's last letter was written, until a later look */
    struct strings topics;
    int64_t looked_at_ms; /* when the last look began */
    bool is_changing;
    bool wants_look; /* a task waits for nothing else */
    bool has_replays;
};

uint64_t letter_place(int32_t partition, int64_t offset);

/* From now on the scheduler asks it about each task that is first of its key. */
void holding_screen(struct holding *holding, struct scheduler *scheduler);
/* The task's letter has been acknowledged. */
void holding_note_written(struct holding *holding, const struct task *task);

/* Told of each letter that was replayed, before any task of its key can go on. */
typedef void replay_fn(void *context, const struct topic_partition *origin, uint64_t key_hash,
                       struct retry_position at, int64_t original_offset);

/* Takes in a look that began at that time. The caller then has the waiting tasks screened again. */
void holding_take_news(struct holding *holding, const struct letter_news *news, int64_t began_ms,
                       replay_fn *note_replay, void *context);
/* Forgets the replays that the retry lane's commits, indexed by partition, have passed. */
void holding_observe(struct holding *holding, const struct checkpoint *commits, size_t count);
void holding_free(struct holding *holding);

#endif
