#include "lane/stopping.h"

static int64_t stop_of(const struct stopping *stopping, const struct owned_partition *owned) {
    int64_t offset = INT64_MAX;
    if (stopping->ends != NULL) {
        const struct position *end = positions_find(stopping->ends, owned->name);
        offset = end != NULL ? end->checkpoint.offset : 0;
    }
    if (stopping->is_settling) {
        int64_t started_to = progress_started_to(&owned->partition.progress);
        offset = MIN(offset, MAX(started_to, owned->spent_offset));
    }
    return offset;
}

static void move_stop(const struct stopping *stopping, struct owned_partition *owned) {
    partition_set_stop(&owned->partition, stop_of(stopping, owned));
    owned->refetch_at_ms = 0;
}

void stopping_turn(struct stopping *stopping) {
    if (!stopping->is_settling && stopping->ends == NULL) {
        return;
    }
    OWNED_EACH (owned, stopping->partitions) {
        if (owned->stage == STAGE_RUNNING && owned->partition.stop_at == INT64_MAX) {
            move_stop(stopping, owned);
        }
    }
}

void stopping_set_settling(struct stopping *stopping, bool is_settling) {
    if (stopping->is_settling == is_settling) {
        return;
    }
    stopping->is_settling = is_settling;
    OWNED_EACH (owned, stopping->partitions) {
        if (owned->stage == STAGE_RUNNING) {
            move_stop(stopping, owned);
        }
    }
}

/* One that the log no longer has runs wherever the stop is, unless its key is held up there. As an
 * arrival it may be held up too, if those at the stop leave no room for decoding. */
static bool is_left(const struct task *task) {
    const struct task *first = task->key != NULL ? task->key->first : task;
    int64_t stop_at = task->partition->stop_at;
    if (!task->is_detached) {
        return task->offset < stop_at;
    }
    return !task->is_arriving && (first == NULL || first->is_detached || first->offset < stop_at);
}

static int64_t count_left(const struct partition *partition) {
    const struct progress *progress = &partition->progress;
    int64_t count = MAX(0, partition->stop_at - MAX(progress->position, 0));
    TASKS_EACH (task, progress) {
        count += is_left(task);
    }
    STUBS_EACH (stub, &progress->stubs) {
        if (stub->offset >= partition->stop_at) {
            break;
        }
        count++;
    }
    return count;
}

int64_t stopping_count_left(const struct stopping *stopping) {
    int64_t count = 0;
    for (size_t i = 0; stopping->ends != NULL && i < stopping->ends->count; i++) {
        if (owned_find(stopping->partitions, &stopping->ends->items[i].name) == NULL) {
            return -1;
        }
    }
    OWNED_EACH (owned, stopping->partitions) {
        if (owned->partition.stop_at == INT64_MAX) {
            return -1;
        }
        count += count_left(&owned->partition);
    }
    return count;
}
