/* `mode = transaction`: a round writes each partition's staged tasks, up to the first task that is
 * not staged, and commits that task's offset with them. The tasks are finished only once the
 * outcome is known; after an abort they are simply written again in a later round. */
#include "core/summary.h"
#include "lane/delivery.h"
#include "lane/suspects.h"

/** modes: transaction
 *
 * A transaction starts every `interval`, and sooner once a quarter of the buffer waits for one. Its
 * id is `GROUP.INSTANCE_ID` with a static id, and otherwise has a random part; the group fences an
 * instance that has lost its partitions. A killed instance's open transaction holds up the next
 * owner and all readers for `[kafka] transaction.timeout.ms`, 10 s, or until the same static id
 * starts. `group.protocol = consumer` is refused, since two members could commit the same output.
 */

/* It may speak of a log that has since been truncated or replaced. */
static int64_t offset_in_group(const struct owned_partition *owned) {
    return owned->committed.offset >= 0 ? owned->committed.offset : owned->stored_offset;
}

/* Only an offset that has moved can prove that a transaction was committed. So records that would
 * lead to the offset that the group has already wait until it has gone back to the first one. */
static struct checkpoint checkpoint_of(const struct round *round,
                                       const struct owned_partition *owned) {
    const struct progress *progress = &owned->partition.progress;
    struct checkpoint checkpoint = progress_staged_checkpoint(progress, now_of(round->context));
    const struct task *oldest = progress_oldest(progress);
    if (oldest != NULL && checkpoint.offset == offset_in_group(owned)) {
        checkpoint.offset = oldest->offset;
        checkpoint.leader_epoch = oldest->leader_epoch;
    }
    return checkpoint;
}

static void start_producer(struct round *round) {
    struct offset_store *store = round->context->ports.offsets;
    round_move(round, ROUND_WRITING, "the transactional producer starts");
    store->start_transactions(store);
}

static bool is_due(const struct round *round, const struct task *task) {
    return task != NULL && task->state == TASK_STAGED && task->due_ms <= now_of(round->context);
}

/* Whether an ordinary round would move its offset. That stops before a suspect. */
static bool can_move(const struct round *round, const struct owned_partition *owned) {
    const struct task *oldest = progress_oldest(&owned->partition.progress);
    return is_due(round, oldest) && !oldest->suspect;
}

/* Whether staged tasks take so much of the buffer that the round should not wait for its time. */
static bool is_urgent(const struct round *round) {
    const struct scheduler *scheduler = &round->context->scheduler;
    if (round->problem != NULL ||
        (scheduler->staged.records < scheduler->buffer.limit.records / 4 &&
         scheduler->staged.bytes < scheduler->buffer.limit.bytes / 4)) {
        return false;
    }
    OWNED_EACH (owned, round->partitions) {
        if (owned->stop != STOP_LOST && can_move(round, owned)) {
            return true;
        }
    }
    return false;
}

/* These return whether the producer took everything. */
static bool write_task(struct round *round, struct task *task) {
    struct lane_context *context = round->context;
    struct forward forward;
    router_describe_forward(&context->router, task, context->wall_ms, &forward);
    struct delivery *delivery =
        delivery_send(context, WRITER_TRANSACTION, &forward, &round->transaction.deliveries);
    return delivery->unanswered == delivery->count;
}

static bool write_partition(struct round *round, const struct owned_partition *owned) {
    const struct progress *progress = &owned->partition.progress;
    LIST_EACH (link, &progress->detached) {
        if (is_due(round, task_by_offset(link)) && !write_task(round, task_by_offset(link))) {
            return false;
        }
    }
    LIST_EACH (link, &progress->unfinished) {
        if (task_by_offset(link)->offset >= owned->sent.offset) {
            break;
        }
        if (!write_task(round, task_by_offset(link))) {
            return false;
        }
    }
    return true;
}

static void write_and_commit(struct round *round) {
    if (round->transaction.is_impossible) {
        round_end(round, "the transactional producer is gone");
        return;
    }
    struct offset_store *store = round->context->ports.offsets;
    round_move(round, ROUND_WRITING, "staged records go into the transaction");
    OWNED_EACH (owned, round->partitions) {
        if (owned->in_round && !write_partition(round, owned)) {
            store->abort_transaction(store);
            return;
        }
    }
    round_move(round, ROUND_COMMITTING, "the producer took every record");
    store->commit_transaction(store, &round->positions, round->metadata_size);
}

static bool proves_commit(const struct round *round) {
    for (size_t i = 0; i < round->positions.count; i++) {
        const struct position *position = &round->positions.items[i];
        const struct owned_partition *owned = round_owner(round, i);
        if (owned != NULL && owned->stop != STOP_LOST &&
            position->checkpoint.offset != offset_in_group(owned)) {
            return position->accepted;
        }
    }
    return false;
}

/* Returns whether the task was refused. */
static bool settle_aborted(struct round *round, const struct delivery *delivery, bool had_company) {
    struct router *router = &round->context->router;
    struct task *task = delivery->task;
    /* A suspect in an ordinary round is a detached one, which gets no trial. */
    bool may_be_innocent = had_company && delivery_was_refused(delivery) &&
                           (!task->suspect || round->transaction.suspects.on_trial);
    struct delivery_failure failure;
    if (!may_be_innocent && delivery_failed(delivery, &failure)) {
        task->suspect |= failure.lasting;
        router_staged_failed(router, task, failure.refused, failure.cause.text);
        return failure.lasting;
    }
    task->suspect |= may_be_innocent;
    if (task->skipped && task->reason != REASON_SKIPPED) {
        router_skip(router, task);
    }
    return may_be_innocent;
}

/* `problem` is NULL if the transaction was committed. */
static void settle(struct round *round, const char *problem) {
    struct list *deliveries = &round->transaction.deliveries;
    bool several = deliveries->next != deliveries->previous;
    bool accused = false;
    LIST_EACH (link, deliveries) {
        struct delivery *delivery = delivery_by_link(link);
        struct task *task = delivery->task;
        if (task != NULL) {
            task->delivery = NULL;
            if (problem == NULL) {
                delivery_note_success(delivery);
                router_staged_committed(&round->context->router, task);
            } else {
                accused |= settle_aborted(round, delivery, several);
            }
        }
        delivery_free(delivery);
    }
    suspects_note_round(round, problem == NULL, accused);
    OWNED_EACH (owned, round->partitions) {
        if (problem == NULL && owned->in_round) {
            owned->committed = owned->sent;
            /* As when it has only taken the group's offset back. A revoke waits for the next. */
            if (can_move(round, owned)) {
                round->partial_round = round->number;
            }
        }
    }
    round_end(round, problem);
}

static void take_answer(struct round *round, const struct commit_answer *answer) {
    struct transaction *transaction = &round->transaction;
    struct offset_store *store = round->context->ports.offsets;
    if (round->state == ROUND_RESOLVING) {
        bool committed = proves_commit(round);
        if (!committed && transaction->metadata_too_large) {
            round_shrink_metadata(round);
        }
        settle(round, committed ? NULL : transaction->failure.text);
    } else if (answer->result == COMMIT_UNKNOWN) {
        error_set(&transaction->failure, "%s", answer->problem);
        transaction->metadata_too_large = answer->metadata_too_large;
        round_move(round, ROUND_RESOLVING, answer->problem);
        store->read_back(store, &round->positions);
    } else if (answer->result == COMMIT_FATAL) {
        transaction->is_impossible = true;
        health_fail(round->context->health, &round->context->about, answer->problem);
        settle(round, answer->problem);
    } else {
        bool aborted = round->state == ROUND_WRITING && round->positions.count > 0;
        settle(round, aborted ? "a record cannot be written" : answer->problem);
    }
}

const struct commit_rules transaction_rules = {
    .also_waits_for = ", or for that of its transaction",
    .transactional = true,
    .checkpoint = checkpoint_of,
    .send = write_and_commit,
    .take_answer = take_answer,
    .start = start_producer,
    .is_urgent = is_urgent,
    .plan = suspects_plan_round,
};
