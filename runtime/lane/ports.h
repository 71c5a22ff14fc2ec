/* All that a lane asks of the world, and all that it is told. Poll thread only.
 *
 * A port is a table of requests, which an adapter embeds in its own struct. A request never blocks
 * and never calls into the lane. Its answer comes later, as one of the lane_on_ calls beside it.
 * Positions that are passed without const belong to the adapter until it has answered. */
#ifndef WEIR_LANE_PORTS_H
#define WEIR_LANE_PORTS_H

#include "core/emits.h"
#include "core/position.h"
#include "retry/router.h"

struct lane;

/* How a request that reads something has ended. */
enum lookup_result {
    LOOKUP_DONE,
    LOOKUP_FAILED,    /* it is worth asking again */
    LOOKUP_HOPELESS,  /* the process cannot go on */
    LOOKUP_UNCHECKED, /* done, but the coordinator refused to list the member's partitions */
};

/* The consumer: membership of the group, and the records of the assigned partitions. */

struct partition_reader;

struct log_bounds {
    int64_t start, end; /* as of the last fetch; negative when unknown */
    bool is_current;    /* the reader is fetching, and holds nothing unread */
};

struct consumer {
    /* Where a partition without a commit starts: OFFSET_BEGINNING, OFFSET_END, or OFFSET_STORED if
     * that is an error. */
    int64_t default_start;
    /* An assignment may be void by the time it is accepted, as under KIP-848. */
    bool needs_confirmation;

    void (*join)(struct consumer *);
    /* Leaves even as a static member, and may join again. Its partitions are revoked as usual. */
    void (*leave)(struct consumer *);
    /* The same, but it can never join again. Unless `for_good`, it is about to be replaced. */
    void (*close)(struct consumer *, bool for_good);
    /* After `leave`, whether it is on its way out; after `close`, whether it has closed. */
    bool (*has_left)(struct consumer *);
    /* Puts a new consumer in the place of a closed one that has no request under way. Returns false
     * if that must wait. */
    bool (*replace)(struct consumer *);
    /* False if it must be replaced before it can read the topic that has this id. */
    bool (*can_read_topic)(struct consumer *, const char *topic, const char *id);

    /* These answer the oldest unanswered rebalance event. Each partition of `starts` is read from
     * its checkpoint's offset and leader epoch. */
    void (*accept)(struct consumer *, const struct positions *starts);
    void (*release)(struct consumer *, const struct positions *partitions, bool lost);
    /* Seeks to each checkpoint that is not at OFFSET_NONE, and then asks the coordinator. It marks
     * as `accepted` the partitions that are listed under this member, and then gives those the
     * group's commit. Answered by lane_on_confirmed. */
    void (*confirm)(struct consumer *, struct positions *);

    /* A reader is opened before its partition is accepted, and closed after it is released. It
     * starts stopped. `name` outlasts it, and `partition` is what its answers refer to. */
    struct partition_reader *(*open_reader)(struct consumer *, const struct topic_partition *name,
                                            struct partition *partition);
    void (*close_reader)(struct partition_reader *);
    /* Stopping drops what was fetched and not yet handed over. Neither minds being repeated. */
    void (*set_fetching)(struct partition_reader *, bool on);
    /* Drops that too, and reads on from the offset. Given an epoch, it asks the leader where that
     * ends, and reads from there if it is lower. */
    void (*seek)(struct partition_reader *, int64_t offset, int32_t leader_epoch);
    struct log_bounds (*bounds)(const struct partition_reader *);
    /* Answered by lane_on_batch_end, unless the reader is closed first. */
    void (*find_batch_end)(struct partition_reader *, int64_t offset);
};

enum rebalance_kind {
    REBALANCE_ASSIGN,
    REBALANCE_REVOKE,       /* of some partitions, while the member keeps its place */
    REBALANCE_EAGER_REVOKE, /* of all of them, after which it joins again */
    REBALANCE_LOSS,         /* they may have another owner already */
};

/* It takes over the list. The group waits for `accept` or `release`, and heartbeats go on. */
void lane_on_rebalance(struct lane *, enum rebalance_kind, struct positions partitions);
void lane_on_confirmed(struct lane *, enum lookup_result, const char *problem);
/* The consumer has not heard of a change to its assignment, and never will. */
void lane_on_assignment_missed(struct lane *);
/* An error of the consumer that status should show while the group is unsettled. */
void lane_on_group_problem(struct lane *, const char *problem);

/* A reader hands over records only while this holds. Leaving them unread is the back-pressure. */
bool lane_wants_records(const struct lane *, const struct partition *);
/* Whether the partition's log has only ever moved forward, and a repeat would do no harm. */
bool lane_tolerates_repeats(const struct lane *, const struct partition *);
/* These two return false if the lane has sought, so that all that was fetched is void. `size`
 * counts the headers too. The epoch at the end is that of the last entry, as in progress_doubts. */
bool lane_on_record(struct lane *, struct partition *, struct arrival *, size_t size);
bool lane_on_log_end(struct lane *, struct partition *, int64_t offset, int32_t leader_epoch);
void lane_on_read_problem(struct lane *, struct partition *, const char *problem);
/* The batch at that offset cannot be read. All that was fetched after it is void. */
void lane_on_bad_batch(struct lane *, struct partition *, int64_t offset, const char *cause,
                       bool may_be_too_large);
/* `end` is the offset after the batch that holds `offset`, unless there is a problem. */
void lane_on_batch_end(struct lane *, struct partition *, int64_t offset, int64_t end,
                       const char *problem);

/* The offset store: the group's commits. One `load` or `confirm` is under way at a time, and beside
 * it one of the other requests. Those others are all answered by lane_on_committed. */

struct offset_store {
    /* Gives each position the group's commit, with a negative offset where there is none, and the
     * present `topic_id`; and gives the list its `cluster`. Answered by lane_on_loaded. */
    void (*load)(struct offset_store *, struct positions *);
    /* Commits to Kafka, with at most `metadata_size` bytes of metadata, and marks each position
     * that was `accepted`. A copy is marked as one, within that size. The lane must still own a
     * partition: librdkafka aborts on a commit that meets the end of its consumer. */
    void (*commit)(struct offset_store *, struct positions *, size_t metadata_size, bool as_copy);
    /* Writes to the database, leaving room for the mark of a copy. `previous` is the offset that
     * this lane last read or wrote there, or -1. A position that is behind the stored one is
     * ignored, unless it is also below `previous`. */
    void (*write_rows)(struct offset_store *, struct positions *, size_t metadata_size);

    /* From its answer on, a transaction is open whenever none of these requests is under way. */
    void (*start_transactions)(struct offset_store *);
    /* Both have given every write of the transaction its result by the time they answer. */
    void (*commit_transaction)(struct offset_store *, struct positions *, size_t metadata_size);
    void (*abort_transaction)(struct offset_store *);
    /* Waits until the last transaction has ended one way or the other, and marks as `accepted` each
     * position whose offset the group then holds. */
    void (*read_back)(struct offset_store *, struct positions *);
};

enum commit_result {
    COMMIT_DONE,
    COMMIT_FAILED,  /* outside a transaction, it may take effect all the same */
    COMMIT_UNKNOWN, /* the transaction was aborted or, if an answer was lost, committed */
    COMMIT_FATAL,   /* the database has gone back in time, or no transaction can follow */
};

struct commit_answer {
    enum commit_result result;
    const char *problem; /* NULL if it is done */
    bool metadata_too_large;
    bool member_unknown;
};

void lane_on_loaded(struct lane *, enum lookup_result, const char *problem);
void lane_on_committed(struct lane *, const struct commit_answer *);

/* The producer: forwards and emitted records. */

enum writer {
    WRITER_BATCHED,
    WRITER_SINGLE, /* each record has a batch, and so an answer, of its own */
    WRITER_TRANSACTION,
};

enum write_result {
    WRITE_DONE,
    WRITE_NOT_SENT, /* for no fault of its own: purged, or behind one that was not taken */
    WRITE_FAILED,   /* it may land all the same */
    WRITE_NO_TOPIC,
    WRITE_FORBIDDEN,
    /* The broker refused its whole batch. */
    WRITE_TOO_BIG,
    WRITE_INVALID,
    WRITE_BAD_TIMESTAMP,
    WRITE_OTHER_INVALID, /* it says that another record is the cause */
};

/* One record on its way. The adapter fills in all but `delivery`, and touches nothing else. One
 * that is done without an offset may not have landed; no transaction is committed with it. */
struct write {
    struct delivery *delivery;
    enum write_result result;
    const char *why; /* static text, unless it is done */
    struct retry_position at;
};

struct producer {
    /* Queues a copy of the record, with `extra` after its own headers. A partition of -1 is chosen
     * by the key. Returns false, with the write's result, if it cannot. Otherwise lane_on_written
     * follows, except in a transaction. */
    bool (*produce)(struct producer *, enum writer, const struct emit *record, int32_t partition,
                    const struct header *extra, size_t extra_count, struct write *);
    /* How many records WRITER_SINGLE has yet to answer. Negative until it has started, which it
     * does when this is first asked. */
    int (*single_backlog)(struct producer *);
};

/* The write knows its lane, and may outlast its task. */
void lane_on_written(struct write *);

/* The retry topic, as the main lane reads it; and the dead letters, for either lane. One request is
 * under way at a time. */

enum retry_request {
    RETRIES_READ_COMMITS,
    RETRIES_BEGIN_SCAN, /* reads the ends, then the commits, then a first part of what is between */
    RETRIES_SCAN_ON,    /* reads the commits, and the next part */
};

struct retry_reader {
    /* It covers at least `partition_count`. Commits for another `topic_id` count as none. */
    void (*read)(struct retry_reader *, enum retry_request, int32_t partition_count,
                 const char *topic_id);
};

/* An unfinished record of the retry topic. */
struct pending_retry {
    struct topic_partition origin;
    uint64_t key_hash;
    struct retry_position at;
    bool is_replay;
    int64_t original_offset;
};

struct retry_report {
    const char *problem;              /* if not NULL, nothing below counts */
    const struct checkpoint *commits; /* the retry lane's, by partition */
    size_t partition_count;
    const struct pending_retry *found;
    size_t found_count;
    bool scan_is_over;
    /* Where letters hold keys: from a look that began after the commits were read. */
    const struct letter_news *letters;
};

/* That retry partition was truncated, and now ends there. It comes before the report. */
void lane_on_retries_cut(struct lane *, struct retry_position end);
void lane_on_retries_read(struct lane *, const struct retry_report *);

/* The second reader: fetches given records of the lane's partitions again, in no group. */

struct refetch_order {
    struct topic_partition name;
    int64_t *offsets; /* ascending */
    size_t count;
};

struct second_reader {
    /* It copies the orders. Of each it hands over the first few or all, in order, with
     * lane_on_refetched, and then calls lane_on_refetch_ended. One request is under way at a time.
     */
    void (*fetch)(struct second_reader *, const struct refetch_order *, size_t count);
};

/* With no arrival, the log surely has no such record: it starts later, or has gone on past it. */
void lane_on_refetched(struct lane *, const struct topic_partition *, int64_t offset,
                       struct arrival *);
void lane_on_refetch_ended(struct lane *, const char *problem);

/* The inspector: decodes and parses what is too risky or too large for the poll thread. */

struct inspector {
    /* It is quick, and may say so of a part that proves plain. */
    bool (*may_be_framed)(struct inspector *, const struct record *, enum record_part);
    /* Whether it wants more. It takes more all the same. */
    bool (*has_room)(struct inspector *);
    /* Answered by lane_on_inspected, unless it is withdrawn first. */
    struct inquiry *(*inspect)(struct inspector *, struct task *, const struct classifier *);
    void (*withdraw)(struct inquiry *);
};

enum inspection_result {
    INSPECTION_DONE,
    INSPECTION_BAD,   /* it can never be decoded */
    INSPECTION_WAITS, /* until lane_on_schemas_changed */
};

struct inspection_answer {
    enum inspection_result result;
    const char *problem; /* NULL if it is done, or waits for a request that has not failed */
    struct bytes decoded[PART_COUNT]; /* null for a part without framing */
    /* Of the classifier's pointers, in the decoded form or else in the part itself. */
    struct json_findings findings[PART_COUNT];
};

void lane_on_inspected(struct lane *, struct task *, const struct inspection_answer *);
void lane_on_schemas_changed(struct lane *);

/* The executor: runs each route's handler. pool/pool.h has the whole contract of each request. A
 * route is its index in the lane's present settings, and is never one that ignores. */

/* Calls that have passed their deadline and given up their worker, but whose jobs go on. */
struct overdue_calls {
    int64_t now, ever;
};

struct executor {
    /* No further call starts while this many run, overdue ones aside. At most `workers`. */
    void (*limit_calls)(struct executor *, size_t route, int64_t limit);
    /* While this is on, it has the route's `catch_up_workers` in place of `workers`. */
    void (*catch_up)(struct executor *, size_t route, bool is_on);
    struct overdue_calls (*overdue)(struct executor *, size_t route);
    /* Of the handler that would run a call now: for an app, the last that a reply has named. Empty
     * if that is not known. It lasts until the next request or answer. */
    const char *(*version)(struct executor *, size_t route);
    /* How many more jobs it takes or, with `at_once`, could start at once. */
    int64_t (*room)(struct executor *, size_t route, bool at_once);
    /* It is full, but of calls so fast that it will want more in a moment. */
    bool (*is_racing)(struct executor *, size_t route);
    /* How many more it takes that follow another. Those leave room for a job on every worker. */
    int64_t (*room_in_runs)(struct executor *, size_t route);
    /* Every job is answered by one lane_on_call_ended, once its call has stopped. It may not start
     * before `flush`. `before` is NULL, or the job that was just submitted. Then this one starts
     * only if that succeeds without emits. Otherwise it ends as OUTCOME_VOID, ahead of that. */
    struct job *(*submit)(struct executor *, size_t route, struct task *, struct job *before);
    void (*flush)(struct executor *, size_t route);
    /* Ends the job as OUTCOME_VOID, unless it has started. */
    void (*withdraw)(struct job *);
    /* Withdraws it, and stops its call within that time. */
    void (*cancel)(struct job *, enum cancel_reason, int64_t within_ms);
    /* These fire every plugin's hooks. */
    void (*assigned)(struct executor *, const struct topic_partition *, size_t count);
    void (*revoked)(struct executor *, const struct topic_partition *, size_t count, bool lost);
    bool (*hooks_are_running)(struct executor *);
};

void lane_on_call_ended(struct lane *, struct task *, const struct call_end *);

/* The gate: a dedup store that must grant a task's identity before its call. */

struct gate {
    /* Answered by lane_on_gate_answer, unless the lease is released first. */
    struct lease *(*acquire)(struct gate *, struct task *, int64_t lease_ms);
    /* Each ends a lease. After `done`, copies are duplicates. */
    void (*done)(struct lease *);
    void (*release)(struct lease *);
};

/* OUTCOME_OK grants the lease. After OUTCOME_DUPLICATE, OUTCOME_BUSY or OUTCOME_OUTAGE it is gone.
 */
void lane_on_gate_answer(struct lane *, struct task *, enum outcome, const char *problem);

struct ports {
    struct consumer *consumer;
    struct offset_store *offsets;
    struct producer *producer;
    struct retry_reader *retries;        /* used only if keys are parked or held */
    struct second_reader *second_reader; /* used only with a backlog */
    struct inspector *inspector;
    struct executor *executor;
    struct gate *gate; /* or NULL */
};

#endif
