#include "lane/transaction.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "lane/claim.h"
#include "lane/delivery.h"
#include "lane/lane.h"

#define AGAIN_AFTER_US 100000

static void on_report(rd_kafka_t *producer, const rd_kafka_message_t *report, void *opaque) {
    (void)producer, (void)opaque;
    delivery_note_report(report);
}

static void end_round(struct lane *lane) {
    struct commits *commits = &lane->commits;
    if (commits->transaction.transactor.producer == NULL) {
        commons_fail(lane->commons, &lane->about, commits->error.text);
    }
    commit_end_round(lane, commits->result != 0 ? commits->error.text : NULL);
}

static void start_producer(void *context) {
    struct commits *commits = &((struct lane *)context)->commits;
    commits->result = transactor_start(&commits->transaction.transactor, &commits->error);
}

static void on_producer_started(void *context) {
    end_round(context);
}

void transaction_open(struct lane *lane) {
    transactor_init(&lane->commits.transaction.transactor, lane->config, on_report);
    background_start(&lane->commits.background, lane->commons->loop, start_producer,
                     on_producer_started, lane);
}

void transaction_close(struct lane *lane) {
    transactor_free(&lane->commits.transaction.transactor);
    free(lane->commits.transaction.deliveries);
}

bool transaction_is_urgent(const struct lane *lane) {
    const struct scheduler *scheduler = &lane->scheduler;
    if (lane->commits.problem != NULL ||
        (scheduler->staged.records < scheduler->buffer.limit.records / 4 &&
         scheduler->staged.bytes < scheduler->buffer.limit.bytes / 4)) {
        return false;
    }
    LIST_EACH (link, &scheduler->partitions) {
        const struct claim *claim = claim_by_link(link);
        const struct task *oldest = progress_oldest(&claim->partition.progress);
        if (!claim->lost && oldest != NULL && oldest->state == TASK_STAGED &&
            oldest->due_ms <= lane_now_ms(lane)) {
            return true;
        }
    }
    return false;
}

/* Marks the positions that the group does not hold. The consumer reads only stable offsets, so this
 * waits until the transaction has ended one way or the other. */
static void find_out(const struct lane *lane, rd_kafka_topic_partition_list_t *positions) {
    rd_kafka_topic_partition_list_t *stored = rd_kafka_topic_partition_list_copy(positions);
    for (struct error ignored;
         offset_source_read(&lane->group.lookup.offsets, stored, &ignored) != 0;) {
        usleep(AGAIN_AFTER_US);
    }
    for (int i = 0; i < positions->cnt; i++) {
        if (stored->elems[i].offset != positions->elems[i].offset) {
            positions->elems[i].err = RD_KAFKA_RESP_ERR__FAIL;
        }
    }
    rd_kafka_topic_partition_list_destroy(stored);
}

static void conclude(void *context) {
    struct lane *lane = context;
    struct commits *commits = &lane->commits;
    struct transaction *transaction = &commits->transaction;
    transaction->offered = transaction->member != NULL;
    if (!transaction->offered) {
        commits->result = -1;
        transactor_abort(&transaction->transactor, &commits->error);
        return;
    }
    commits->result = transactor_commit(&transaction->transactor, commits->positions,
                                        transaction->member, &commits->error);
    if (commits->result != 0 && transaction->transactor.producer != NULL) {
        find_out(lane, commits->positions);
    }
}

/* After a failure only an offset that has moved proves that the transaction was committed. */
static bool was_committed(const struct lane *lane) {
    const struct commits *commits = &lane->commits;
    if (commits->result == 0) {
        return true;
    }
    if (!commits->transaction.offered || commits->transaction.transactor.producer == NULL) {
        return false;
    }
    for (int i = 0; i < commits->positions->cnt; i++) {
        const rd_kafka_topic_partition_t *position = &commits->positions->elems[i];
        const struct claim *claim = claim_find(lane, position->topic, position->partition);
        if (claim != NULL && claim->commit_sent && !claim->lost &&
            position->offset != claim->committed_offset) {
            return position->err == RD_KAFKA_RESP_ERR_NO_ERROR;
        }
    }
    return false;
}

/* A suspect in an ordinary round is a detached one, which gets no trial. */
static bool may_be_innocent(const struct transaction *transaction,
                            const struct delivery *delivery) {
    return transaction->delivery_count > 1 && delivery_was_refused(delivery) &&
           (!delivery->task->suspect || transaction->suspects.on_trial);
}

/* Returns whether the task was refused. */
static bool settle(struct lane *lane, const struct delivery *delivery, bool committed) {
    struct task *task = delivery->task;
    task->ticket = NULL;
    struct delivery_failure failure;
    if (committed) {
        delivery_note_success(lane, delivery);
        router_staged_committed(&lane->router, task);
        return false;
    }
    bool in_doubt = may_be_innocent(&lane->commits.transaction, delivery);
    if (!in_doubt && delivery_failed(lane, delivery, &failure)) {
        task->suspect |= failure.lasting;
        router_staged_failed(&lane->router, task, failure.refused, failure.cause.text);
        return failure.lasting;
    }
    task->suspect |= in_doubt;
    if (task->skipped && task->reason != REASON_SKIPPED) {
        router_skip(&lane->router, task);
    }
    return in_doubt;
}

static void on_concluded(void *context) {
    struct lane *lane = context;
    struct commits *commits = &lane->commits;
    struct transaction *transaction = &commits->transaction;
    bool committed = was_committed(lane);
    bool accused = false;
    for (size_t i = 0; i < transaction->delivery_count; i++) {
        if (transaction->deliveries[i]->task != NULL) {
            accused |= settle(lane, transaction->deliveries[i], committed);
        }
        free(transaction->deliveries[i]);
    }
    transaction->delivery_count = 0;
    suspects_note_round(lane, committed, accused);
    LIST_EACH (link, &lane->scheduler.partitions) {
        if (committed && claim_by_link(link)->commit_sent) {
            commit_note_acknowledged(claim_by_link(link));
        }
    }
    if (committed) {
        commits->result = 0;
    } else if (strstr(commits->error.text,
                      rd_kafka_err2str(RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE)) != NULL) {
        commit_shrink_metadata(lane);
    }
    end_round(lane);
}

/* Returns whether the producer took all that belongs to the task. */
static bool write_task(struct lane *lane, struct task *task) {
    struct transaction *transaction = &lane->commits.transaction;
    if (transaction->delivery_count == transaction->delivery_capacity) {
        transaction->delivery_capacity = 2 * transaction->delivery_capacity + 64;
        transaction->deliveries = xreallocarray(
            transaction->deliveries, transaction->delivery_capacity, sizeof(struct delivery *));
    }
    struct forward forward;
    router_describe_forward(&lane->router, task, lane->wall_ms, &forward);
    struct delivery *delivery = delivery_send(lane, transaction->transactor.producer, &forward);
    transaction->deliveries[transaction->delivery_count++] = delivery;
    return delivery->unreported == delivery->count;
}

static bool write_claim(struct claim *claim) {
    const struct progress *progress = &claim->partition.progress;
    bool whole = true;
    LIST_EACH (link, &progress->detached) {
        struct task *task = task_by_offset(link);
        if (task->state == TASK_STAGED && task->due_ms <= lane_now_ms(claim->lane)) {
            whole = whole && write_task(claim->lane, task);
        }
    }
    LIST_EACH (link, &progress->unfinished) {
        if (!whole || task_by_offset(link)->offset >= claim->sent_offset) {
            break;
        }
        whole = write_task(claim->lane, task_by_offset(link));
    }
    return whole;
}

/* Who this member is, at a moment when the claims were still its own. The broker would accept the
 * offsets of an evicted member unchecked, since that has no id. */
static rd_kafka_consumer_group_metadata_t *present_member(rd_kafka_t *consumer) {
    rd_kafka_consumer_group_metadata_t *member = rd_kafka_consumer_group_metadata(consumer);
    char *id = rd_kafka_memberid(consumer);
    bool evicted = id == NULL || id[0] == '\0' || rd_kafka_assignment_lost(consumer);
    rd_kafka_mem_free(consumer, id);
    if (evicted && member != NULL) {
        rd_kafka_consumer_group_metadata_destroy(member);
        return NULL;
    }
    return member;
}

void transaction_begin_round(struct lane *lane) {
    struct commits *commits = &lane->commits;
    if (commits->transaction.transactor.producer == NULL) {
        commit_end_round(lane, "the transactional producer is gone");
        return;
    }
    bool whole = true;
    LIST_EACH (link, &lane->scheduler.partitions) {
        if (claim_by_link(link)->commit_sent) {
            whole = whole && write_claim(claim_by_link(link));
        }
    }
    commits->transaction.member = whole ? present_member(lane->consumer) : NULL;
    error_set(&commits->error, "%s",
              whole ? "this member is no longer in the group" : "a record cannot be written");
    background_start(&commits->background, lane->commons->loop, conclude, on_concluded, lane);
}
