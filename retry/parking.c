#include "retry/parking.h"

#include "base/alloc.h"

/* A key's unfinished records in one retry partition. A key has several holds only after the retry
 * topic has gained partitions. */
struct hold {
    struct list link;
    struct hold *next_of_key;
    struct partition *partition;
    struct key *key;
    struct retry_position last; /* the retry lane finishes a key's records in order */
    int64_t milestone;          /* an earlier one: when it finishes, the key is on the move */
    int64_t patient_until_ms;
    int64_t parked_at_ms; /* when `last` was */
};

static struct hold *hold_by_link(const struct list *link) {
    return CONTAINER_OF(link, struct hold, link);
}

void parking_init(struct parking *parking, int64_t patience_ms) {
    *parking = (struct parking){.patience_ms = patience_ms};
    list_init(&parking->holds);
}

void parking_park(struct parking *parking, struct partition *partition, struct key *key,
                  struct retry_position at) {
    for (struct hold *hold = key->holds; hold != NULL; hold = hold->next_of_key) {
        if (hold->last.partition == at.partition) {
            hold->last.offset = MAX(hold->last.offset, at.offset);
            hold->parked_at_ms = partition->scheduler->now_ms;
            return;
        }
    }
    struct hold *hold = xmalloc(sizeof *hold);
    *hold = (struct hold){
        .next_of_key = key->holds,
        .partition = partition,
        .key = key,
        .last = at,
        .milestone = at.offset,
        .parked_at_ms = partition->scheduler->now_ms,
    };
    list_append(&parking->holds, &hold->link);
    parking->keys += key->holds == NULL;
    key->holds = hold;
    key_hold(partition, key);
}

static void drop_hold(struct parking *parking, struct hold *hold) {
    struct hold **link = &hold->key->holds;
    while (*link != hold) {
        link = &(*link)->next_of_key;
    }
    *link = hold->next_of_key;
    if (hold->key->holds == NULL) {
        parking->keys--;
        key_release(hold->partition, hold->key);
    }
    list_remove(&hold->link);
    free(hold);
}

void parking_observe(struct parking *parking, const struct checkpoint *commits, size_t count) {
    LIST_EACH (link, &parking->holds) {
        struct hold *hold = hold_by_link(link);
        if ((size_t)hold->last.partition >= count) {
            continue;
        }
        const struct checkpoint *commit = &commits[hold->last.partition];
        if (checkpoint_has_finished(commit, hold->last.offset)) {
            drop_hold(parking, hold);
        } else if (checkpoint_has_finished(commit, hold->milestone)) {
            /* A commit is always a little behind, so a hot key that kept following would never be
             * seen finished. If the pause proves too short, the next comes only when everything
             * sent so far is done: a key that the retry lane cannot catch rarely pauses. */
            hold->milestone = hold->last.offset;
            hold->patient_until_ms = hold->partition->scheduler->now_ms + parking->patience_ms;
        }
    }
}

int64_t parking_note_cut(struct parking *parking, struct retry_position end, int64_t since_ms) {
    int64_t count = 0;
    LIST_EACH (link, &parking->holds) {
        struct hold *hold = hold_by_link(link);
        if (hold->last.partition == end.partition && hold->last.offset >= end.offset &&
            hold->parked_at_ms < since_ms) {
            hold->last.offset = hold->milestone = end.offset - 1;
            count++;
        }
    }
    return count;
}

void parking_forget(struct parking *parking, const struct partition *partition) {
    LIST_EACH (link, &parking->holds) {
        if (partition->held_keys == 0) {
            return;
        }
        if (hold_by_link(link)->partition == partition) {
            drop_hold(parking, hold_by_link(link));
        }
    }
}

bool parking_keeps_order(const struct key *key, int32_t retry_partition) {
    const struct hold *hold = key->holds;
    return hold == NULL || (hold->next_of_key == NULL && hold->last.partition == retry_partition);
}

struct task *parking_next_follower(const struct partition *partition, int32_t retry_partition) {
    const struct scheduler *scheduler = partition->scheduler;
    if (!partition->open || !buffer_is_crowded(&scheduler->buffer, partition->held_load)) {
        return NULL;
    }
    LIST_EACH (link, &partition->held) {
        struct task *task = task_by_state(link);
        if (!task->refused && parking_keeps_order(task->key, retry_partition) &&
            task->key->holds->patient_until_ms <= scheduler->now_ms) {
            return task;
        }
    }
    return NULL;
}
