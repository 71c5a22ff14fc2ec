/* Redis: for each identity, a lease that expires or a mark that it is done. */
#include "tests/support/sim/model.h"

struct lease {
    struct list link;
    struct partition_reader *reader;
    struct task *task;
    struct sim_entry *entry;
    struct sim_pool *pool;
    int64_t lease_ms, expires_at_ms;
    enum outcome answer;
    bool is_granted, has_ended;
};

static void end_lease(struct lease *lease) {
    SIM_EXPECT(!lease->has_ended, "a lease was used after its end");
    lease->has_ended = true;
    lease->expires_at_ms = 0;
    list_remove(&lease->link);
}

static void answer(void *subject) {
    struct lease *lease = subject;
    struct sim_member *member = lease->reader->member;
    if (lease->has_ended || !sim_wake(member)) {
        return;
    }
    lease->is_granted = lease->answer == OUTCOME_OK;
    if (!lease->is_granted) {
        end_lease(lease);
        log_debug(NULL, "record %td has outcome %d at the gate",
                  lease->entry->record - member->sim->records, lease->answer);
        sim_note_outcome(lease->pool, lease->entry, lease->answer);
    }
    if (lease->answer == OUTCOME_DUPLICATE) {
        lease->entry->record->is_duplicate = true;
        lease->reader->finished.has[lease->entry->index] = true;
    }
    lane_on_gate_answer(member->lane, lease->task, lease->answer,
                        lease->answer == OUTCOME_OUTAGE ? "Redis is away" : NULL);
}

static void serve(void *subject) {
    struct lease *lease = subject;
    struct sim *sim = lease->reader->member->sim;
    struct sim_record *original = lease->entry->record->original;
    if (lease->has_ended) {
        return;
    }
    if (sim->outage == OUTCOME_OUTAGE && sim_now_ms(sim) < sim->outage_ends_at_ms) {
        lease->answer = OUTCOME_OUTAGE;
    } else if (original->done_by != NULL) {
        lease->answer = OUTCOME_DUPLICATE;
    } else if (original->lease != NULL && sim_now_ms(sim) < original->lease->expires_at_ms) {
        lease->answer = OUTCOME_BUSY;
    } else {
        original->lease = lease;
        lease->expires_at_ms = sim_now_ms(sim) + lease->lease_ms;
    }
    sim_after(sim, sim_below(sim, 4), answer, lease);
}

static struct lease *acquire(struct gate *port, struct task *task, int64_t lease_ms) {
    struct sim_member *member = CONTAINER_OF(port, struct sim_member, gate.port);
    struct lease *lease = sim_alloc(member->sim, sizeof *lease);
    lease->reader = sim_reader_of(member, task);
    lease->task = task;
    lease->entry = sim_entry_of(lease->reader, task);
    lease->pool = sim_check_route(member, lease->entry->record, task);
    lease->lease_ms = lease_ms;
    list_append(&member->gate.leases, &lease->link);
    sim_after(member->sim, sim_latency_ms(member), serve, lease);
    return lease;
}

static void done(struct lease *lease) {
    struct sim_record *record = lease->entry->record;
    SIM_EXPECT(lease->is_granted && sim_has_delivered(record),
               "a record was marked done before it had succeeded and its emits were written");
    end_lease(lease);
    if (!sim_fault(lease->reader->member->sim, SIM_LOST_MARKS, 30)) {
        record->original->done_by = record;
    }
    record->original->was_marked = true;
}

bool sim_holds_lease(const struct sim_member *member, const struct task *task) {
    LIST_EACH (link, &member->gate.leases) {
        const struct lease *lease = CONTAINER_OF(link, struct lease, link);
        if (lease->task == task && lease->is_granted) {
            return true;
        }
    }
    return false;
}

static void release(struct lease *lease) {
    const struct sim_record *record = lease->entry->record;
    SIM_EXPECT(!lease->reader->finished.has[lease->entry->index] || record->dead_letters > 0 ||
                   record->retry_copies > 0 || lease->reader->finished.may_repeat ||
                   record->original->was_marked,
               "a record that had succeeded was not marked done");
    end_lease(lease);
}

void sim_open_gate(struct sim_member *member) {
    member->gate.port = (struct gate){acquire, done, release};
    list_init(&member->gate.leases);
}
