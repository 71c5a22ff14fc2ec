/* The simulated world, as its files share it. Each section below names the file that owns it.
 *
 * A request to a port sets a timer, which later acts on the world and answers. Whatever a timer may
 * refer to comes from sim_alloc and lasts to the end of the seed, so a dead member's writes and
 * commits can still land. */
#ifndef WEIR_TESTS_SIM_MODEL_H
#define WEIR_TESTS_SIM_MODEL_H

#include "lane/lane.h"
#include "tests/support/sim/sim.h"

#define SIM_PARTITIONS 3
#define SIM_MEMBERS 3 /* of a lane, at one time */
#define SIM_RECORDS 120
#define SIM_ENTRIES 512 /* that one partition ever holds */
#define SIM_LETTERS 2048
#define SIM_VALUE_SIZE 600
#define SIM_DECODED_SIZE 3000
#define SIM_FRAMING_SIZE 2
#define SIM_SCHEMAS 6
#define SIM_TYPES 4
#define SIM_ROUTES 4
#define SIM_DEFAULT_ROUTE (SIM_ROUTES - 1)
#define SIM_EMITS 2
#define SIM_QUEUE_SIZE 24
#define SIM_TENANTS 3
#define SIM_METADATA_SIZE 768 /* more than any commit here needs */
#define SIM_STORM_MS 6000
#define SIM_VERSIONS 3
#define SIM_ORDERS 8
#define SIM_CLOCK_LEAD_MS 10 /* a lane puts the events of one millisecond in order */

#define SIM_EXPECT(condition, broken) ((condition) ? (void)0 : sim_fail(broken))

struct sim;
struct sim_member;
struct sim_pool;

/* clock.c: time, chance and memory. */

typedef void sim_timer_fn(void *subject);

struct sim_clock {
    int64_t now_ms;
    struct sim_timer *timers; /* a heap */
    size_t count, capacity;
    int64_t timers_set;
    uint64_t random;
    struct sim_block *blocks;
};

void sim_after(struct sim *sim, int64_t delay_ms, sim_timer_fn *fire, void *subject);
int64_t sim_next_timer_ms(const struct sim *sim);
void sim_fire_timer(struct sim *sim);
int sim_below(struct sim *sim, int64_t limit);
bool sim_one_in(struct sim *sim, int odds);
/* Whether that fault happens now, in which case it is counted. */
bool sim_fault(struct sim *sim, enum sim_count fault, int odds);
/* How long a message to or from the member takes. */
int64_t sim_latency_ms(struct sim_member *member);
void *sim_alloc(struct sim *sim, size_t size);
void sim_free_clock(struct sim *sim);

/* topics.c: the logs of the source topic and the retry topic. */

/* A record of the source topic. Its timestamp is its index. */
struct sim_record {
    struct sim_entry *entry;
    struct sim_record *original; /* itself, unless a producer sent it twice */

    /* Its script. */
    int key;                 /* -1 is null */
    int order, type, tenant; /* fields of its headers and of its value; -1 is missing */
    int schema;              /* -1 for a value without framing */
    size_t decoded_size;
    bool is_undecodable;
    int failures; /* attempts that fail before one succeeds */
    int emit_count;
    bool is_rejected;
    bool is_poison; /* always unavailable, until the faults end */
    bool is_slow;
    enum destination refused_by;

    /* What has truly happened to it. */
    int calls, failed_calls, refusals, retry_copies, dead_letters, outputs[SIM_EMITS];
    int64_t failed_at_ms;
    unsigned failed_versions; /* a mask */
    bool has_succeeded, has_failed_for_good, is_duplicate;
    bool was_unavailable, was_last_refused;
    bool is_skipped, is_in_skipped_batch;
    bool has_followed, is_discarded;
    bool may_be_ignored;    /* a member has held it under rules that ignore it */
    const char *last_route; /* that has called it */
    bool is_pointed_to;     /* by the dead letter of that batch */
    bool is_cut;            /* from the log */
    bool is_excused;        /* it is cut, or at-most-once mode was allowed to lose it */

    /* Of an original: what the dedup store holds for its identity. */
    struct sim_record *done_by;
    struct lease *lease;
    bool was_marked; /* although Redis may have lost the mark */
};

struct sim_entry {
    struct sim_log *log;
    struct sim_record *record; /* NULL for a transaction's marker */
    struct task *bytes;        /* the record as it was written */
    int64_t offset;
    int32_t epoch;
    int index; /* among all that the log has ever held */
    bool has_expired;
};

/* The entries that an owner knows to be finished, by their index. */
struct sim_finished {
    bool has[SIM_ENTRIES];
    bool may_repeat; /* the metadata could not list them all, or the reader went back */
};

struct sim_commit {
    int64_t offset;
    int32_t leader_epoch;
    char metadata[SIM_METADATA_SIZE];
    struct sim_finished finished;
};

struct sim_log {
    struct sim_topic *topic;
    int32_t partition;
    struct sim_entry *entries[SIM_ENTRIES]; /* by offset */
    int64_t end;
    int entries_ever;
    int32_t epoch;
    struct range bad_batch;
    int64_t bad_until_ms;

    struct sim_commit commit; /* in Postgres, in that mode */
    bool has_stray_row;       /* that its owner does not know to have been written */
    int unnamed_commits;      /* on their way, without a topic id or a leader epoch */
    struct sim_member *owner, *next_owner;
};

struct sim_topic {
    const char *name;
    char id[TOPIC_ID_SIZE];
    int32_t partition_count;
    struct sim_log logs[SIM_PARTITIONS];
    int generation; /* of the group that reads it */
};

void sim_open_topics(struct sim *sim);
void sim_free_topics(struct sim *sim);
struct sim_entry *sim_append(struct sim *sim, struct sim_log *log, struct sim_record *record,
                             const struct record *bytes);
/* Writes the next record, which has its script. */
void sim_produce(struct sim *sim, struct sim_log *log);
/* The entry as a consumer sees it. */
#define SIM_HEADERS (6 + ENVELOPE_FIELDS)
struct arrival sim_arrival(const struct sim_entry *entry, struct header headers[SIM_HEADERS]);
int64_t sim_end_of_epoch(const struct sim_log *log, int32_t epoch);
void sim_grow_retry_topic(struct sim *sim);
/* Has a log that was cut end at its commit's offset again. */
void sim_refill(struct sim *sim, struct sim_log *log);

/* log_changes.c: elections, truncation, a new topic of the same name, and a move to a mirror. */

void sim_change_logs(struct sim *sim);

/* group.c: the coordinator, and the consumer's side of the group. A set of partitions is a mask. */

enum sim_protocol {
    SIM_EAGER,
    SIM_COOPERATIVE,
    SIM_KIP_848,
};

struct sim_consumer {
    struct consumer port;
    bool is_subscribed, is_closing, is_in_group, is_evicted;
    bool has_assignment, is_owed_assignment, heartbeat_is_due;
    int generation; /* of its assignment */
    int epoch;      /* a commit counts only if this has not changed on its way */
    unsigned held;  /* as the consumer believes */
    bool has_event; /* that the lane has yet to answer */
    enum rebalance_kind event;
    unsigned event_partitions;
    int64_t stalled_until_ms; /* it hears nothing of the coordinator before */
    char topic_id[TOPIC_ID_SIZE];
};

void sim_open_consumer(struct sim_member *member);
void sim_reshuffle(struct sim *sim, enum lane_id lane);
/* The coordinator goes on without the member, which finds out later if it is alive. */
void sim_evict(struct sim_member *member);

/* reader.c: one member's hold on one partition. */

struct sim_offer {
    const struct sim_entry *entry; /* NULL for the end of the log, or a bad batch */
    int64_t offset;
    bool is_bad_batch;
};

struct partition_reader {
    struct sim_member *member;
    struct sim_log *log;
    struct partition *partition;
    bool is_accepted, has_start, is_fetching, fetch_is_due, is_closed;

    struct sim_offer queue[SIM_QUEUE_SIZE];
    int first, count;
    struct sim_cursor {
        int64_t offset;
        int32_t epoch; /* of the entry before, or -1 */
    } fetched, passed;
    int64_t reported_end, bad_offset;
    bool has_passed; /* an entry, since the last seek */
    bool may_lose_seek;

    /* The model's books. */
    struct sim_finished finished, committed;
    int64_t loaded_offset;
    bool has_loaded_lags, has_dropped_lags;
    bool is_spent[SIM_ENTRIES]; /* a commit of at-most-once mode has passed it */
    bool has_succeeded_late[SIM_ENTRIES];
    struct sim_failure {
        int64_t at_ms, due_ms;
        int version, orders_read;
    } failures[SIM_ENTRIES]; /* the last of each under this owner */
    uint8_t acknowledged_emits[SIM_ENTRIES];
    int64_t revoked_at_ms, commit_sent_at_ms; /* or NEVER */
    int64_t hook_ends_at_ms;
    bool is_announced; /* by the assigned hook, and not yet by the revoked hook */
};

void sim_add_reader_requests(struct consumer *port);
void sim_start_reader(struct partition_reader *reader, int64_t offset);
/* Tells the readers of the log that it has changed. */
void sim_notify_readers(struct sim *sim, const struct sim_log *log);
void sim_hand_over_records(struct sim_member *member);
struct partition_reader *sim_reader_of(const struct sim_member *member, const struct task *task);
/* NULL for the pointer to a bad batch. */
struct sim_entry *sim_entry_of(const struct partition_reader *reader, const struct task *task);

/* offsets.c: commits in Kafka, rows in Postgres, and transactions. */

struct sim_commit_request {
    struct sim_member *member;
    int epoch;
    int64_t cluster;
    size_t count;
    struct sim_commit_part {
        struct partition_reader *reader;
        struct sim_commit commit;
        int64_t previous;
        bool is_unnamed;
    } parts[SIM_PARTITIONS];
    bool is_copy, is_oversized;
};

struct sim_offsets {
    struct offset_store port;
    struct positions *lookup; /* the load or confirmation under way */
    enum lookup_result lookup_result;

    bool is_busy; /* with any other request */
    struct positions *positions;
    struct sim_commit_request request;
    struct commit_answer answer;
    bool has_written_rows; /* of which Kafka has no copy yet */
};

void sim_open_offsets(struct sim_member *member);
void sim_confirm(struct consumer *port, struct positions *positions);
/* The caller clears it. */
struct checkpoint sim_read_commit(const struct sim_commit *commit);

/* producer.c */

struct sim_producer {
    struct producer port;
    struct sim_batch *batches[TO_OUTPUT + 1]; /* the latest for each topic */
    struct list transaction;                  /* its writes */
    bool single_is_starting, single_has_started;
    int single_backlog;
};

void sim_open_producer(struct sim_member *member);
/* Gives each write of the open transaction its result. Returns whether all were taken. */
bool sim_flush_transaction(struct sim_member *member);
void sim_end_transaction(struct sim_member *member, bool commit);

/* letters.c: seeds in which dead letters are replayed, and may hold their keys. */

struct sim_letter {
    struct sim_record *record;
    struct task *bytes;
    bool is_picked; /* by the run that is under way */
    int64_t closed_at_ms;
    struct retry_position replayed_at;
};

struct sim_letters {
    struct sim_letter items[SIM_LETTERS];
    int journal[SIM_LETTERS]; /* their indexes, as they were sent or discarded */
    int count, taken_count, closed_count;
    bool is_changing, discards;
    int replays, calm_runs;
};

struct sim_look {
    int opened, closed; /* how many the member has been told of */
    struct letter_news news;
};

void sim_choose_holding(struct sim *sim, unsigned seed);
void sim_start_replays(struct sim *sim);
/* Takes over the bytes. */
void sim_add_letter(struct sim *sim, struct sim_record *record, struct task *bytes);
void sim_free_letters(struct sim *sim);
/* Adds the news to the member's report. */
void sim_look_at_letters(struct sim_member *member);
/* It may have been skipped before it was decoded, and so have a letter under its Kafka key. */
bool sim_may_have_other_key(const struct sim_record *record);
/* It has settled only by a letter that was never discarded. */
bool sim_holds_key(const struct sim *sim, const struct sim_record *record);
void sim_check_follower(const struct partition_reader *reader, const struct task *task);

/* retries.c: the main lane's view of the retry topic. */

struct sim_retries {
    struct retry_reader port;
    bool is_busy;
    enum retry_request request;
    int32_t partition_count;
    struct range unscanned[SIM_PARTITIONS];
    struct checkpoint commits[SIM_PARTITIONS];
    struct pending_retry found[SIM_QUEUE_SIZE];
    struct retry_report report;
    struct sim_look look;
};

void sim_open_retries(struct sim_member *member);
void sim_free_retries(struct sim_member *member);

/* second_reader.c */

struct sim_second_reader {
    struct second_reader port;
    bool is_busy;
    int failures;
};

void sim_open_second_reader(struct sim_member *member);
int64_t sim_count_stubs(const struct sim_member *member);

/* executor.c: the pool, the handler, and deduplication in Postgres. */

struct job {
    struct list link;
    struct sim_pool *pool;
    struct partition_reader *reader;
    struct task *task;
    struct sim_entry *entry;
    struct job *before, *after; /* of its run */
    bool is_flushed, is_running, is_withdrawn, is_cancelled, has_ended;
    bool is_overdue, has_freed_worker;
    int64_t started_at_ms;
    int32_t attempts; /* spent before it */
    int version;
    bool is_early;
    int64_t kept_due_ms;
    enum outcome outcome; /* once it has ended */

    /* Of a request. */
    struct list app_link;
    bool is_refused, is_unanswered;
};

/* The books of limit.c. */
struct sim_limit {
    int64_t after_last_turn;
    int64_t alive_until_ms; /* by the last success that `adaptive` saw */
    int overruns_in_a_row, overruns_while_on;
};

/* What a member has for the routes of one name, also while its config has none. */
struct sim_pool {
    struct sim_member *member;
    struct route_settings settings; /* the latest */
    size_t index;                   /* in the config */
    bool is_served;                 /* it is in the config, and has a handler */
    int count, running, followers;
    int64_t limit;
    struct overdue_calls overdue; /* among those running */

    /* The model's books. */
    struct sim_limit books;
    bool is_paused, has_met_trouble;
    int unavailable_count; /* records since the last success that never were before */
    bool is_out;
    unsigned versions_taken; /* a mask of those that the lane has been told of */
};

struct sim_executor {
    struct executor port;
    struct list jobs;
    struct sim_pool pools[SIM_ROUTES];
    int64_t hooks_end_at_ms;
};

void sim_open_executor(struct sim_member *member);
int64_t sim_room(const struct sim_pool *pool, bool at_once);

/* routes.c: configs, and the checks of routes. */

enum sim_ordering {
    SIM_BY_KEY,
    SIM_BY_HEADER,
    SIM_BY_VALUE,
    SIM_BY_NOTHING,
    SIM_BY_PARTITION, /* last, since no restart leads to it or from it */
};

enum sim_tenancy {
    SIM_NO_TENANTS,
    SIM_TENANT_IN_HEADER,
    SIM_TENANT_IN_VALUE,
};

struct sim_route {
    int id;   /* stands for its name */
    int type; /* that its `when` lists */
    bool is_negated, reads_value, has_own_id;
    struct route_settings settings;
};

struct sim_config {
    const struct sim_config *older;
    struct sim_route routes[SIM_ROUTES];
    struct route_settings settings[SIM_ROUTES];
    size_t count;
    struct classifier *classifier;
};

void sim_choose_config(struct sim *sim);
void sim_edit_config(struct sim *sim);
/* While no member runs. */
void sim_change_ordering(struct sim *sim);
void sim_free_configs(struct sim *sim);
/* The latest becomes the member's, whose lane has yet to hear of it. */
void sim_take_config(struct sim_member *member);
/* NULL if the record is to be dead-lettered as undecodable. */
const struct sim_route *sim_route_of(const struct sim_member *member,
                                     const struct sim_record *record);
/* The member holds the record under its present rules. */
void sim_note_rules(const struct sim_member *member, struct sim_record *record);
/* The task is on its way to a call. Returns the pool that must make it. */
struct sim_pool *sim_check_route(struct sim_member *member, const struct sim_record *record,
                                 const struct task *task);
const struct route *sim_lanes_route(const struct sim_pool *pool);
void sim_check_routes_after_turn(struct sim_member *member);

/* bystanders.c: seeds with one long trouble. Its four steps come in this order. */

enum sim_trouble {
    SIM_NO_TROUBLE,
    SIM_FLOOD,
    SIM_TENANT_DOWN,
    SIM_ROUTE_DOWN,
    SIM_HOT_KEY,
    SIM_LONG_RETRIES,
    SIM_POISON,
    SIM_POISON_THAT_ASKS_FOR_REST,
    SIM_TROUBLE_KINDS,
};

void sim_choose_trouble(struct sim *sim);
void sim_fit_fields_to_trouble(struct sim *sim);
void sim_fit_config_to_trouble(const struct sim *sim, struct sim_config *draft);
void sim_start_trouble(struct sim *sim);

/* inspector.c: the inspector and the schema registry. A set of schemas is a mask. */

struct sim_inspector {
    struct inspector port;
    struct list inquiries;
    int count;
    int64_t free_at_ms;
    unsigned known, wanted;
};

void sim_open_inspector(struct sim_member *member);
struct bytes sim_json_of(const struct sim_record *record);
void sim_check_decoded(const struct job *job);
void sim_check_inspection_after_turn(struct sim_member *member);

/* app.c: the app behind an HTTP handler. */

struct sim_app {
    struct list requests;
    /* Until then it refuses or queues what is over its capacity. */
    int64_t overloaded_until_ms;
    int capacity;
    bool refuses;
};

void sim_overload_app(struct sim *sim);
/* Returns how long the call takes. */
int64_t sim_open_request(struct job *job);
void sim_close_request(struct job *job, enum outcome outcome);
/* The lane has spent an attempt on that outcome. */
void sim_check_spent_attempt(const struct job *job, enum outcome outcome);

/* limit.c: the checks of the limit on calls. */

/* A call has become overdue or, where none does, has timed out. */
void sim_note_overrun(struct sim_pool *pool);
void sim_note_success(const struct job *job);
void sim_note_reload(struct sim_member *member);
/* Whether a lower limit is the whole answer to that job's refusal. */
bool sim_app_is_merely_full(const struct job *job);
/* The lane gives its executor that limit. */
void sim_check_limit(const struct sim_pool *pool, int64_t limit);
/* One more is about to start. */
void sim_check_calls_in_flight(const struct sim_pool *pool);
void sim_check_limit_after_turn(struct sim_pool *pool);

/* recovery.c: releases, orders and settling. */

struct sim_recovery {
    int version, old_version;
    int64_t rolls_until_ms, replayed_at_ms;
    struct order orders[SIM_ORDERS];
    int order_count;
};

void sim_change_handler(struct sim *sim);
int sim_version_of_call(struct sim_member *member);
const char *sim_version_name(int version);
void sim_read_orders(void *subject);
/* Both as the job is submitted. */
void sim_check_early_call(struct job *job);
void sim_check_replays_go_first(const struct job *job);
/* Whether the job would spend no attempt if it failed now. */
bool sim_is_uncounted(const struct job *job);
/* The lane has just heard of it. */
void sim_note_failure(const struct job *job);
void sim_settle(struct sim_member *member);
bool sim_has_settled(const struct sim_member *member);
void sim_check_recovery_after_turn(struct sim_member *member);

/* gate.c: deduplication in Redis. */

struct sim_gate {
    struct gate port;
    struct list leases; /* asked for or granted */
};

void sim_open_gate(struct sim_member *member);
bool sim_holds_lease(const struct sim_member *member, const struct task *task);

/* member.c: a process with one lane, which it drives as runtime/server does. */

enum sim_member_state {
    SIM_RUNNING,
    SIM_DRAINING,
    SIM_DRAINED,
    SIM_CLOSING,
    SIM_DEAD,
};

struct sim_member {
    struct sim *sim;
    int number;
    struct lane_settings settings;
    const struct sim_config *config;
    struct sim_topic *topic;
    struct lane *lane;
    struct sim_member *peer; /* of the other lane, while both have one config */
    struct health health;
    enum sim_member_state state;
    bool is_leaving, has_asked_to_leave, is_stopping, may_fail;
    int64_t turn_at_ms, drain_ends_at_ms;
    int64_t drain_began_at_ms; /* or the revoke that was under way then */

    struct sim_consumer consumer;
    struct partition_reader *readers[SIM_PARTITIONS];
    struct sim_offsets offsets;
    struct sim_producer producer;
    struct sim_retries retries;
    struct sim_second_reader second_reader;
    struct sim_executor executor;
    struct sim_gate gate;
    struct sim_inspector inspector;

    /* The model's books. */
    bool is_paused, has_paused[SIM_PARTITIONS], has_paused_tenant, is_settling;
    bool has_met_open_breaker;
    int version; /* of its plugin, or of its app's last reply; -1 before the first */
    int orders_read;
    int64_t reloaded_at_ms;

    int64_t troubled_until_ms; /* a drain or a revoke that begins before then may fail */
};

/* Declares `member` and visits each that is alive. */
#define SIM_EACH_MEMBER(member, sim)                                                               \
    for (struct sim_member *const *slot = (sim)->members, *(member);                               \
         slot < (sim)->members + COUNT_OF((sim)->members); slot++)                                 \
        if (((member) = *slot) != NULL)

/* Does nothing if the lane has all its members. */
void sim_start_member(struct sim *sim, enum lane_id lane);
/* Comes before each answer or command, and has a turn follow. Returns false if it is dead. */
bool sim_wake(struct sim_member *member);
void sim_take_turn(struct sim_member *member);
void sim_part_from_peer(struct sim_member *member);
void sim_note_trouble(struct sim_member *member, int64_t lasting_ms);
/* Each member soon looks at the topics. */
void sim_announce_topics(struct sim *sim);
void sim_drain(struct sim_member *member);
void sim_resume(struct sim_member *member);
void sim_stop(struct sim_member *member);
void sim_crash(struct sim_member *member);

/* operator.c: commands and faults from outside. */

void sim_start_operator(struct sim *sim);

/* checks.c: the guarantees. */

const struct lane_context *sim_context_of(const struct sim_member *member);
/* It has succeeded, and its emits have landed. */
bool sim_has_delivered(const struct sim_record *record);
bool sim_is_settled(const struct sim_record *record);
bool sim_are_ordered(const struct sim *sim, const struct sim_record *a, const struct sim_record *b);
/* When a drain or a revoke stops waiting for the calls and writes of the partition, or NEVER. */
int64_t sim_stop_by_ms(const struct partition_reader *reader);
void sim_check_submission(const struct job *job);
void sim_check_call(const struct job *job);
void sim_check_call_end(const struct job *job);
void sim_check_cancellation(const struct job *job, enum cancel_reason reason);
void sim_note_outcome(struct sim_pool *pool, const struct sim_entry *entry, enum outcome outcome);
void sim_note_recovery(struct sim_pool *pool);
void sim_check_hook(const struct partition_reader *reader, bool assigns);
void sim_check_write(const struct partition_reader *reader, const struct sim_entry *entry,
                     enum destination destination, const struct emit *bytes);
void sim_check_output(const struct sim *sim, const struct sim_record *record, int index);
void sim_check_dead_letter(const struct sim *sim, const struct sim_record *record);
void sim_check_commit_request(struct partition_reader *reader, const struct sim_commit *commit);
void sim_check_stored_commit(const struct partition_reader *reader,
                             const struct sim_commit *commit);
void sim_check_buffer(const struct partition_reader *reader);
void sim_check_turn(const struct sim_member *member);
/* Whether something has gone wrong for the member since then, so that a commit may be missing. */
bool sim_was_troubled(const struct sim_member *member, int64_t since_ms);
void sim_check_drain(const struct sim_member *member);
void sim_check_release(const struct partition_reader *reader);
/* At-most-once mode may lose what the member has spent. */
void sim_excuse_losses(const struct sim_member *member);
bool sim_is_finished(const struct sim *sim);

/* world.c: the settings of a seed, and its run. */

enum sim_store {
    SIM_NO_STORE,
    SIM_REDIS,
    SIM_POSTGRES,
};

struct sim {
    struct sim_clock clock;
    int64_t *counts;
    bool allows[SIM_COUNT_KINDS];
    bool is_frequent[SIM_COUNT_KINDS]; /* in a seed that is aimed at one rare situation */
    bool is_calm;                      /* the faults have ended */
    bool is_ending;                    /* no member starts any more */

    struct lane_settings settings;       /* of the main lane */
    const struct sim_config *config;     /* the latest */
    struct call_times times[SIM_ROUTES]; /* which differ only in their deadlines and graces */
    bool has_routes;
    enum sim_ordering ordering;
    enum sim_tenancy tenancy;
    struct tenant_settings tenant;
    enum sim_trouble trouble;
    bool has_hot_key;
    int first_ordered; /* the records before it were written under another ordering */
    int lane_count;
    enum sim_protocol protocol;
    enum sim_store store;
    bool logs_change;
    bool refills_cuts;     /* and then starts new members, whom the cut has not troubled */
    bool has_gone_back;    /* a reader has delivered records twice */
    bool hides_members;    /* the coordinator refuses to describe the group */
    size_t metadata_limit; /* of the broker */
    int key_count, failure_odds;

    int64_t cluster;
    struct sim_topic topics[LANE_COUNT];
    int topics_ever;
    struct sim_record records[SIM_RECORDS];
    int record_count;
    struct sim_letters *letters; /* NULL unless they are replayed */
    struct sim_member *members[LANE_COUNT * SIM_MEMBERS];
    int members_ever;
    int unlanded; /* writes and late commits */

    struct sim_app app;
    struct sim_recovery recovery;
    enum outcome outage;                   /* what calls meet until then */
    int route_in_outage, tenant_in_outage; /* or -1 for all */
    int64_t outage_ends_at_ms;
    int outages_left;
    int64_t registry_returns_at_ms;
};

static inline int64_t sim_now_ms(const struct sim *sim) {
    return sim->clock.now_ms;
}

static inline bool sim_is_http(const struct sim *sim) {
    return sim->times[0].overdue_ms > 0;
}

/* With no grace, a request is given up at its deadline. */
static inline bool sim_has_overdue_calls(const struct sim *sim) {
    return sim_is_http(sim) && sim->times[0].overdue_ms < sim->times[0].cancel_ms;
}

static inline bool sim_mode_is(const struct sim *sim, enum commit_mode mode) {
    return sim->settings.commit_mode == mode;
}

#endif
