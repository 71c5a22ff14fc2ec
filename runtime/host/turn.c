#include "host/turn.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "host/crash.h"
#include "host/parcel.h"

struct seat {
    uint32_t slot, ticket;
    struct parcel parcel;
};

#define PUT(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

void turn_init(struct turn *turn, const weir_plugin *plugin, const struct host_setup *setup,
               struct shared *shared, const struct call_services *services) {
    *turn = (struct turn){
        .plugin = plugin,
        .setup = setup,
        .shared = shared,
        .taken = xcalloc(setup->batch, sizeof *turn->taken),
        .seats = xcalloc(setup->batch, sizeof *turn->seats),
    };
    call_init(&turn->call, services);
    batch_init(&turn->batch, setup->batch);
}

void turn_free(struct turn *turn) {
    for (size_t i = 0; i < turn->batch.capacity; i++) {
        parcel_free(&turn->seats[i].parcel);
    }
    batch_free(&turn->batch);
    free(turn->seats);
    free(turn->taken);
}

static void mark_done(struct shared *shared, uint32_t slot) {
    shared->done[slot / 64] |= UINT64_C(1) << slot % 64;
}

static void ring_bell(struct shared *shared) {
    if (shared->signals->rung == 0 && atomic_exchange(&shared->signals->rung, 1) == 0 &&
        eventfd_write(HOST_BELL_FD, 1) != 0) {
        fputs("weir: the handler has closed a descriptor that is not its own\n", stderr);
        abort();
    }
}

static void report_start(const struct turn *turn, uint32_t slot, uint32_t leader, bool batched) {
    struct report *report = &turn->shared->reports[slot];
    PUT(report->started_us, turn->started_us);
    PUT(report->leader, leader);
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
            parcel_open(&seat->parcel, turn->shared, slot, batch_add(batch));
            continue;
        }
        if (status_phase(status) == SLOT_WITHDRAWN) {
            report->status = status_make(seat->ticket, SLOT_DONE, 0);
        }
        mark_done(turn->shared, slot);
    }
}

static void call_handler(struct turn *turn) {
    struct batch *batch = &turn->batch;
    call_begin(&turn->call, batch->parts, batch->count,
               &turn->shared->orders[turn->seats[0].slot].cancel,
               turn->started_us + turn->setup->deadline_ms * 1000);
    batch_run(batch, turn->plugin, &turn->call, turn->state);
    call_end(&turn->call);
    turn->ended_us = shared_now_us();
}

/* Returns the size of the emits that it holds. */
static uint32_t write_reply(struct shared *shared, uint32_t slot, const struct part *part) {
    bool succeeded = part->ending == ENDING_VERDICT && part->verdict == WEIR_OK;
    if (!succeeded && part->ending != ENDING_DUPLICATE) {
        memcpy(shared->replies[slot], part->error, REPLY_SIZE);
        return 0;
    }
    struct bytes emits = emits_bytes(&part->emits);
    if (emits.size > REPLY_SIZE) {
        if (pwrite(shared->fd, emits.data, emits.size, shared_emits_offset(slot)) !=
            (ssize_t)emits.size) {
            fprintf(stderr, "weir: no shared memory for emitted records: %s\n", strerror(errno));
            abort();
        }
    } else if (emits.size > 0) {
        memcpy(shared->replies[slot], emits.data, emits.size);
    }
    return (uint32_t)emits.size;
}

static void report_end(struct turn *turn, size_t index) {
    struct seat *seat = &turn->seats[index];
    const struct part *part = &turn->batch.parts[index];
    struct report *report = &turn->shared->reports[seat->slot];
    parcel_close(&seat->parcel);
    PUT(report->emits_size, write_reply(turn->shared, seat->slot, part));
    PUT(report->ending, part->ending);
    PUT(report->ended_us, turn->ended_us);
    PUT(report->retry_after_ms, turn->call.retry_after_ms);
    atomic_store_explicit(&report->status, status_make(seat->ticket, SLOT_DONE, part->verdict),
                          memory_order_release);
    mark_done(turn->shared, seat->slot);
}

void turn_run(struct turn *turn, size_t count) {
    seize(turn, count, SLOT_RUNNING);
    if (turn->batch.count > 0) {
        call_handler(turn);
    }
    for (size_t i = turn->batch.count; i > 0; i--) {
        report_end(turn, i - 1);
    }
    batch_clear(&turn->batch);
    crash_blame(BLAME_NOBODY);
    ring_bell(turn->shared);
}
