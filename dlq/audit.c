/* Finds what the journal has missed, or what it lists of a topic that has since been replaced. */
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "dlq/journal.h"
#include "dlq/letter.h"

void letter_id_write(char text[static LETTER_ID_TEXT_SIZE], const char *topic,
                     struct letter_id id) {
    snprintf(text, LETTER_ID_TEXT_SIZE, "%s %" PRId32 " %" PRId64 " %016" PRIx64, topic,
             id.partition, id.offset, id.fingerprint);
}

/* A header is a letter id only if it is exactly what letter_id_write would give. */
static bool letter_id_read(struct letter_id *id, struct bytes header, const char *topic) {
    char text[LETTER_ID_TEXT_SIZE] = "";
    if (header.size <= strlen(topic) || header.size >= sizeof text) {
        return false;
    }
    memcpy(text, header.data, header.size);
    char *rest = text + strlen(topic);
    id->partition = (int32_t)strtol(rest, &rest, 10);
    id->offset = strtoll(rest, &rest, 10);
    id->fingerprint = strtoull(rest, &rest, 16);
    letter_id_write(text, topic, *id);
    return bytes_equal(header, text) && id->partition >= 0 && id->offset >= 0;
}

static bool find_letter_id(struct letter_id *id, struct arrival *arrival, const char *topic,
                           const char *group) {
    struct bytes header = {0};
    for (size_t i = 0; i < arrival->record.header_count; i++) {
        if (strcmp(arrival->headers[i].name, LETTER_ID_HEADER) == 0) {
            header = arrival->headers[i].value;
        }
    }
    struct envelope envelope;
    envelope_take(&envelope, &arrival->record, arrival->headers);
    return envelope_is_for(&envelope, group) && letter_id_read(id, header, topic);
}

/* A mark beyond the end means that the retry topic was created anew. */
static void narrow_to_tail(struct topic_bounds *retry, const struct unfinished_run *unfinished) {
    for (int32_t i = 0; i < MIN(retry->partitions, unfinished->mark_count); i++) {
        struct span *span = &retry->spans[i];
        if (unfinished->marks[i] < span->start || unfinished->marks[i] > span->end) {
            log_warn(NULL,
                     "partition %" PRId32 " of %s no longer shows what an interrupted replay sent "
                     "last, so those letters count as open",
                     i, retry->topic);
        } else {
            span->start = unfinished->marks[i];
        }
    }
}

static int search_tail(struct replay_state *state, struct topic_reader *reader,
                       struct error *error) {
    const char *topic = state->unfinished.topic;
    const char *group = reader->config->lanes[LANE_MAIN].group;
    struct arrival arrival;
    enum reading reading;
    while ((reading = topic_reader_next(reader, &arrival, error)) == READ_RECORD) {
        struct letter_id id;
        if (!find_letter_id(&id, &arrival, topic, group)) {
            continue;
        }
        id.replayed_at = (struct retry_position){arrival.record.partition, arrival.record.offset};
        state->unjournaled =
            xreallocarray(state->unjournaled, state->unjournaled_count + 1, sizeof id);
        state->unjournaled[state->unjournaled_count++] = id;
        if (strcmp(topic, state->topic) == 0) {
            replay_state_add(state, id);
            if (state->on_closed != NULL) {
                state->on_closed(state->context, id, id.replayed_at);
            }
        }
    }
    return reading == READ_END ? 0 : -1;
}

static int find_unjournaled(struct replay_state *state, struct topic_reader *reader,
                            struct error *error) {
    if (state->unfinished.topic[0] == '\0' || state->unfinished.retry_topic[0] == '\0') {
        return 0;
    }
    struct topic_bounds retry;
    int result = topic_reader_measure(reader, state->unfinished.retry_topic, &retry, error);
    if (result == 0 && retry.partitions == 0) {
        log_warn(NULL,
                 "%s is gone, so the letters that an interrupted replay sent last count as open",
                 retry.topic);
    }
    if (result == 0) {
        narrow_to_tail(&retry, &state->unfinished);
        result = topic_reader_start(reader, &retry, error);
    }
    topic_bounds_free(&retry);
    return result == 0 ? search_tail(state, reader, error) : -1;
}

static void forget(struct replay_state *state, int32_t partition) {
    replay_state_forget(state, partition);
    json_array_append_new(state->forgotten, json_integer(partition));
}

/* Forgets the partitions that are plainly new, and picks from each of the others one letter whose
 * fingerprint is to be compared. */
static void pick_samples(struct replay_state *state, const struct topic_bounds *letters,
                         struct topic_bounds *samples) {
    bool new_topic = state->topic_id[0] != '\0' && letters->id[0] != '\0' &&
                     strcmp(state->topic_id, letters->id) != 0;
    for (int32_t i = 0; i < state->partition_count; i++) {
        int64_t highest = state->partitions[i].highest.offset;
        if (state->partitions[i].sent.count == 0) {
            continue;
        }
        if (new_topic || i >= letters->partitions || highest >= letters->spans[i].end) {
            forget(state, i);
        } else if (highest >= letters->spans[i].start) {
            samples->spans[i] = (struct span){highest, highest + 1};
        }
    }
}

/* Topic ids alone would not do: old libraries and brokers have none. */
static int forget_replaced(struct replay_state *state, const struct topic_bounds *letters,
                           struct topic_reader *reader, struct error *error) {
    struct topic_bounds samples = *letters;
    samples.spans = xcalloc((size_t)letters->partitions + 1, sizeof *samples.spans);
    pick_samples(state, letters, &samples);
    int result = topic_reader_start(reader, &samples, error);
    topic_bounds_free(&samples);

    struct arrival arrival;
    enum reading reading = READ_FAILED;
    while (result == 0 && (reading = topic_reader_next(reader, &arrival, error)) == READ_RECORD) {
        int32_t partition = arrival.record.partition;
        if (fingerprint_of(&arrival.record) != state->partitions[partition].highest.fingerprint) {
            forget(state, partition);
        }
    }
    return reading == READ_END ? 0 : -1;
}

int replay_state_audit(struct replay_state *state, struct topic_reader *reader,
                       struct error *error) {
    state->forgotten = json_array();
    if (find_unjournaled(state, reader, error) != 0) {
        return -1;
    }
    if (state->partition_count == 0) {
        return 0;
    }
    /* Measured only now, so that all that the state names lies within it. */
    struct topic_bounds letters;
    int result = topic_reader_measure(reader, state->topic, &letters, error);
    if (result == 0 && letters.partitions == 0) {
        result = error_set(error,
                           "topic %s was there a moment ago, and now a broker does not know "
                           "it; try again",
                           state->topic);
    }
    if (result == 0) {
        result = forget_replaced(state, &letters, reader, error);
    }
    topic_bounds_free(&letters);
    return result;
}
