/* The second reader. It answers late, often only in part, and may fail. What it has read may be
 * gone from the log by the time that it hands it over. */
#include "lane/context.h"
#include "tests/support/sim/model.h"

struct sim_refetch {
    struct sim_member *member;
    const char *problem;
    size_t count;
    struct sim_refetched {
        struct sim_log *log;
        int64_t offset;
        const struct sim_entry *entry; /* NULL if no record is there */
    } items[];
};

static void hand_over(struct sim_member *member, const struct sim_refetched *item) {
    struct topic_partition name = {member->topic->name, item->log->partition};
    struct header headers[SIM_HEADERS];
    struct arrival arrival;
    if (item->entry != NULL) {
        arrival = sim_arrival(item->entry, headers);
        sim_note_rules(member, item->entry->record);
    }
    log_debug(NULL, "fetches %s[%d]@%d again", name.topic, name.partition, (int)item->offset);
    lane_on_refetched(member->lane, &name, item->offset, item->entry != NULL ? &arrival : NULL);
    if (member->readers[name.partition] != NULL) {
        sim_check_buffer(member->readers[name.partition]);
    }
}

static void answer(void *subject) {
    struct sim_refetch *refetch = subject;
    struct sim_member *member = refetch->member;
    member->second_reader.is_busy = false;
    if (!sim_wake(member)) {
        return;
    }
    for (size_t i = 0; i < refetch->count; i++) {
        hand_over(member, &refetch->items[i]);
    }
    member->second_reader.failures += refetch->problem != NULL;
    lane_on_refetch_ended(member->lane, refetch->problem);
}

/* A retry topic is not compacted, so with a record all before it have expired. */
static void expire(struct sim *sim, struct sim_log *log, int64_t last) {
    for (int64_t offset = log->topic == &sim->topics[LANE_RETRY] ? 0 : last; offset <= last;
         offset++) {
        log->entries[offset]->has_expired = log->entries[offset]->record->is_excused = true;
    }
}

static void read_entry(struct sim *sim, struct sim_refetched *item) {
    const struct sim_entry *entry = item->log->entries[item->offset];
    if (entry->record != NULL && sim_fault(sim, SIM_EXPIRED_STUBS, 60)) {
        expire(sim, item->log, item->offset);
    }
    item->entry = entry->record != NULL && !entry->has_expired ? entry : NULL;
}

/* A log that ends too early may only be a replica that is behind, so that tells nothing. */
static void serve(void *subject) {
    struct sim_refetch *refetch = subject;
    struct sim *sim = refetch->member->sim;
    const struct sim_log *ended = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < refetch->count; i++) {
        struct sim_refetched item = refetch->items[i];
        if (item.log == ended) {
            continue;
        }
        if (item.offset >= item.log->end || sim_fault(sim, SIM_FAILED_REFETCHES, 30)) {
            refetch->problem = "timed out";
            ended = item.log;
        } else if (sim_fault(sim, SIM_PARTIAL_REFETCHES, 10)) {
            ended = item.log;
        } else {
            read_entry(sim, &item);
            refetch->items[kept++] = item;
        }
    }
    refetch->count = kept;
    sim_after(sim, 1 + sim_latency_ms(refetch->member), answer, refetch);
}

static void fetch(struct second_reader *port, const struct refetch_order *orders, size_t count) {
    struct sim_member *member = CONTAINER_OF(port, struct sim_member, second_reader.port);
    SIM_EXPECT(!member->second_reader.is_busy, "the second reader was asked twice at once");
    member->second_reader.is_busy = true;
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        total += orders[i].count;
    }
    struct sim_refetch *refetch =
        sim_alloc(member->sim, sizeof *refetch + total * sizeof *refetch->items);
    refetch->member = member;
    for (const struct refetch_order *order = orders; order < orders + count; order++) {
        for (size_t i = 0; i < order->count; i++) {
            SIM_EXPECT(i == 0 || order->offsets[i - 1] < order->offsets[i],
                       "the second reader was given offsets out of order");
            refetch->items[refetch->count++] = (struct sim_refetched){
                &member->topic->logs[order->name.partition], .offset = order->offsets[i]};
        }
    }
    sim_after(member->sim, sim_latency_ms(member), serve, refetch);
}

void sim_open_second_reader(struct sim_member *member) {
    member->second_reader.port.fetch = fetch;
}

int64_t sim_count_stubs(const struct sim_member *member) {
    int64_t count = 0;
    LIST_EACH (link, &sim_context_of(member)->scheduler.partitions) {
        count += (int64_t)partition_by_link(link)->progress.stubs.count;
    }
    return count;
}
