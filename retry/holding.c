#include "retry/holding.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "base/alloc.h"

/** rules: Held keys
 *
 * 1. A look begins after the retry lane's commits were read, and is taken in before them. Otherwise
 *    the main lane would release a key without knowing of the letter that finished its retry.
 * 2. After a lane has written a letter, nothing of that key runs before a later look. Letters come
 *    only from looks, since an acknowledgement may arrive after its letter was closed.
 * 3. A task follows, and in the retry lane runs, only on a look that began after it was read.
 *    Otherwise it could follow a closed letter, or miss one of the main lane's.
 * 4. The entry that closes a replayed letter has its position in the retry topic, and the main lane
 *    parks the key there in the same step. Otherwise new records would run ahead of the replay.
 * 5. In the retry lane, a replayed letter still holds the records that lie before that position.
 *    Otherwise a follower that was already there would run first.
 * 6. Nothing follows an open letter while a replay or a discard holds the journal's lease.
 *    Otherwise a busy key would gain new letters during every replay. */

/** limits: Held keys
 *
 * - `hold.key` needs a retry topic, `ordering` by key or fields, and the mode `watermark` or
 *   `postgres`.
 * - Null keys are never held, nor are keys by other tools' letters or by one that has expired.
 * - A crash can repeat a letter, or leave one open for a record that then succeeded. It holds its
 *   key.
 * - A record that was never decoded has no fields, so its letter holds only its Kafka key. Nor do
 *   older letters hold a key that is made of decoded fields: close them before you turn this on.
 * - No order is promised across a change of `ordering`, `[tenant] id` or the retry topic's
 *   partitions.
 * - Each lane reads the dead-letter topic and the journal before its first call, with three more
 *   clients, and keeps each open letter in memory. While it cannot, new partitions, parked keys,
 *   held keys and the retry lane wait. */

#define NO_LETTER INT64_MAX

struct replayed {
    int64_t offset, retry_offset;
};

struct held_key {
    struct topic_partition origin;
    /* The original offsets of its open letters, ascending from `start` to `end`. */
    int64_t *offsets;
    uint32_t start, end, capacity;
    /* In the retry lane, its letters that were replayed to `retry_partition` and that an unfinished
     * record may lie before. They ascend in both offsets. */
    uint32_t replay_count;
    struct replayed *replays;
    int32_t retry_partition;
};

struct open_letter {
    uint64_t key_hash;
    int64_t offset;
};

uint64_t letter_place(int32_t partition, int64_t offset) {
    return XXH3_64bits_withSeed(&offset, sizeof offset, (uint64_t)partition);
}

/* A key's letters. */

/* Where the first that is not lower lies. */
static uint32_t find_offset(const struct held_key *key, int64_t offset) {
    uint32_t low = key->start, high = key->end;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (key->offsets[middle] < offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void move_offsets(struct held_key *key, uint32_t to, uint32_t from, uint32_t count) {
    memmove(key->offsets + to, key->offsets + from, count * sizeof *key->offsets);
}

static void add_offset(struct held_key *key, int64_t offset) {
    if (key->end == key->capacity) {
        key->end -= key->start;
        if (key->start > 0) {
            move_offsets(key, 0, key->start, key->end);
        }
        key->start = 0;
        key->capacity = 2 * key->end + 1;
        key->offsets = xreallocarray(key->offsets, key->capacity, sizeof *key->offsets);
    }
    uint32_t at = find_offset(key, offset);
    move_offsets(key, at + 1, at, key->end++ - at);
    key->offsets[at] = offset;
}

/* Letters are mostly closed oldest first, so few lie before it. */
static void remove_offset(struct held_key *key, int64_t offset) {
    move_offsets(key, key->start + 1, key->start, find_offset(key, offset) - key->start);
    key->start++;
}

/* A replay says all that an earlier one of a higher offset did. */
static void add_replay(struct held_key *key, int64_t offset, struct retry_position at) {
    while (key->replay_count > 0 && (key->retry_partition != at.partition ||
                                     key->replays[key->replay_count - 1].offset >= offset)) {
        key->replay_count--;
    }
    if ((key->replay_count & (key->replay_count - 1)) == 0) {
        key->replays =
            xreallocarray(key->replays, 2 * (size_t)key->replay_count + 1, sizeof *key->replays);
    }
    key->retry_partition = at.partition;
    key->replays[key->replay_count++] = (struct replayed){offset, at.offset};
}

/* The lowest original offset among the replays that lie behind that offset of the retry topic. */
static int64_t lowest_replay_behind(const struct held_key *key, int64_t retry_offset) {
    uint32_t low = 0, high = key->replay_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (key->replays[middle].retry_offset <= retry_offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < key->replay_count ? key->replays[low].offset : NO_LETTER;
}

static void free_key(struct held_key *key) {
    free(key->offsets);
    free(key->replays);
    free(key);
}

static bool is_spent(const struct held_key *key) {
    return key->start == key->end && key->replay_count == 0;
}

/* Screening. */

static enum screening follow(struct task *task, int64_t offset) {
    char text[96];
    snprintf(text, sizeof text, "its key is held by the dead letter of offset %" PRId64, offset);
    task_set_error(task, text);
    task->reason = REASON_FOLLOWS;
    return SCREEN_DEAD_LETTER;
}

static enum screening await_look(struct holding *holding) {
    holding->wants_look = true;
    return SCREEN_WAIT;
}

static enum screening screen(void *context, struct task *task) {
    struct holding *holding = context;
    const struct map_entry *entry = map_find(&holding->keys, task->key->hash);
    const struct held_key *key = entry != NULL ? entry->pointer : NULL;
    /* In the main lane, a key with a letter that it does not know is parked or unseen. */
    if ((key != NULL || holding->reads_retry_topic) && holding->looked_at_ms <= task->read_at_ms) {
        return await_look(holding);
    }
    if (key != NULL) {
        int64_t replayed = lowest_replay_behind(key, task->offset);
        int64_t open = key->start < key->end ? key->offsets[key->start] : NO_LETTER;
        if (replayed < task->record.offset) {
            return task->partition->open ? follow(task, replayed) : SCREEN_WAIT;
        }
        if (open < task->record.offset) {
            return task->partition->open && !holding->is_changing ? follow(task, open)
                                                                  : SCREEN_WAIT;
        }
    }
    return map_find(&holding->unseen, task->key->hash) != NULL ? await_look(holding) : SCREEN_PASS;
}

void holding_screen(struct holding *holding, struct scheduler *scheduler) {
    scheduler->screen = screen;
    scheduler->screen_context = holding;
}

void holding_note_written(struct holding *holding, const struct task *task) {
    if (task->order.is_ordered) {
        map_get(&holding->unseen, task->order.hash)->number = task->partition->scheduler->now_ms;
    }
}

/* Looks. */

static void open_letter(struct holding *holding, const struct opened_letter *opened) {
    struct map_entry *known = map_get(&holding->letters, opened->place);
    if (known->pointer != NULL) {
        return;
    }
    struct open_letter *letter = known->pointer = xmalloc(sizeof *letter);
    *letter = (struct open_letter){opened->key_hash, opened->offset};
    struct map_entry *entry = map_get(&holding->keys, opened->key_hash);
    if (entry->pointer == NULL) {
        struct held_key *key = entry->pointer = xmalloc(sizeof *key);
        *key = (struct held_key){.origin = {strings_keep(&holding->topics, opened->origin.topic),
                                            opened->origin.partition}};
    }
    add_offset(entry->pointer, opened->offset);
}

static void close_letter(struct holding *holding, const struct closed_letter *closed,
                         replay_fn *note_replay, void *context) {
    struct map_entry *known = map_find(&holding->letters, closed->place);
    if (known == NULL) {
        return;
    }
    struct open_letter *letter = known->pointer;
    struct map_entry *entry = map_find(&holding->keys, letter->key_hash);
    struct held_key *key = entry->pointer;
    remove_offset(key, letter->offset);
    if (closed->replayed_at.offset >= 0 && holding->reads_retry_topic) {
        add_replay(key, letter->offset, closed->replayed_at);
        holding->has_replays = true;
    } else if (closed->replayed_at.offset >= 0) {
        note_replay(context, &key->origin, letter->key_hash, closed->replayed_at, letter->offset);
    }
    if (is_spent(key)) {
        free_key(key);
        map_remove(&holding->keys, entry);
    }
    free(letter);
    map_remove(&holding->letters, known);
}

static void forget_letters(struct holding *holding) {
    MAP_EACH (entry, &holding->keys) {
        free_key(entry->pointer);
    }
    MAP_EACH (entry, &holding->letters) {
        free(entry->pointer);
    }
    map_free(&holding->keys);
    map_free(&holding->letters);
    strings_clear(&holding->topics);
}

static bool was_seen(struct map_entry *entry, void *context) {
    const struct holding *holding = context;
    return entry->number < holding->looked_at_ms;
}

void holding_take_news(struct holding *holding, const struct letter_news *news, int64_t began_ms,
                       replay_fn *note_replay, void *context) {
    if (news->starts_over) {
        forget_letters(holding);
    }
    for (size_t i = 0; i < news->opened_count; i++) {
        open_letter(holding, &news->opened[i]);
    }
    for (size_t i = 0; i < news->closed_count; i++) {
        close_letter(holding, &news->closed[i], note_replay, context);
    }
    holding->looked_at_ms = began_ms;
    holding->is_changing = news->is_changing;
    holding->wants_look = false;
    if (holding->unseen.count > 0) {
        map_remove_if(&holding->unseen, was_seen, holding);
    }
}

struct pruning {
    const struct checkpoint *commits;
    size_t count;
    bool has_replays;
};

static bool prune_key(struct map_entry *entry, void *context) {
    struct pruning *pruning = context;
    struct held_key *key = entry->pointer;
    if (key->replay_count > 0 && (size_t)key->retry_partition < pruning->count &&
        checkpoint_has_finished(&pruning->commits[key->retry_partition],
                                key->replays[key->replay_count - 1].retry_offset)) {
        key->replay_count = 0; /* the retry lane finishes a key's records in order */
    }
    pruning->has_replays |= key->replay_count > 0;
    if (!is_spent(key)) {
        return false;
    }
    free_key(key);
    return true;
}

void holding_observe(struct holding *holding, const struct checkpoint *commits, size_t count) {
    if (holding->has_replays && holding->keys.count > 0) {
        struct pruning pruning = {commits, .count = count};
        map_remove_if(&holding->keys, prune_key, &pruning);
        holding->has_replays = pruning.has_replays;
    }
}

void holding_free(struct holding *holding) {
    forget_letters(holding);
    map_free(&holding->unseen);
}
