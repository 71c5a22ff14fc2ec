/* One worker's handling of the slots that it has taken off the ring: it calls the handler and
 * writes each result. */
#include "host/worker.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "host/crash.h"
#include "host/shortage.h"
#include "ipc/wire_record.h"

struct item_source {
    uint32_t slot, sequence;
    struct wire_record wire_record;
};

#define WAKE_AGAIN_US 10000
#define PUT(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

void worker_init(struct worker *worker, struct host_context *host) {
    size_t batch = host->setup.batch;
    *worker = (struct worker){
        .host = host,
        .shared = &host->shared,
        .taken = xcalloc(batch, sizeof *worker->taken),
        .sources = xcalloc(batch, sizeof *worker->sources),
    };
    call_init(&worker->call, &host->services);
    batch_init(&worker->batch, batch);
    transaction_init(&worker->transaction, host->database.table != NULL ? &host->database : NULL,
                     batch);
}

static void mark_done(struct shared *shared, uint32_t slot) {
    shared->done[slot / 64] |= UINT64_C(1) << slot % 64;
}

void worker_wake_parent(const struct worker *worker) {
    struct host_flags *flags = worker->shared->flags;
    if (flags->wakeup_sent == 0 && atomic_exchange(&flags->wakeup_sent, 1) == 0 &&
        eventfd_write(HOST_WAKEUP_FD, 1) != 0) {
        fputs("weir: the handler has closed a descriptor that is not its own\n", stderr);
        abort();
    }
}

static void report_start(const struct worker *worker, uint32_t slot, uint32_t leader,
                         bool batched) {
    struct result_slot *result = &worker->shared->results[slot];
    PUT(result->started_us, worker->started_us);
    PUT(result->leader, (uint16_t)leader);
    PUT(result->batched, batched);
}

/* Makes items of the slots that the parent has not withdrawn first. */
static void start_slots(struct worker *worker, size_t count, enum slot_phase phase) {
    struct batch *batch = &worker->batch;
    worker->started_us = worker->ended_us = clock_now_us();
    for (size_t i = 0; i < count; i++) {
        uint32_t slot = worker->taken[i];
        struct result_slot *result = &worker->shared->results[slot];
        struct item_source *source = &worker->sources[batch->count];
        source->slot = slot;
        source->sequence = status_sequence(result->status);
        report_start(worker, slot, worker->sources[0].slot, count > 1);
        uint64_t status = status_make(source->sequence, SLOT_QUEUED, 0);
        if (atomic_compare_exchange_strong(&result->status, &status,
                                           status_make(source->sequence, phase, 0))) {
            crash_blame(worker->sources[0].slot + 1);
            struct call_item *item = batch_add(batch);
            wire_record_open(&source->wire_record, worker->shared, slot, &item->record,
                             &item->identity);
            continue;
        }
        if (status_phase(status) == SLOT_WITHDRAWN) {
            result->status = status_make(source->sequence, SLOT_DONE, 0);
        }
        mark_done(worker->shared, slot);
    }
}

static weir_call *begin_call(struct worker *worker) {
    call_begin(&worker->call, worker->batch.items, worker->batch.count,
               &worker->shared->jobs[worker->sources[0].slot].cancel,
               worker->started_us + worker->host->setup.deadline_ms * 1000);
    return &worker->call;
}

static void end_call(struct worker *worker) {
    call_end(&worker->call);
    worker->ended_us = clock_now_us();
}

/* The parent empties the overflow as soon as it hears of the job whose emits are there. */
static void spill_emits(const struct worker *worker, uint32_t slot, struct bytes emits) {
    struct shared *shared = worker->shared;
    while (spill_overflows(&shared->spill, emits.size) &&
           atomic_exchange(&shared->flags->overflowing, 1) != 0) {
        worker_wake_parent(worker);
        futex_wait(&shared->flags->overflowing, 1, clock_now_us() + WAKE_AGAIN_US);
    }
    struct file_range range = spill_range_for_emits(&shared->spill, slot, emits.size);
    if (pwrite(shared->fd, emits.data, emits.size, range.offset) != (ssize_t)emits.size) {
        fprintf(stderr, "weir: no shared memory for emitted records: %s\n", strerror(errno));
        abort();
    }
}

/* Returns the size of the emits that it wrote. */
static uint32_t write_result_data(const struct worker *worker, uint32_t slot,
                                  const struct call_item *item) {
    struct shared *shared = worker->shared;
    bool succeeded = item->ending == ENDING_VERDICT && item->verdict == WEIR_OK;
    if (!succeeded && item->ending != ENDING_DUPLICATE) {
        memcpy(shared->result_data[slot].bytes, item->error, RESULT_DATA_SIZE);
        return 0;
    }
    struct bytes emits = emits_bytes(&item->emits);
    if (emits.size > RESULT_DATA_SIZE) {
        spill_emits(worker, slot, emits);
    } else if (emits.size > 0) {
        memcpy(shared->result_data[slot].bytes, emits.data, emits.size);
    }
    return (uint32_t)emits.size;
}

static void report_end(struct worker *worker, size_t index) {
    struct item_source *source = &worker->sources[index];
    const struct call_item *item = &worker->batch.items[index];
    struct result_slot *result = &worker->shared->results[source->slot];
    wire_record_close(&source->wire_record);
    PUT(result->emits_size, write_result_data(worker, source->slot, item));
    PUT(result->ending, (uint8_t)item->ending);
    PUT(result->ended_us, worker->ended_us);
    if (item->verdict != WEIR_OK) {
        PUT(worker->shared->result_data[source->slot].retry_after_ms,
            (uint32_t)worker->call.retry_after_ms);
    }
    atomic_store_explicit(&result->status, status_make(source->sequence, SLOT_DONE, item->verdict),
                          memory_order_release);
    mark_done(worker->shared, source->slot);
}

/* Reports on the items that the claim has ended, and removes them from the batch. */
static void drop_ended_items(struct worker *worker) {
    struct batch *batch = &worker->batch;
    size_t kept = 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->items[i].ending != ENDING_VERDICT) {
            report_end(worker, i);
            emits_free(&batch->items[i].emits);
        } else if (kept++ != i) {
            struct item_source vacant = worker->sources[kept - 1];
            worker->sources[kept - 1] = worker->sources[i];
            worker->sources[i] = vacant;
            batch->items[kept - 1] = batch->items[i];
        }
    }
    if (kept > 0 && kept < batch->count) {
        worker_wake_parent(worker);
    }
    batch->count = kept;
}

static void enter_phase(struct worker *worker, enum slot_phase phase) {
    for (size_t i = 0; i < worker->batch.count; i++) {
        const struct item_source *source = &worker->sources[i];
        worker->shared->results[source->slot].status = status_make(source->sequence, phase, 0);
    }
}

static void start_clock(struct worker *worker) {
    worker->started_us = worker->ended_us = clock_now_us();
    for (size_t i = 0; i < worker->batch.count; i++) {
        report_start(worker, worker->sources[i].slot, worker->sources[0].slot,
                     worker->batch.count > 1);
    }
    crash_blame(worker->sources[0].slot + 1);
    enter_phase(worker, SLOT_RUNNING);
}

static bool any_is_cancelled(const struct worker *worker) {
    for (size_t i = 0; i < worker->batch.count; i++) {
        if (worker->shared->jobs[worker->sources[i].slot].cancel != 0) {
            return true;
        }
    }
    return false;
}

static void run_in_transaction(struct worker *worker) {
    struct call_transaction *transaction = &worker->transaction;
    struct batch *batch = &worker->batch;
    worker->call.retry_after_ms = 0;
    transaction_claim(transaction, batch);
    drop_ended_items(worker);
    if (batch->count == 0) {
        return;
    }
    start_clock(worker);
    transaction_attach(transaction, begin_call(worker));
    if (any_is_cancelled(worker)) {
        batch_end(batch, ENDING_UNDONE, "cancelled before the handler was called");
    } else {
        batch_run(batch, &worker->host->plugin, &worker->call, worker->state);
    }
    transaction_detach(transaction);
    end_call(worker);
    enter_phase(worker, SLOT_FINISHING);
    transaction_finish(transaction, batch, worker->ended_us >= worker->call.deadline_us);
}

static void mark_starved(struct batch *batch) {
    bool asked = false;
    for (struct call_item *item = batch->items; item < batch->items + batch->count; item++) {
        if (item->verdict != WEIR_OK && item->verdict != WEIR_UNAVAILABLE &&
            item->ending == ENDING_VERDICT) {
            if (!asked && !shortage_check(true)) {
                return;
            }
            asked = true;
            item->ending = ENDING_STARVED;
        }
    }
}

void worker_run(struct worker *worker, size_t count) {
    bool has_database = worker->transaction.database != NULL;
    start_slots(worker, count, has_database ? SLOT_CLAIMING : SLOT_RUNNING);
    if (worker->batch.count > 0 && has_database) {
        run_in_transaction(worker);
    } else if (worker->batch.count > 0) {
        batch_run(&worker->batch, &worker->host->plugin, begin_call(worker), worker->state);
        end_call(worker);
    }
    mark_starved(&worker->batch);
    for (size_t i = worker->batch.count; i > 0; i--) {
        report_end(worker, i - 1);
    }
    batch_clear(&worker->batch);
    crash_blame(BLAME_NOBODY);
}
