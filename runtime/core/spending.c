#include "core/spending.h"

#include <string.h>

#include "base/util.h"
#include "core/summary.h"

/* Room for all of the metadata but its ranges. */
#define OTHER_FIELDS_SIZE 128
/* A number takes another character for each such factor. */
#define DIGIT_BASE 32

/* The first task that is given back sets the offset, and so its leader epoch is known. */
static struct checkpoint whole_checkpoint(const struct progress *progress, int64_t spent) {
    struct checkpoint checkpoint = progress_checkpoint(progress, 0);
    checkpoint_clear(&checkpoint);
    checkpoint.offset = progress->position;
    checkpoint.leader_epoch = progress->leader_epoch;

    int64_t finished_from = progress->position;
    LIST_EACH (link, &progress->unfinished) {
        const struct task *task = task_by_offset(link);
        if (task->started || task->offset < spent) {
            continue;
        }
        if (task->offset < checkpoint.offset) {
            checkpoint.offset = task->offset;
            checkpoint.leader_epoch = task->leader_epoch;
        }
        checkpoint_add_range(&checkpoint, (struct range){finished_from, task->offset});
        finished_from = task->offset + 1;
    }
    checkpoint_add_range(&checkpoint, (struct range){finished_from, progress->position});
    for (size_t i = 0; i < progress->inherited.finished_count; i++) {
        struct range range = progress->inherited.finished[i];
        range.start = MAX(range.start, MAX(progress->position, spent));
        checkpoint_add_range(&checkpoint, range);
    }
    return checkpoint;
}

static size_t count_left_out(const struct checkpoint *checkpoint, size_t metadata_size) {
    if (checkpoint->finished_count == 0) {
        return 0;
    }
    char text[CHECKPOINT_TEXT_SIZE];
    checkpoint_write(checkpoint, text, MIN(metadata_size, sizeof text));
    struct checkpoint stored = checkpoint_read(checkpoint->offset, text, strlen(text));
    size_t count = checkpoint->finished_count - stored.finished_count;
    checkpoint_clear(&stored);
    return count;
}

struct checkpoint spending_checkpoint(const struct progress *progress, int64_t spent,
                                      size_t metadata_size) {
    for (spent = MIN(spent, progress->position);;) {
        struct checkpoint checkpoint = whole_checkpoint(progress, spent);
        if (spent > checkpoint.offset) {
            checkpoint.offset = spent; /* among the inherited ranges, where nothing has been read */
            checkpoint.leader_epoch = -1;
        }
        size_t left_out = count_left_out(&checkpoint, metadata_size);
        if (left_out == 0) {
            return checkpoint;
        }
        spent = checkpoint.finished[left_out - 1].end;
        checkpoint_clear(&checkpoint);
    }
}

static int64_t end_of_ranges(const struct checkpoint *checkpoint) {
    size_t count = checkpoint->finished_count;
    return count > 0 ? checkpoint->finished[count - 1].end : -1;
}

/* At worst each task is followed by a range of its own. That takes two characters, and more for a
 * long range; the lengths cost most when they are all alike. */
static int64_t most_range_text(int64_t tasks, int64_t offsets) {
    int64_t digits = 0;
    for (int64_t length = offsets / tasks; length > 0; length /= DIGIT_BASE) {
        digits++;
    }
    return 2 * tasks + MIN(offsets / DIGIT_BASE, digits * tasks);
}

bool spending_has_room(const struct progress *progress, int64_t tasks, size_t metadata_size) {
    /* An earlier owner had room for all that lies among its ranges. */
    if (tasks == 0 || progress->position < end_of_ranges(&progress->inherited)) {
        return true;
    }
    int64_t offsets = progress->position + 1 - progress_watermark(progress);
    return OTHER_FIELDS_SIZE + most_range_text(tasks + 1, offsets) < (int64_t)metadata_size;
}

/* The offsets below `end` that an earlier owner gave back, and that have not been read. */
static int64_t count_unread(const struct progress *progress, int64_t end) {
    int64_t count = 0;
    int64_t from = progress->position;
    for (size_t i = 0; i < progress->inherited.finished_count; i++) {
        struct range range = progress->inherited.finished[i];
        count += MAX(0, MIN(range.start, end) - from);
        from = MAX(from, range.end);
    }
    return count;
}

struct losses spending_losses(const struct progress *progress, int64_t committed) {
    struct losses losses = {.unstarted = count_unread(progress, committed)};
    LIST_EACH (link, &progress->unfinished) {
        const struct task *task = task_by_offset(link);
        losses.unwritten += task->started;
        losses.unstarted += !task->started && task->offset < committed;
    }
    return losses;
}
