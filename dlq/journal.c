#include "dlq/journal.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "dlq/letter.h"
#include "kafka/errors.h"
#include "kafka/topics_create.h"

/** topics: The journal
 *
 * The first replay or discard creates it, as safe as the sources, unless `[dlq] create = false`. To
 * create it by hand, give it one partition, `cleanup.policy=delete`, `retention.ms=-1` and
 * `message.timestamp.type=LogAppendTime`. Letters whose entries are gone are open again, and each
 * command warns of that. One that cannot read the journal fails.
 *
 * `weir dlq` needs Read and Describe on the dead-letter topic, the retry topic and the journal,
 * even while that is missing. With `--topic` that means both journals, and for pointers the source
 * too. `replay` and `discard` need Write on the journal, and at first Create. `replay` needs Write
 * on the retry topic, and at first DescribeConfigs on it or the sources. */

#define APPEAR_POLL_MS 50

void journal_init(struct journal *journal, const struct config *config, const char *base_name,
                  const char *letters_topic, int timeout_ms) {
    *journal = (struct journal){
        .topic = xasprintf("%s" JOURNAL_SUFFIX, base_name),
        .group = config->lanes[LANE_MAIN].group,
        .reader = {.config = config, .timeout_ms = timeout_ms},
        .state = {.topic = letters_topic},
    };
}

void journal_close(struct journal *journal) {
    topic_reader_close(&journal->reader);
    replay_state_free(&journal->state);
    free(journal->topic);
}

/* Reading. */

/* Retention deletes the first entries. Compaction can delete any, since a group's share one key. */
static void warn_of_gap(struct journal *journal, int64_t offset) {
    if (offset > journal->next_offset && !journal->has_gaps) {
        journal->has_gaps = true;
        log_warn(NULL,
                 "%s has lost entries, so letters that were replayed may count as open; give it "
                 "cleanup.policy=delete, retention.ms=-1 and retention.bytes=-1",
                 journal->topic);
    }
}

static int take(struct journal *journal, const struct record *record, struct error *error) {
    warn_of_gap(journal, record->offset);
    journal->next_offset = record->offset + 1;
    if (!bytes_equal(record->key, journal->group)) {
        return 0;
    }
    enum entry_result result =
        replay_state_take(&journal->state, record->value, record->timestamp_ms);
    if (result == ENTRY_TOO_NEW) {
        return error_set(error, "a newer weir has written to %s; use that version", journal->topic);
    }
    if (result == ENTRY_DAMAGED) {
        log_warn(NULL, "offset %" PRId64 " of %s is not an entry of the journal; passing over it",
                 record->offset, journal->topic);
    }
    return 0;
}

static int read_up_to(struct journal *journal, int64_t end, struct error *error) {
    while (journal->reader.left[0].start < end) {
        struct arrival arrival;
        enum reading reading = topic_reader_poll(&journal->reader, &arrival, error);
        if (reading == READ_FAILED ||
            (reading == READ_RECORD && take(journal, &arrival.record, error) != 0)) {
            return -1;
        }
    }
    return 0;
}

int journal_read(struct journal *journal, struct error *error) {
    struct topic_bounds bounds;
    int result = topic_reader_measure(&journal->reader, journal->topic, &bounds, error);
    if (result != 0) {
        error_wrap(error, "cannot tell which letters were replayed");
    } else if (bounds.partitions > 0) {
        struct span held = bounds.spans[0];
        warn_of_gap(journal, held.start);
        journal->exists = true;
        struct topic_bounds endless = {.topic = journal->topic,
                                       .partitions = 1,
                                       .spans = &(struct span){held.start, INT64_MAX}};
        result = topic_reader_start(&journal->reader, &endless, error) == 0
                     ? read_up_to(journal, held.end, error)
                     : -1;
    }
    topic_bounds_free(&bounds);
    return result;
}

int journal_catch_up(struct journal *journal, struct error *error) {
    struct topic_bounds bounds;
    int result = topic_reader_measure(&journal->reader, journal->topic, &bounds, error);
    struct span held = result == 0 && bounds.partitions > 0 ? bounds.spans[0] : (struct span){0};
    if (result == 0 &&
        (held.end < journal->next_offset || topic_ids_differ(journal->topic_id, bounds.id))) {
        result = 1;
    } else if (result == 0 && held.end > MAX(held.start, journal->next_offset)) {
        memcpy(journal->topic_id, bounds.id, TOPIC_ID_SIZE);
        held.start = MAX(held.start, journal->next_offset);
        struct topic_bounds fresh = {.topic = journal->topic, .partitions = 1, .spans = &held};
        result = topic_reader_start(&journal->reader, &fresh, error) == 0
                     ? read_up_to(journal, held.end, error)
                     : -1;
        journal->next_offset = result == 0 ? held.end : journal->next_offset;
    }
    topic_bounds_free(&bounds);
    return result;
}

/* The audit finds what a replay that was killed had sent and not noted. */
int journal_load(struct journal *journal, struct topic_reader *auditor, struct error *error) {
    struct topic_bounds letters;
    int result = topic_reader_measure(auditor, journal->state.topic, &letters, error);
    if (result == 0) {
        result = journal_catch_up(journal, error);
    }
    if (result == 0 && letters.partitions > 0) {
        result = replay_state_audit(&journal->state, auditor, error);
    }
    topic_bounds_free(&letters);
    return result;
}

bool lease_watch_update(struct lease_watch *watch, const struct replay_lease *lease) {
    if (lease->renewals != watch->renewals) {
        watch->renewals = lease->renewals;
        watch->renewed_at_ms = clock_now_ms();
    }
    bool had_lapsed = watch->has_lapsed;
    bool is_claimed = lease->run[0] != '\0';
    watch->has_lapsed = is_claimed && clock_now_ms() - watch->renewed_at_ms >= LEASE_MS;
    watch->is_held = is_claimed && !watch->has_lapsed;
    return watch->has_lapsed && !had_lapsed;
}

/* Writing. */

/* The producer's own timeout ends the wait. */
static rd_kafka_resp_err_t await_report(rd_kafka_t *producer, int64_t *offset) {
    rd_kafka_queue_t *queue = rd_kafka_queue_get_main(producer);
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    for (bool reported = false; !reported;) {
        rd_kafka_event_t *event = rd_kafka_queue_poll(queue, -1);
        reported = rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR;
        if (reported) {
            const rd_kafka_message_t *report = rd_kafka_event_message_next(event);
            code = kafka_report_error(report);
            *offset = report->offset;
        }
        rd_kafka_event_destroy(event);
    }
    rd_kafka_queue_destroy(queue);
    return code;
}

int explain_failed_write(const char *topic, rd_kafka_resp_err_t code, struct error *error) {
    return error_set(error, "cannot write to %s (%s); check its brokers, and the Write ACL on it",
                     topic, kafka_write_error(code));
}

int journal_put(rd_kafka_t *producer, const char *topic, const char *key, json_t *entry,
                int64_t *offset, struct error *error) {
    char *text = json_dumps(entry, JSON_COMPACT);
    json_decref(entry);
    rd_kafka_resp_err_t code = rd_kafka_producev(
        producer, RD_KAFKA_V_TOPIC(topic), RD_KAFKA_V_PARTITION(0),
        RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(key, strlen(key)),
        RD_KAFKA_V_VALUE(text, strlen(text)), RD_KAFKA_V_END);
    free(text);
    *offset = -1;
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        code = await_report(producer, offset);
    }
    return code == RD_KAFKA_RESP_ERR_NO_ERROR ? 0 : explain_failed_write(topic, code, error);
}

int journal_append(struct journal *journal, rd_kafka_t *producer, json_t *entry,
                   struct error *error) {
    int64_t offset;
    return journal_put(producer, journal->topic, journal->group, entry, &offset, error) == 0
               ? read_up_to(journal, offset + 1, error)
               : -1;
}

/* Creating. */

static int create_topic(struct journal *journal, struct error *error) {
    const struct topic_reader *reader = &journal->reader;
    if (!reader->config->dlq.create) {
        return error_set(error, "[dlq] create is false");
    }
    struct topics *topics = topics_read(reader->client, reader->config, reader->timeout_ms, error);
    if (topics == NULL) {
        return -1;
    }
    topics_read_settings(reader->client, topics, reader->timeout_ms);
    struct topic_plan plan;
    if (topics_plan(reader->config, topics, FOR_REPLAYS, &plan, error) != 0 &&
        !topics->retry.settings.known) {
        log_warn(NULL, "%s gets the cluster's min.insync.replicas: %s", journal->topic,
                 error->text);
    }
    topics_free(topics);
    struct creation creation = {.client = reader->client,
                                .name = journal->topic,
                                .plan = &plan,
                                .timeout_ms = reader->timeout_ms};
    return topic_create(&creation, error);
}

int journal_create(struct journal *journal, struct error *error) {
    if (create_topic(journal, error) != 0) {
        return error_set(error,
                         "cannot create the topic %s, where replays note what they have sent (%s); "
                         "create it with 1 partition, cleanup.policy=delete, retention.ms=-1 and "
                         "message.timestamp.type=LogAppendTime",
                         journal->topic, error->text);
    }
    /* Brokers hear of a new topic one by one, and refuse questions about it until they have. */
    int64_t until_ms = clock_now_ms() + journal->reader.timeout_ms;
    int result;
    do {
        poll(NULL, 0, APPEAR_POLL_MS);
        result = journal_read(journal, error);
    } while (!journal->exists && clock_now_ms() < until_ms);
    return journal->exists ? result : error_set(error, "%s does not appear", journal->topic);
}
