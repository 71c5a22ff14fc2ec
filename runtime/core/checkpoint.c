#include "core/checkpoint.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

#define PREFIX_FORMAT "weir1:%" PRId64 ":"

/* A number is written five bits to a character, lowest first. A character from the second half of
 * the alphabet says that more follow. */
static const char alphabet[64] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
#define DIGIT_BITS 5
#define MORE (1 << DIGIT_BITS)
#define MAX_DIGITS 12

bool topic_ids_differ(const char *a, const char *b) {
    return a[0] != '\0' && b[0] != '\0' && strcmp(a, b) != 0;
}

/* Arrays double whenever their count reaches a power of two. */
static void *with_room(void *items, size_t count, size_t item_size) {
    return (count & (count - 1)) == 0 ? xreallocarray(items, 2 * count, item_size) : items;
}

void checkpoint_add_range(struct checkpoint *checkpoint, struct range range) {
    size_t count = checkpoint->finished_count;
    if (range.start >= range.end) {
        return;
    }
    if (count > 0 && checkpoint->finished[count - 1].end == range.start) {
        checkpoint->finished[count - 1].end = range.end;
    } else if (count < CHECKPOINT_MAX_ENTRIES) {
        checkpoint->finished = with_room(checkpoint->finished, count, sizeof range);
        checkpoint->finished[checkpoint->finished_count++] = range;
    }
}

void checkpoint_add_note(struct checkpoint *checkpoint, struct attempt_note note) {
    if (checkpoint->note_count < CHECKPOINT_MAX_ENTRIES) {
        checkpoint->notes = with_room(checkpoint->notes, checkpoint->note_count, sizeof note);
        checkpoint->notes[checkpoint->note_count++] = note;
    }
}

void checkpoint_advance(struct checkpoint *checkpoint, int64_t offset) {
    checkpoint->offset = offset;
    size_t kept = 0;
    for (size_t i = 0; i < checkpoint->finished_count; i++) {
        struct range range = checkpoint->finished[i];
        if (range.end > offset) {
            checkpoint->finished[kept++] = (struct range){MAX(range.start, offset), range.end};
        }
    }
    checkpoint->finished_count = kept;

    kept = 0;
    for (size_t i = 0; i < checkpoint->note_count; i++) {
        if (checkpoint->notes[i].offset >= offset) {
            checkpoint->notes[kept++] = checkpoint->notes[i];
        }
    }
    checkpoint->note_count = kept;
}

void checkpoint_clear(struct checkpoint *checkpoint) {
    free(checkpoint->finished);
    free(checkpoint->notes);
    checkpoint->finished = NULL;
    checkpoint->notes = NULL;
    checkpoint->finished_count = 0;
    checkpoint->note_count = 0;
}

static int compare_to_range(const void *wanted, const void *item) {
    int64_t offset = *(const int64_t *)wanted;
    const struct range *range = item;
    return (offset >= range->end) - (offset < range->start);
}

static int compare_to_note(const void *wanted, const void *item) {
    int64_t offset = *(const int64_t *)wanted;
    const struct attempt_note *note = item;
    return (offset > note->offset) - (offset < note->offset);
}

bool checkpoint_has_finished(const struct checkpoint *checkpoint, int64_t offset) {
    return offset < checkpoint->offset ||
           (checkpoint->finished_count > 0 &&
            bsearch(&offset, checkpoint->finished, checkpoint->finished_count, sizeof(struct range),
                    compare_to_range) != NULL);
}

const struct attempt_note *checkpoint_find_note(const struct checkpoint *checkpoint,
                                                int64_t offset) {
    if (checkpoint->note_count == 0) {
        return NULL;
    }
    return bsearch(&offset, checkpoint->notes, checkpoint->note_count, sizeof(struct attempt_note),
                   compare_to_note);
}

/* Appends all of the numbers or, if they would pass `end`, none. */
static bool put_entry(char **cursor, const char *end, const int64_t *numbers, size_t count) {
    char *next = *cursor;
    for (size_t i = 0; i < count; i++) {
        uint64_t rest = (uint64_t)numbers[i];
        do {
            if (next >= end) {
                return false;
            }
            *next++ = alphabet[rest % MORE + (rest >= MORE ? MORE : 0)];
            rest /= MORE;
        } while (rest > 0);
    }
    *cursor = next;
    return true;
}

static void put_notes(const struct checkpoint *checkpoint, char **cursor, const char *end) {
    int64_t previous = checkpoint->offset;
    for (size_t i = 0; i < checkpoint->note_count; i++) {
        const struct attempt_note *note = &checkpoint->notes[i];
        int64_t entry[] = {note->offset - previous, note->attempts, note->wait_ms / 1000};
        if (!put_entry(cursor, end, entry, COUNT_OF(entry))) {
            return;
        }
        previous = note->offset;
    }
}

static void put_ranges(const struct checkpoint *checkpoint, char **cursor, const char *end) {
    int64_t previous = checkpoint->offset;
    for (size_t i = 0; i < checkpoint->finished_count; i++) {
        const struct range *range = &checkpoint->finished[i];
        int64_t entry[] = {range->start - previous, range->end - range->start};
        if (!put_entry(cursor, end, entry, COUNT_OF(entry))) {
            return;
        }
        previous = range->end;
    }
}

void checkpoint_write(const struct checkpoint *checkpoint, char *text, size_t size) {
    size_t length =
        (size_t)snprintf(text, size, PREFIX_FORMAT "%s:", checkpoint->offset, checkpoint->topic_id);
    if (length + sizeof ":" > size) {
        text[0] = '\0';
        return;
    }
    char *cursor = text + length;
    const char *end = text + size - sizeof ":";

    /* Ranges matter more, but the first notes do too: without them a record whose backoff outlasts
     * its owners would be retried for ever. So ranges leave an eighth of the room to any notes. */
    put_ranges(checkpoint, &cursor, end - (checkpoint->note_count > 0 ? (end - cursor) / 8 : 0));
    *cursor++ = ':';
    put_notes(checkpoint, &cursor, end + 1);
    *cursor = '\0';
}

static bool take_number(const char **cursor, const char *end, int64_t *number) {
    *number = 0;
    for (int digits = 0; digits < MAX_DIGITS && *cursor < end; digits++) {
        const char *found = memchr(alphabet, *(*cursor)++, sizeof alphabet);
        if (found == NULL) {
            return false;
        }
        *number |= (int64_t)((found - alphabet) % MORE) << (digits * DIGIT_BITS);
        if (found - alphabet < MORE) {
            return true;
        }
    }
    return false;
}

/* Moves `offset` on by the next number. */
static bool take_step(const char **cursor, const char *end, int64_t *offset) {
    int64_t step;
    return take_number(cursor, end, &step) && !__builtin_add_overflow(*offset, step, offset);
}

static bool take_ranges(struct checkpoint *checkpoint, const char *cursor, const char *end) {
    for (int64_t offset = checkpoint->offset; cursor < end;) {
        if (!take_step(&cursor, end, &offset)) {
            return false;
        }
        int64_t start = offset;
        if (!take_step(&cursor, end, &offset)) {
            return false;
        }
        checkpoint_add_range(checkpoint, (struct range){start, offset});
    }
    return true;
}

static bool take_notes(struct checkpoint *checkpoint, const char *cursor, const char *end) {
    for (int64_t offset = checkpoint->offset; cursor < end;) {
        int64_t attempts;
        int64_t wait_s;
        if (!take_step(&cursor, end, &offset) || !take_number(&cursor, end, &attempts) ||
            !take_number(&cursor, end, &wait_s) || attempts > INT32_MAX || wait_s > INT32_MAX) {
            return false;
        }
        checkpoint_add_note(checkpoint,
                            (struct attempt_note){offset, wait_s * 1000, (int32_t)attempts});
    }
    return true;
}

struct checkpoint checkpoint_read(int64_t offset, const char *text, size_t length) {
    struct checkpoint checkpoint = NO_CHECKPOINT;
    checkpoint.offset = MAX(offset, -1);

    char prefix[32];
    size_t prefix_length = (size_t)snprintf(prefix, sizeof prefix, PREFIX_FORMAT, offset);
    if (offset < 0 || length < prefix_length || memcmp(text, prefix, prefix_length) != 0) {
        return checkpoint;
    }
    const char *end = text + length;
    const char *id = text + prefix_length;
    const char *id_end = memchr(id, ':', (size_t)(end - id));
    if (id_end == NULL || id_end - id >= CHECKPOINT_ID_SIZE) {
        return checkpoint;
    }
    const char *ranges_end = memchr(id_end + 1, ':', (size_t)(end - id_end - 1));
    if (ranges_end != NULL && take_ranges(&checkpoint, id_end + 1, ranges_end) &&
        take_notes(&checkpoint, ranges_end + 1, end)) {
        memcpy(checkpoint.topic_id, id, (size_t)(id_end - id));
    } else {
        checkpoint_clear(&checkpoint);
    }
    return checkpoint;
}
