/* That a letter was sent counts whoever says so. Everything else counts only from the lease's
 * holder. */
#include "dlq/chronicle.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"

#define VERSION 1
/* Far more than a topic has, so that a damaged number cannot take all memory. */
#define PARTITIONS_MAX 200000

/* Writing. */

static json_t *entry_new(const char *step, const char *run) {
    return json_pack("{si ss ss}", "version", VERSION, "step", step, "run", run);
}

json_t *entry_claim(const char *run, const char *owner) {
    json_t *entry = entry_new("claim", run);
    json_object_set_new(entry, "owner", json_string(owner));
    return entry;
}

json_t *entry_start(const char *run, const struct extent *letters, json_t *forgotten,
                    const struct extent *retry) {
    json_t *marks = json_array();
    for (int32_t i = 0; i < retry->partitions; i++) {
        json_array_append_new(marks, json_pack("[iI]", i, (json_int_t)retry->spans[i].end));
    }
    json_t *entry = entry_new("start", run);
    json_object_update_new(entry, json_pack("{ss ss so ss so}", "topic", letters->topic, "topic_id",
                                            letters->id, "forget", forgotten, "retry_topic",
                                            retry->topic, "marks", marks));
    return entry;
}

static int compare_receipts(const void *left, const void *right) {
    const struct receipt *a = left;
    const struct receipt *b = right;
    if (a->partition != b->partition) {
        return a->partition < b->partition ? -1 : 1;
    }
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* Lists the receipts of the first one's partition, and moves past them. */
static json_t *list_partition(const struct receipt **next, const struct receipt *end) {
    json_t *ranges = json_array();
    const struct receipt *last = *next;
    for (; *next < end && (*next)->partition == last->partition; *next = last + 1) {
        last = *next;
        while (last + 1 < end && last[1].partition == last->partition &&
               last[1].offset - 1 == last->offset) {
            last++;
        }
        json_array_append_new(
            ranges, json_pack("[II]", (json_int_t)(*next)->offset, (json_int_t)last->offset));
    }
    return json_pack("{si so so}", "partition", last->partition, "offsets", ranges, "fingerprint",
                     json_sprintf("%016" PRIx64, last->fingerprint));
}

json_t *entry_sent(const char *run, const char *topic, struct receipt *receipts, size_t count,
                   json_t *marks) {
    qsort(receipts, count, sizeof *receipts, compare_receipts);
    json_t *partitions = json_array();
    for (const struct receipt *next = receipts; next < receipts + count;) {
        json_array_append_new(partitions, list_partition(&next, receipts + count));
    }
    json_t *entry = entry_new("sent", run);
    json_object_update_new(
        entry, json_pack("{ss so so}", "topic", topic, "partitions", partitions, "marks", marks));
    return entry;
}

json_t *entry_finish(const char *run) {
    return entry_new("finish", run);
}

/* The shelves. */

void chronicle_add(struct chronicle *chronicle, struct receipt receipt) {
    if (receipt.partition >= PARTITIONS_MAX) {
        return;
    }
    if (receipt.partition >= chronicle->shelf_count) {
        chronicle->shelves =
            xreallocarray(chronicle->shelves, (size_t)receipt.partition + 1, sizeof(struct shelf));
        while (chronicle->shelf_count <= receipt.partition) {
            chronicle->shelves[chronicle->shelf_count++] = (struct shelf){0};
        }
    }
    struct shelf *shelf = &chronicle->shelves[receipt.partition];
    if (shelf->sent.count == 0 || receipt.offset > shelf->highest.offset) {
        shelf->highest = receipt;
    }
    offset_set_add(&shelf->sent, receipt.offset);
}

void chronicle_forget(struct chronicle *chronicle, int32_t partition) {
    if (partition >= 0 && partition < chronicle->shelf_count) {
        offset_set_clear(&chronicle->shelves[partition].sent);
    }
}

bool chronicle_has(const struct chronicle *chronicle, int32_t partition, int64_t offset) {
    return partition < chronicle->shelf_count &&
           offset_set_has(&chronicle->shelves[partition].sent, offset);
}

static void tie_up(struct loose_ends *loose) {
    free(loose->marks);
    *loose = (struct loose_ends){0};
}

void chronicle_free(struct chronicle *chronicle) {
    for (int32_t i = 0; i < chronicle->shelf_count; i++) {
        chronicle_forget(chronicle, i);
    }
    free(chronicle->shelves);
    free(chronicle->unnoted);
    json_decref(chronicle->forgotten);
    tie_up(&chronicle->loose);
}

/* Reading. Each of these returns false if the entry is damaged. */

static bool take_marks(struct loose_ends *loose, json_t *marks) {
    size_t i;
    json_t *mark;
    json_array_foreach (marks, i, mark) {
        json_int_t partition;
        json_int_t offset;
        if (json_unpack(mark, "[II]", &partition, &offset) != 0 || partition < 0 ||
            partition >= PARTITIONS_MAX) {
            return false;
        }
        if (partition >= loose->mark_count) {
            loose->marks = xreallocarray(loose->marks, (size_t)partition + 1, sizeof *loose->marks);
            while (loose->mark_count <= partition) {
                loose->marks[loose->mark_count++] = 0;
            }
        }
        loose->marks[partition] = offset;
    }
    return true;
}

/* From the top down, so that the fingerprint goes with the highest offset. */
static bool take_partition(struct chronicle *chronicle, json_t *listed) {
    int partition;
    json_t *ranges;
    const char *fingerprint;
    if (json_unpack(listed, "{si so ss}", "partition", &partition, "offsets", &ranges,
                    "fingerprint", &fingerprint) != 0 ||
        partition < 0) {
        return false;
    }
    struct receipt receipt = {partition, 0, strtoull(fingerprint, NULL, 16)};
    for (size_t i = json_array_size(ranges); i-- > 0;) {
        json_int_t first;
        json_int_t last;
        if (json_unpack(json_array_get(ranges, i), "[II]", &first, &last) != 0 || first < 0 ||
            last < first || last - first >= RECEIPTS_MAX) {
            return false;
        }
        for (receipt.offset = last; receipt.offset >= first; receipt.offset--) {
            chronicle_add(chronicle, receipt);
        }
    }
    return true;
}

static bool take_sent(struct chronicle *chronicle, json_t *entry, bool from_holder) {
    const char *topic;
    json_t *partitions;
    json_t *marks;
    if (json_unpack(entry, "{ss so so}", "topic", &topic, "partitions", &partitions, "marks",
                    &marks) != 0) {
        return false;
    }
    for (size_t i = 0; strcmp(topic, chronicle->topic) == 0 && i < json_array_size(partitions);
         i++) {
        if (!take_partition(chronicle, json_array_get(partitions, i))) {
            return false;
        }
    }
    return !from_holder || take_marks(&chronicle->loose, marks);
}

static bool take_start(struct chronicle *chronicle, json_t *entry) {
    const char *topic;
    const char *topic_id;
    const char *retry_topic;
    json_t *forgotten;
    json_t *marks;
    if (json_unpack(entry, "{ss ss so ss so}", "topic", &topic, "topic_id", &topic_id, "forget",
                    &forgotten, "retry_topic", &retry_topic, "marks", &marks) != 0) {
        return false;
    }
    if (strcmp(topic, chronicle->topic) == 0) {
        snprintf(chronicle->topic_id, sizeof chronicle->topic_id, "%s", topic_id);
        for (size_t i = 0; i < json_array_size(forgotten); i++) {
            chronicle_forget(chronicle, (int32_t)json_integer_value(json_array_get(forgotten, i)));
        }
    }
    struct loose_ends *loose = &chronicle->loose;
    tie_up(loose);
    snprintf(loose->topic, sizeof loose->topic, "%s", topic);
    snprintf(loose->retry_topic, sizeof loose->retry_topic, "%s", retry_topic);
    return take_marks(loose, marks);
}

static void take_claim(struct lease *lease, json_t *entry, const char *run, int64_t timestamp_ms) {
    if (lease->run[0] == '\0' || timestamp_ms - LEASE_MS >= lease->renewed_ms) {
        const char *owner = json_string_value(json_object_get(entry, "owner"));
        snprintf(lease->run, sizeof lease->run, "%s", run);
        snprintf(lease->owner, sizeof lease->owner, "%s", owner != NULL ? owner : "");
    }
}

static bool take_step(struct chronicle *chronicle, json_t *entry, int64_t timestamp_ms) {
    const char *step;
    const char *run;
    if (json_unpack(entry, "{ss ss}", "step", &step, "run", &run) != 0 ||
        strlen(run) != RUN_ID_SIZE - 1) {
        return false;
    }
    struct lease *lease = &chronicle->lease;
    if (strcmp(step, "claim") == 0) {
        take_claim(lease, entry, run, timestamp_ms);
    }
    bool from_holder = strcmp(lease->run, run) == 0;
    if (from_holder) {
        lease->renewed_ms = timestamp_ms;
        lease->renewals++;
    }
    if (strcmp(step, "sent") == 0) {
        return take_sent(chronicle, entry, from_holder);
    }
    if (from_holder && strcmp(step, "start") == 0) {
        return take_start(chronicle, entry);
    }
    if (from_holder && strcmp(step, "finish") == 0) {
        lease->run[0] = '\0';
        tie_up(&chronicle->loose);
    }
    return true;
}

enum entry_result chronicle_take(struct chronicle *chronicle, struct bytes entry,
                                 int64_t timestamp_ms) {
    json_t *json = json_loadb(entry.data, entry.size, 0, NULL);
    json_int_t version = json_integer_value(json_object_get(json, "version"));
    enum entry_result result = version > VERSION ? ENTRY_TOO_NEW : ENTRY_DAMAGED;
    if (version == VERSION && take_step(chronicle, json, MAX(timestamp_ms, 0))) {
        result = ENTRY_TAKEN;
    }
    json_decref(json);
    return result;
}
