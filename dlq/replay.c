/* Letters go to the retry topic in batches, under the journal's lease, and each batch is journaled
 * once the broker has answered for all of it.
 *
 * Nothing is sent twice because a write is handed to the producer only early in a lease, and times
 * out before the lease does. So whoever takes over a lease finds, in the retry topic, all that its
 * holder will ever have written.
 *
 * Transactions would fence a holder outright. But one that is left open hides the retry topic's
 * later records from both lanes until it times out. */
#include "dlq/replay.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "base/text.h"
#include "core/rate_limit.h"
#include "kafka/client.h"
#include "kafka/convert.h"
#include "kafka/errors.h"
#include "kafka/topics_plan.h"
#include "retry/foreign.h"

/** commands: weir dlq
 *
 * A replay exits with 0 only if every letter that matched was sent. After Ctrl-C the same command
 * goes on. After a kill the next one waits up to LEASE_MS, and finds what was sent but not noted. A
 * second replay at once is refused. A letter that is too big for the retry topic stays open, and so
 * does one behind an open letter of its held key that was not picked.
 *
 * The last batch, of up to ENTRY_LETTERS_MAX letters, can repeat if a replay is frozen for longer
 * than its lease while another takes over, or is killed and not resumed within the retry topic's
 * retention. */

#define WRITE_TIMEOUT "8000"
#define SEND_WINDOW_MS (LEASE_MS - 8000)
#define ENTRY_EVERY_MS 1000
#define PROGRESS_EVERY_MS 100
/* Lanes write no further follower once they have seen the lease. Those on their way land by then,
 * so that a busy key is not left held by them. */
#define FOLLOWERS_LAND_MS 500
#define BATCH_BYTES_MAX (4 << 20)

struct sender {
    struct replay *replay;
    struct dlq_scan *scan;
    struct topic_bounds retry;
    struct rate_limit rate_limit;
    int64_t shown_at_ms;

    /* The rest stays zero in a dry run. */
    rd_kafka_t *producer;
    char run[RUN_ID_SIZE];
    bool may_finish;       /* it has started, and knows the fate of every write */
    int64_t lease_from_ms; /* when it began to write the last entry that proved its lease */
    int64_t journaled_at_ms;
    struct letter_id *batch;
    size_t batch_count, batch_bytes;
};

/* Lanes that hold keys need to know where each replay lies. */
static json_t *new_sent(const struct sender *sender, const char *topic, struct letter_id *ids,
                        size_t count, json_t *marks) {
    json_t *entry = entry_sent(sender->run, topic, ids, count, marks);
    return sender->scan->config->holds_keys ? entry_with_positions(entry, ids, count) : entry;
}

/* The lease. */

static bool holds_lease(const struct sender *sender) {
    return strcmp(sender->scan->journal.state.lease.run, sender->run) == 0;
}

static int append_as_holder(struct sender *sender, json_t *entry, struct error *error) {
    struct journal *journal = &sender->scan->journal;
    int64_t began_ms = clock_now_ms();
    if (journal_append(journal, sender->producer, entry, error) != 0) {
        return -1;
    }
    if (!holds_lease(sender)) {
        return error_set(error, "this replay stalled, and another (%s) has taken over",
                         journal->state.lease.owner);
    }
    sender->lease_from_ms = began_ms;
    sender->journaled_at_ms = clock_now_ms();
    return 0;
}

static json_t *new_claim(const struct sender *sender) {
    char host[HOST_NAME_MAX + 1] = "";
    char owner[sizeof host + 32];
    gethostname(host, sizeof host - 1);
    snprintf(owner, sizeof owner, "process %d on %s", (int)getpid(), host);
    text_clean(owner, sizeof owner, owner);
    return entry_claim(sender->run, owner);
}

static int take_lease(struct sender *sender, struct error *error) {
    struct journal *journal = &sender->scan->journal;
    const struct replay_lease *lease = &journal->state.lease;
    for (int64_t renewals = -1; !*sender->replay->interrupted;) {
        if (journal_append(journal, sender->producer, new_claim(sender), error) != 0) {
            return -1;
        }
        if (holds_lease(sender)) {
            return 0;
        }
        if (renewals < 0) {
            renewals = lease->renewals;
            log_info(NULL,
                     "a replay (%s) has not finished; waiting up to %ds to see if it is alive",
                     lease->owner, LEASE_MS / 1000);
        } else if (lease->renewals != renewals) {
            return error_set(error, "another replay (%s) is running; wait for it, or stop it",
                             lease->owner);
        }
        poll(NULL, 0, ENTRY_EVERY_MS);
    }
    return error_set(error, "interrupted before anything was sent");
}

/* Starting. */

static int journal_start(struct sender *sender, struct error *error) {
    struct dlq_scan *scan = sender->scan;
    const struct replay_state *state = &scan->journal.state;
    const char *topic = state->unfinished.topic;
    for (size_t i = 0; i < state->unjournaled_count; i += ENTRY_LETTERS_MAX) {
        size_t count = MIN(state->unjournaled_count - i, ENTRY_LETTERS_MAX);
        json_t *entry = new_sent(sender, topic, state->unjournaled + i, count, json_array());
        if (append_as_holder(sender, entry, error) != 0) {
            return -1;
        }
    }
    /* Measured only now, so that no earlier run's write lies beyond the marks. */
    struct topic_bounds retry = {.topic = ""};
    int result = sender->replay->discards
                     ? 0
                     : topic_reader_measure(&scan->side_reader, sender->retry.topic, &retry, error);
    if (result == 0) {
        json_t *forgotten = json_incref(state->forgotten);
        result = append_as_holder(
            sender, entry_start(sender->run, &scan->bounds, forgotten, &retry), error);
    }
    topic_bounds_free(&retry);
    return result;
}

static int await_followers(struct dlq_scan *scan, struct error *error) {
    if (!scan->config->holds_keys) {
        return 0;
    }
    poll(NULL, 0, FOLLOWERS_LAND_MS);
    return dlq_scan_extend(scan, error);
}

/* Takes the lease, settles what an earlier run left, and starts the scan. */
static int start_sending(struct sender *sender, struct error *error) {
    static const char *const settings[] = {"message.timeout.ms", WRITE_TIMEOUT, "linger.ms", "2",
                                           NULL};
    struct dlq_scan *scan = sender->scan;
    uint64_t run = 0;
    INVARIANT(getentropy(&run, sizeof run) == 0);
    snprintf(sender->run, sizeof sender->run, "%016" PRIx64, run);
    sender->batch = xcalloc(ENTRY_LETTERS_MAX, sizeof *sender->batch);
    sender->producer = client_open_with(scan->config, CLIENT_PRODUCER, settings, error);
    if (sender->producer == NULL ||
        (!scan->journal.exists && journal_create(&scan->journal, error) != 0) ||
        take_lease(sender, error) != 0 || await_followers(scan, error) != 0 ||
        dlq_scan_start(scan, error) != 0 || journal_start(sender, error) != 0) {
        return -1;
    }
    sender->may_finish = true;
    return 0;
}

/* Journaling a batch. */

struct batch_reports {
    size_t reported;
    int64_t *ends;             /* by retry partition: after the batch's last record there, or 0 */
    rd_kafka_resp_err_t cause; /* of a failure that ends the replay */
    bool in_doubt;             /* a write that failed may yet have been stored */
};

/* Marks the id of a letter that was not sent. */
#define UNSENT_OFFSET (-1)

static void refuse(struct sender *sender, const struct letter_id *id) {
    struct log_about about = {
        .topic = sender->scan->query.topic, .partition = id->partition, .offset = id->offset};
    log_warn(&about, "not replayed: it is too big for %s; raise that topic's max.message.bytes",
             sender->retry.topic);
    sender->replay->unsent++;
}

static void take_report(struct sender *sender, const rd_kafka_message_t *report,
                        struct batch_reports *reports) {
    struct letter_id *id = report->_private;
    rd_kafka_resp_err_t code = kafka_report_error(report);
    reports->reported++;
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        reports->ends[report->partition] =
            MAX(reports->ends[report->partition], report->offset + 1);
        id->replayed_at = (struct retry_position){report->partition, report->offset};
        sender->replay->sent++;
        return;
    }
    if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
        code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE) {
        refuse(sender, id);
    } else {
        reports->cause = code;
        reports->in_doubt |= rd_kafka_message_status(report) != RD_KAFKA_MSG_STATUS_NOT_PERSISTED;
    }
    id->offset = UNSENT_OFFSET;
}

/* The producer's own timeout ends the wait. */
static void await_reports(struct sender *sender, struct batch_reports *reports) {
    rd_kafka_queue_t *queue = rd_kafka_queue_get_main(sender->producer);
    while (reports->reported < sender->batch_count) {
        rd_kafka_event_t *event = rd_kafka_queue_poll(queue, -1);
        for (const rd_kafka_message_t *report;
             rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR &&
             (report = rd_kafka_event_message_next(event)) != NULL;) {
            take_report(sender, report, reports);
        }
        rd_kafka_event_destroy(event);
    }
    rd_kafka_queue_destroy(queue);
}

/* The marks stay behind any write that is in doubt, for the next run to look there. */
static json_t *describe_batch(struct sender *sender, const struct batch_reports *reports) {
    json_t *marks = json_array();
    for (int32_t i = 0; i < sender->retry.partitions && !reports->in_doubt; i++) {
        if (reports->ends[i] > 0) {
            json_array_append_new(marks, json_pack("[iI]", i, (json_int_t)reports->ends[i]));
        }
    }
    size_t count = 0;
    for (size_t i = 0; i < sender->batch_count; i++) {
        if (sender->batch[i].offset != UNSENT_OFFSET) {
            sender->batch[count++] = sender->batch[i];
        }
    }
    return new_sent(sender, sender->scan->query.topic, sender->batch, count, marks);
}

static int journal_discards(struct sender *sender, struct error *error) {
    size_t count = sender->batch_count;
    sender->batch_count = 0;
    int result = append_as_holder(
        sender, entry_discarded(sender->run, sender->scan->query.topic, sender->batch, count),
        error);
    sender->replay->sent += result == 0 ? (int64_t)count : 0;
    sender->may_finish = result == 0;
    return result;
}

static int journal_batch(struct sender *sender, struct error *error) {
    if (sender->replay->discards) {
        return journal_discards(sender, error);
    }
    struct batch_reports reports = {
        .ends = xcalloc((size_t)sender->retry.partitions, sizeof *reports.ends)};
    await_reports(sender, &reports);
    int result = append_as_holder(sender, describe_batch(sender, &reports), error);
    free(reports.ends);
    sender->batch_count = sender->batch_bytes = 0;
    sender->may_finish = result == 0 && !reports.in_doubt;
    return reports.cause != RD_KAFKA_RESP_ERR_NO_ERROR
               ? explain_failed_write(sender->retry.topic, reports.cause, error)
               : result;
}

/* Journals the batch if it is time to, which also renews the lease, and shows the progress. */
static int tick(struct sender *sender, struct error *error) {
    const struct replay *replay = sender->replay;
    bool due = sender->batch_count == ENTRY_LETTERS_MAX || sender->batch_bytes >= BATCH_BYTES_MAX ||
               clock_now_ms() - sender->journaled_at_ms >= ENTRY_EVERY_MS;
    if (due && !replay->dry_run && journal_batch(sender, error) != 0) {
        return -1;
    }
    if (replay->show_progress != NULL &&
        clock_now_ms() - sender->shown_at_ms >= PROGRESS_EVERY_MS) {
        sender->shown_at_ms = clock_now_ms();
        replay->show_progress(replay, replay->context);
    }
    return 0;
}

/* Sending. */

static rd_kafka_headers_t *headers_for(const struct dlq_scan *scan, struct letter_id id) {
    const struct record *record = &scan->letter.record;
    struct task task = {.record = *record, .reason = REASON_REPLAY, .destination = TO_RETRY};
    struct stamp_facts facts = {scan->config->lanes[LANE_MAIN].group,
                                .due_wall_ms = clock_wall_ms()};
    if (envelope_order(&scan->letter.envelope, scan->config->classifier->order_stamp,
                       &task.order)) {
        facts.order_stamp = scan->config->classifier->order_stamp;
    }
    struct stamp stamp;
    envelope_stamp(&stamp, &task, facts);
    char text[LETTER_ID_TEXT_SIZE];
    letter_id_write(text, scan->query.topic, id);

    rd_kafka_headers_t *headers = rd_kafka_headers_new(record->header_count + stamp.count + 1);
    headers_append(headers, record->headers, record->header_count);
    headers_append(headers, stamp.headers, stamp.count);
    if (needs_written_to(scan->config->retry.topic, scan->config->lanes[LANE_MAIN].group)) {
        rd_kafka_header_add(headers, WRITTEN_TO_HEADER, -1, scan->config->retry.topic, -1);
    }
    rd_kafka_header_add(headers, LETTER_ID_HEADER, -1, text, -1);
    return headers;
}

static struct letter_id id_of(const struct record *stored) {
    return (struct letter_id){stored->partition, stored->offset, fingerprint_of(stored),
                              NOT_REPLAYED};
}

static int send_letter(struct sender *sender, struct error *error) {
    for (int64_t wait_ms;
         (wait_ms = rate_limit_next_ms(&sender->rate_limit) - clock_now_ms()) > 0;) {
        poll(NULL, 0, (int)MIN(wait_ms, PROGRESS_EVERY_MS));
        if (tick(sender, error) != 0) {
            return -1;
        }
    }
    rate_limit_spend(&sender->rate_limit, clock_now_ms());
    while (clock_now_ms() - sender->lease_from_ms >= SEND_WINDOW_MS) {
        if (journal_batch(sender, error) != 0) {
            return -1;
        }
        if (*sender->replay->interrupted) {
            return 0;
        }
    }
    const struct record *record = &sender->scan->letter.record;
    INVARIANT(sender->batch_count < ENTRY_LETTERS_MAX);
    struct letter_id *id = &sender->batch[sender->batch_count];
    *id = id_of(&sender->scan->letter.stored);
    rd_kafka_headers_t *headers = headers_for(sender->scan, *id);
    rd_kafka_resp_err_t code =
        rd_kafka_producev(sender->producer, RD_KAFKA_V_TOPIC(sender->retry.topic),
                          RD_KAFKA_V_PARTITION(record->partition % sender->retry.partitions),
                          RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                          RD_KAFKA_V_KEY(record->key.data, record->key.size),
                          RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
                          RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(id), RD_KAFKA_V_END);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        sender->batch_count++;
        sender->batch_bytes += record->key.size + record->value.size;
        return 0;
    }
    rd_kafka_headers_destroy(headers);
    if (code != RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) {
        return explain_failed_write(sender->retry.topic, code, error);
    }
    refuse(sender, id);
    return 0;
}

/* Journals the last batch and gives up the lease, if it can. It is also called after a failure. */
static int finish_sending(struct sender *sender, struct error *error) {
    int result = sender->batch_count > 0 ? journal_batch(sender, error) : 0;
    struct error later;
    if (sender->may_finish && journal_append(&sender->scan->journal, sender->producer,
                                             entry_finish(sender->run), &later) != 0) {
        log_warn(NULL, "%s; the next replay may have to wait a few seconds", later.text);
    }
    if (sender->producer != NULL) {
        rd_kafka_destroy(sender->producer);
    }
    free(sender->batch);
    return result;
}

/* The run. */

static int take_letter(struct sender *sender, struct error *error) {
    struct replay *replay = sender->replay;
    struct letter *letter = &replay->scan->letter;
    if (replay->discards && !replay->dry_run) {
        sender->batch[sender->batch_count++] = id_of(&letter->stored);
        return 0;
    }
    const struct record *edit = filter_edit_of(&replay->scan->query.filter, letter);
    if (edit != NULL) {
        letter->record.key = edit->key;
        letter->record.value = edit->value;
        letter->record.headers = edit->headers;
        letter->record.header_count = edit->header_count;
    } else if (letter->is_pointer && !replay->discards &&
               dlq_scan_follow_pointer(replay->scan, error) != 0) {
        const struct record *at = &letter->stored;
        struct log_about about = {
            .topic = at->topic, .partition = at->partition, .offset = at->offset};
        log_warn(&about, "not replayed: %s", error->text);
        replay->unsent++;
        return 0;
    }
    if (replay->dry_run) {
        replay->sent++;
        return 0;
    }
    return send_letter(sender, error);
}

static int take_letters(struct sender *sender, struct error *error) {
    struct replay *replay = sender->replay;
    int result =
        replay->dry_run ? dlq_scan_start(replay->scan, error) : start_sending(sender, error);
    while (result == 0 && !*replay->interrupted && !replay->complete) {
        enum reading reading = dlq_scan_poll(replay->scan, error);
        if (reading == READ_FAILED || (reading == READ_RECORD && take_letter(sender, error) != 0) ||
            tick(sender, error) != 0) {
            result = -1;
        }
        replay->complete = reading == READ_END;
    }
    struct error later;
    if (finish_sending(sender, result == 0 ? error : &later) != 0) {
        result = -1;
    }
    replay->complete &= result == 0;
    return result;
}

int replay_check_config(const struct config *config, struct error *error) {
    if (config->commit_mode == COMMIT_TRANSACTION) {
        return error_set(error, "a replay goes through the retry topic, which [commit] mode = "
                                "transaction rules out; produce what `weir dlq list --json` prints "
                                "to the source topic instead");
    }
    if (config->retry.topic == NULL) {
        return error_set(error, "a replay goes through the retry topic, and [retry] topic is none; "
                                "name a topic there and restart weir, then replay");
    }
    return 0;
}

/* A letter that the retry topic dropped would still count as replayed. */
int replay_check_topic(const struct config *config, bool exists, const struct topic_issues *issues,
                       struct error *error) {
    if (!exists) {
        return error_set(error,
                         "the retry topic %s, which replays go through, does not exist; "
                         "create it, or start `weir run`, which does",
                         config->retry.topic);
    }
    for (size_t i = 0; i < issues->count; i++) {
        if (issues->items[i].severity == SEVERITY_REFUSAL) {
            return error_set(error, "%s", issues->items[i].text);
        }
    }
    return 0;
}

static int audit_retry_topic(const struct topic_reader *reader, bool exists, struct error *error) {
    struct topics *topics = topics_read(reader->client, reader->config, reader->timeout_ms, error);
    if (topics == NULL) {
        return -1;
    }
    topics_read_settings(reader->client, topics, reader->timeout_ms);
    struct topic_issues issues = {0};
    topics_audit(reader->config, topics, &topics->retry, FOR_RETRIES, &issues);
    int result = replay_check_topic(reader->config, exists, &issues, error);
    topic_issues_clear(&issues);
    topics_free(topics);
    return result;
}

int replay_run(struct replay *replay, struct error *error) {
    struct dlq_scan *scan = replay->scan;
    struct sender sender = {.replay = replay, .scan = scan, .rate_limit = {.rate = replay->rate}};
    if (replay->discards) {
        return take_letters(&sender, error);
    }
    scan->keeps_key_order = scan->config->holds_keys;
    int result =
        topic_reader_measure(&scan->side_reader, scan->config->retry.topic, &sender.retry, error);
    if (result == 0) {
        result = audit_retry_topic(&scan->side_reader, sender.retry.partitions > 0, error);
    }
    if (result == 0) {
        result = take_letters(&sender, error);
    }
    topic_bounds_free(&sender.retry);
    return result;
}
