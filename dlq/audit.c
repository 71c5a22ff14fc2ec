#include "dlq/audit.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "dlq/letter.h"

void receipt_write(char text[static RECEIPT_TEXT_SIZE], const char *topic, struct receipt receipt) {
    snprintf(text, RECEIPT_TEXT_SIZE, "%s %" PRId32 " %" PRId64 " %016" PRIx64, topic,
             receipt.partition, receipt.offset, receipt.fingerprint);
}

/* A header is a receipt only if it is exactly what receipt_write would give. */
static bool receipt_read(struct receipt *receipt, struct bytes header, const char *topic) {
    char text[RECEIPT_TEXT_SIZE] = "";
    if (header.size <= strlen(topic) || header.size >= sizeof text) {
        return false;
    }
    memcpy(text, header.data, header.size);
    char *rest = text + strlen(topic);
    receipt->partition = (int32_t)strtol(rest, &rest, 10);
    receipt->offset = strtoll(rest, &rest, 10);
    receipt->fingerprint = strtoull(rest, &rest, 16);
    receipt_write(text, topic, *receipt);
    return bytes_equal(header, text) && receipt->partition >= 0 && receipt->offset >= 0;
}

static bool find_receipt(struct receipt *receipt, struct arrival *arrival, const char *topic,
                         const char *group) {
    struct bytes header = {0};
    for (size_t i = 0; i < arrival->record.header_count; i++) {
        if (strcmp(arrival->headers[i].name, RECEIPT_HEADER) == 0) {
            header = arrival->headers[i].value;
        }
    }
    struct envelope envelope;
    envelope_take(&envelope, &arrival->record, arrival->headers);
    return envelope_is_for(&envelope, group) && receipt_read(receipt, header, topic);
}

/* A mark beyond the end means that the retry topic was created anew. */
static void narrow_to_tail(struct extent *retry, const struct loose_ends *loose) {
    for (int32_t i = 0; i < MIN(retry->partitions, loose->mark_count); i++) {
        struct span *span = &retry->spans[i];
        if (loose->marks[i] < span->start || loose->marks[i] > span->end) {
            log_warn(NULL,
                     "partition %" PRId32 " of %s no longer shows what an interrupted replay sent "
                     "last, so those letters count as open",
                     i, retry->topic);
        } else {
            span->start = loose->marks[i];
        }
    }
}

static int search_tail(struct chronicle *chronicle, struct reader *reader, struct error *error) {
    const char *topic = chronicle->loose.topic;
    const char *group = reader->config->lanes[LANE_MAIN].group;
    struct arrival arrival;
    enum reading reading;
    while ((reading = reader_next(reader, &arrival, error)) == READ_RECORD) {
        struct receipt receipt;
        if (!find_receipt(&receipt, &arrival, topic, group)) {
            continue;
        }
        chronicle->unnoted =
            xreallocarray(chronicle->unnoted, chronicle->unnoted_count + 1, sizeof receipt);
        chronicle->unnoted[chronicle->unnoted_count++] = receipt;
        if (strcmp(topic, chronicle->topic) == 0) {
            chronicle_add(chronicle, receipt);
        }
    }
    return reading == READ_END ? 0 : -1;
}

static int find_unnoted(struct chronicle *chronicle, struct reader *reader, struct error *error) {
    if (chronicle->loose.topic[0] == '\0') {
        return 0;
    }
    struct extent retry;
    int result = reader_measure(reader, chronicle->loose.retry_topic, &retry, error);
    if (result == 0 && retry.partitions == 0) {
        log_warn(NULL,
                 "%s is gone, so the letters that an interrupted replay sent last count as open",
                 retry.topic);
    }
    if (result == 0) {
        narrow_to_tail(&retry, &chronicle->loose);
        result = reader_start(reader, &retry, error);
    }
    extent_free(&retry);
    return result == 0 ? search_tail(chronicle, reader, error) : -1;
}

static void forget(struct chronicle *chronicle, int32_t partition) {
    chronicle_forget(chronicle, partition);
    json_array_append_new(chronicle->forgotten, json_integer(partition));
}

/* Forgets the partitions that are plainly new, and picks a witness from each of the others. */
static void pick_witnesses(struct chronicle *chronicle, const struct extent *letters,
                           struct extent *witnesses) {
    bool new_topic = chronicle->topic_id[0] != '\0' && letters->id[0] != '\0' &&
                     strcmp(chronicle->topic_id, letters->id) != 0;
    for (int32_t i = 0; i < chronicle->shelf_count; i++) {
        int64_t highest = chronicle->shelves[i].highest.offset;
        if (chronicle->shelves[i].sent.count == 0) {
            continue;
        }
        if (new_topic || i >= letters->partitions || highest >= letters->spans[i].end) {
            forget(chronicle, i);
        } else if (highest >= letters->spans[i].start) {
            witnesses->spans[i] = (struct span){highest, highest + 1};
        }
    }
}

/* Topic ids alone would not do: old libraries and brokers have none. */
static int forget_replaced(struct chronicle *chronicle, const struct extent *letters,
                           struct reader *reader, struct error *error) {
    struct extent witnesses = *letters;
    witnesses.spans = xcalloc((size_t)letters->partitions + 1, sizeof *witnesses.spans);
    pick_witnesses(chronicle, letters, &witnesses);
    int result = reader_start(reader, &witnesses, error);
    extent_free(&witnesses);

    struct arrival arrival;
    enum reading reading = READ_FAILED;
    while (result == 0 && (reading = reader_next(reader, &arrival, error)) == READ_RECORD) {
        int32_t partition = arrival.record.partition;
        if (fingerprint_of(&arrival.record) != chronicle->shelves[partition].highest.fingerprint) {
            forget(chronicle, partition);
        }
    }
    return reading == READ_END ? 0 : -1;
}

int audit_chronicle(struct chronicle *chronicle, struct reader *reader, struct error *error) {
    chronicle->forgotten = json_array();
    if (find_unnoted(chronicle, reader, error) != 0) {
        return -1;
    }
    if (chronicle->shelf_count == 0) {
        return 0;
    }
    /* Measured only now, so that all that the chronicle names lies within it. */
    struct extent letters;
    int result = reader_measure(reader, chronicle->topic, &letters, error);
    if (result == 0 && letters.partitions == 0) {
        result = error_set(error,
                           "topic %s was there a moment ago, and now a broker does not know "
                           "it; try again",
                           chronicle->topic);
    }
    if (result == 0) {
        result = forget_replaced(chronicle, &letters, reader, error);
    }
    extent_free(&letters);
    return result;
}
