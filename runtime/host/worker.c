#include "host/worker.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "host/crash.h"
#include "host/shortage.h"
#include "ipc/wire_record.h"

struct seat {
    uint32_t slot, ticket;
    struct parcel parcel;
};

#define ANNOUNCE_AGAIN_US 10000
#define PUT(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

void turn_init(struct turn *turn, const weir_plugin *plugin, const struct host_setup *setup,
               struct shared *shared, struct database *database,
               const struct call_services *services) {
    *turn = (struct turn){
        .plugin = plugin,
        .setup = setup,
        .shared = shared,
        .taken = xcalloc(setup->batch, sizeof *turn->taken),
        .seats = xcalloc(setup->batch, sizeof *turn->seats),
    };
    call_init(&turn->call, services);
    batch_init(&turn->batch, setup->batch);
    transaction_init(&turn->transaction, database, setup->batch);
}

void turn_free(struct turn *turn) {
    for (size_t i = 0; i < turn->batch.capacity; i++) {
        parcel_free(&turn->seats[i].parcel);
    }
    batch_free(&turn->batch);
    transaction_free(&turn->transaction);
    free(turn->seats);
    free(turn->taken);
}

static void mark_done(struct shared *shared, uint32_t slot) {
    shared->done[slot / 64] |= UINT64_C(1) << slot % 64;
}

void turn_announce(const struct turn *turn) {
    struct signals *signals = turn->shared->signals;
    if (signals->rung == 0 && atomic_exchange(&signals->rung, 1) == 0 &&
        eventfd_write(HOST_BELL_FD, 1) != 0) {
        fputs("weir: the handler has closed a descriptor that is not its own\n", stderr);
        abort();
    }
}

static void report_start(const struct turn *turn, uint32_t slot, uint32_t leader, bool batched) {
    struct report *report = &turn->shared->reports[slot];
    PUT(report->started_us, turn->started_us);
    PUT(report->leader, (uint16_t)leader);
    PUT(report->batched, batched);
}

/* Makes parts of the slots that the parent has not withdrawn first. */
static void seize(struct turn *turn, size_t count, enum slot_phase phase) {
    struct batch *batch = &turn->batch;
    turn->started_us = turn->ended_us = shared_now_us();
    for (size_t i = 0; i < count; i++) {
        uint32_t slot = turn->taken[i];
        struct report *report = &turn->shared->reports[slot];
        struct seat *seat = &turn->seats[batch->count];
        seat->slot = slot;
        seat->ticket = status_ticket(report->status);
        report_start(turn, slot, turn->seats[0].slot, count > 1);
        uint64_t status = status_make(seat->ticket, SLOT_QUEUED, 0);
        if (atomic_compare_exchange_strong(&report->status, &status,
                                           status_make(seat->ticket, phase, 0))) {
            crash_blame(turn->seats[0].slot + 1);
            struct part *part = batch_add(batch);
            parcel_open(&seat->parcel, turn->shared, slot, &part->record, &part->identity);
            continue;
        }
        if (status_phase(status) == SLOT_WITHDRAWN) {
            report->status = status_make(seat->ticket, SLOT_DONE, 0);
        }
        mark_done(turn->shared, slot);
    }
}

static weir_call *begin_call(struct turn *turn) {
    call_begin(&turn->call, turn->batch.parts, turn->batch.count,
               &turn->shared->orders[turn->seats[0].slot].cancel,
               turn->started_us + turn->setup->deadline_ms * 1000);
    return &turn->call;
}

static void end_call(struct turn *turn) {
    call_end(&turn->call);
    turn->ended_us = shared_now_us();
}

/* The parent empties the overflow as soon as it hears of the job whose emits are there. */
static void spill_emits(const struct turn *turn, uint32_t slot, struct bytes emits) {
    struct shared *shared = turn->shared;
    while (extents_overflow(&shared->extents, emits.size) &&
           atomic_exchange(&shared->signals->overflowing, 1) != 0) {
        turn_announce(turn);
        futex_wait(&shared->signals->overflowing, 1, shared_now_us() + ANNOUNCE_AGAIN_US);
    }
    struct extent extent = extents_for_emits(&shared->extents, slot, emits.size);
    if (pwrite(shared->fd, emits.data, emits.size, extent.offset) != (ssize_t)emits.size) {
        fprintf(stderr, "weir: no shared memory for emitted records: %s\n", strerror(errno));
        abort();
    }
}

/* Returns the size of the emits that it holds. */
static uint32_t write_reply(const struct turn *turn, uint32_t slot, const struct part *part) {
    struct shared *shared = turn->shared;
    bool succeeded = part->ending == ENDING_VERDICT && part->verdict == WEIR_OK;
    if (!succeeded && part->ending != ENDING_DUPLICATE) {
        memcpy(shared->replies[slot].bytes, part->error, REPLY_SIZE);
        return 0;
    }
    struct bytes emits = emits_bytes(&part->emits);
    if (emits.size > REPLY_SIZE) {
        spill_emits(turn, slot, emits);
    } else if (emits.size > 0) {
        memcpy(shared->replies[slot].bytes, emits.data, emits.size);
    }
    return (uint32_t)emits.size;
}

static void report_end(struct turn *turn, size_t index) {
    struct seat *seat = &turn->seats[index];
    const struct part *part = &turn->batch.parts[index];
    struct report *report = &turn->shared->reports[seat->slot];
    parcel_close(&seat->parcel);
    PUT(report->emits_size, write_reply(turn, seat->slot, part));
    PUT(report->ending, (uint8_t)part->ending);
    PUT(report->ended_us, turn->ended_us);
    if (part->verdict != WEIR_OK) {
        PUT(turn->shared->replies[seat->slot].retry_after_ms, (uint32_t)turn->call.retry_after_ms);
    }
    atomic_store_explicit(&report->status, status_make(seat->ticket, SLOT_DONE, part->verdict),
                          memory_order_release);
    mark_done(turn->shared, seat->slot);
}

/* Reports on the parts that the claim has ended, and closes up the rest. */
static void dismiss_ended(struct turn *turn) {
    struct batch *batch = &turn->batch;
    size_t kept = 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->parts[i].ending != ENDING_VERDICT) {
            report_end(turn, i);
            emits_free(&batch->parts[i].emits);
        } else if (kept++ != i) {
            struct seat vacant = turn->seats[kept - 1];
            turn->seats[kept - 1] = turn->seats[i];
            turn->seats[i] = vacant;
            batch->parts[kept - 1] = batch->parts[i];
        }
    }
    if (kept > 0 && kept < batch->count) {
        turn_announce(turn);
    }
    batch->count = kept;
}

static void enter_phase(struct turn *turn, enum slot_phase phase) {
    for (size_t i = 0; i < turn->batch.count; i++) {
        const struct seat *seat = &turn->seats[i];
        turn->shared->reports[seat->slot].status = status_make(seat->ticket, phase, 0);
    }
}

static void start_clock(struct turn *turn) {
    turn->started_us = turn->ended_us = shared_now_us();
    for (size_t i = 0; i < turn->batch.count; i++) {
        report_start(turn, turn->seats[i].slot, turn->seats[0].slot, turn->batch.count > 1);
    }
    crash_blame(turn->seats[0].slot + 1);
    enter_phase(turn, SLOT_RUNNING);
}

static bool any_is_cancelled(const struct turn *turn) {
    for (size_t i = 0; i < turn->batch.count; i++) {
        if (turn->shared->orders[turn->seats[i].slot].cancel != 0) {
            return true;
        }
    }
    return false;
}

static void run_in_transaction(struct turn *turn) {
    struct transaction *transaction = &turn->transaction;
    struct batch *batch = &turn->batch;
    turn->call.retry_after_ms = 0;
    transaction_claim(transaction, batch);
    dismiss_ended(turn);
    if (batch->count == 0) {
        return;
    }
    start_clock(turn);
    transaction_lend(transaction, begin_call(turn));
    if (any_is_cancelled(turn)) {
        batch_skip(batch);
    } else {
        batch_run(batch, turn->plugin, &turn->call, turn->state);
    }
    transaction_reclaim(transaction);
    end_call(turn);
    enter_phase(turn, SLOT_SETTLING);
    transaction_settle(transaction, batch, turn->ended_us >= turn->call.deadline_us);
}

static void excuse_failures(struct batch *batch) {
    bool asked = false;
    for (struct part *part = batch->parts; part < batch->parts + batch->count; part++) {
        if (part->verdict != WEIR_OK && part->verdict != WEIR_UNAVAILABLE &&
            part->ending == ENDING_VERDICT) {
            if (!asked && !shortage_explains_failure()) {
                return;
            }
            asked = true;
            part->ending = ENDING_STARVED;
        }
    }
}

void turn_run(struct turn *turn, size_t count) {
    bool has_database = turn->transaction.database != NULL;
    seize(turn, count, has_database ? SLOT_CLAIMING : SLOT_RUNNING);
    if (turn->batch.count > 0 && has_database) {
        run_in_transaction(turn);
    } else if (turn->batch.count > 0) {
        batch_run(&turn->batch, turn->plugin, begin_call(turn), turn->state);
        end_call(turn);
    }
    excuse_failures(&turn->batch);
    for (size_t i = turn->batch.count; i > 0; i--) {
        report_end(turn, i - 1);
    }
    batch_clear(&turn->batch);
    crash_blame(BLAME_NOBODY);
}
