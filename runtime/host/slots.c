/* A slot is in the ring at most once, and is reused only after a worker has taken it out, so the
 * ring cannot overflow. Each shared word is read once, into private memory, and checked there. */
#include "host/slots.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "host/parcel.h"

int slots_init(struct slots *slots, uint32_t count) {
    *slots = (struct slots){.created_us = shared_now_us()};
    if (shared_create(&slots->shared, count) != 0) {
        return -1;
    }
    list_init(&slots->taken);
    list_init(&slots->spare);
    slots->all = xcalloc(count, sizeof *slots->all);
    for (uint32_t i = count; i > 0; i--) {
        slots->all[i - 1].index = i - 1;
        list_append(&slots->spare, &slots->all[i - 1].link);
    }
    return 0;
}

void slots_destroy(struct slots *slots) {
    shared_destroy(&slots->shared);
    free(slots->all);
}

struct slot *slots_fill(struct slots *slots, struct job *job, const struct record *record,
                        int32_t attempt) {
    INVARIANT(!list_is_empty(&slots->spare));
    struct shared *shared = &slots->shared;
    struct slot *slot = CONTAINER_OF(slots->spare.previous, struct slot, link);
    list_move_to_end(&slots->taken, &slot->link);
    slot->job = job;
    slot->taken = true;
    slot->ticket = (uint32_t)slots->tail & TICKET_MASK;
    slot->phase = SLOT_QUEUED;
    slot->spilled = parcel_pack(shared, slot->index, record, attempt);

    /* Publishing the tail orders these. */
    atomic_store_explicit(&shared->orders[slot->index].cancel, 0, memory_order_relaxed);
    atomic_store_explicit(&shared->reports[slot->index].status,
                          status_make(slot->ticket, SLOT_QUEUED, 0), memory_order_relaxed);
    atomic_store_explicit(&shared->ring->slots[slots->tail++ & shared->ring_mask], slot->index,
                          memory_order_relaxed);
    return slot;
}

bool slots_publish(struct slots *slots) {
    if (slots->published == slots->tail) {
        return false;
    }
    slots->published = slots->tail;
    slots->shared.ring->tail = slots->tail;
    shared_wake_worker(&slots->shared);
    return true;
}

static void drop_parcel(struct slots *slots, struct slot *slot) {
    if (slot->spilled) {
        parcel_discard(&slots->shared, slot->index);
    }
    slot->spilled = false;
    slot->job = NULL;
}

void slots_release(struct slots *slots, struct slot *slot) {
    drop_parcel(slots, slot);
    slot->taken = false;
    list_move_to_end(&slots->spare, &slot->link);
}

bool slots_withdraw(struct slots *slots, struct slot *slot) {
    uint64_t queued = status_make(slot->ticket, SLOT_QUEUED, 0);
    if (slot->phase != SLOT_QUEUED ||
        !atomic_compare_exchange_strong(&slots->shared.reports[slot->index].status, &queued,
                                        status_make(slot->ticket, SLOT_WITHDRAWN, 0))) {
        return false;
    }
    slot->phase = SLOT_WITHDRAWN;
    drop_parcel(slots, slot);
    return true;
}

void slots_cancel(struct slots *slots, struct slot *slot, enum cancel_reason reason) {
    _Atomic uint32_t *cancel = &slots->shared.orders[slot->index].cancel;
    *cancel = reason;
    futex_wake(cancel, INT_MAX);
    slots->shared.ring->cancels++;
    futex_wake(&slots->shared.ring->cancels, 1);
}

static void check_canary(struct slots *slots) {
    if (slots->shared.signals->canary != SHARED_CANARY) {
        slots->garbled = true;
    }
}

static bool may_follow(enum slot_phase before, enum slot_phase after) {
    return after == before || after == SLOT_DONE ||
           (before == SLOT_QUEUED && after == SLOT_RUNNING);
}

/* A start time is believed once, so that a host cannot keep putting off its deadline. */
static bool update(struct slots *slots, struct slot *slot) {
    struct report *report = &slots->shared.reports[slot->index];
    uint64_t status = report->status;
    enum slot_phase phase = status_phase(status);
    if (status_ticket(status) != slot->ticket || !may_follow(slot->phase, phase)) {
        return false;
    }
    if (slot->phase == SLOT_QUEUED && phase != SLOT_QUEUED) {
        slot->started_us = report->started_us;
        if (slot->started_us < slots->created_us ||
            (phase == SLOT_RUNNING && slot->started_us > shared_now_us())) {
            return false;
        }
    }
    if (phase == SLOT_DONE && slot->job != NULL) {
        slot->verdict = status_verdict(status);
        slot->ended_us = report->ended_us;
        if (slot->ended_us < slot->started_us) {
            return false;
        }
    }
    slot->phase = phase;
    return true;
}

enum slot_phase slots_read(struct slots *slots, struct slot *slot) {
    check_canary(slots);
    if (slots->garbled || !update(slots, slot)) {
        slots->garbled = true;
        return SLOT_GARBLED;
    }
    return slot->phase;
}

void slots_collect(struct slots *slots, void (*done)(void *context, struct slot *slot),
                   void *context) {
    struct shared *shared = &slots->shared;
    check_canary(slots);
    shared->signals->rung = 0;
    for (uint32_t first = 0; first < shared->slot_count; first += 64) {
        _Atomic uint64_t *word = &shared->done[first / 64];
        for (uint64_t bits = *word != 0 ? atomic_exchange(word, 0) : 0; bits != 0;
             bits &= bits - 1) {
            uint32_t index = first + (uint32_t)__builtin_ctzll(bits);
            if (index >= shared->slot_count) {
                slots->garbled = true;
            } else if (slots->all[index].taken &&
                       slots_read(slots, &slots->all[index]) == SLOT_DONE) {
                done(context, &slots->all[index]);
            }
        }
    }
}

void slots_copy_error(const struct slots *slots, const struct slot *slot,
                      char out[RECORD_ERROR_MAX + 1]) {
    memcpy(out, slots->shared.errors[slot->index], RECORD_ERROR_MAX);
    out[RECORD_ERROR_MAX] = '\0';
}

int64_t slots_count_running(const struct slots *slots) {
    int64_t count = 0;
    LIST_EACH (link, &slots->taken) {
        const struct slot *slot = CONTAINER_OF(link, struct slot, link);
        count += status_phase(slots->shared.reports[slot->index].status) == SLOT_RUNNING;
    }
    return count;
}

struct last_words slots_last_words(struct slots *slots) {
    struct last_words words = {.crashed_us = NEVER};
    int64_t crashed_us = slots->shared.signals->crashed_us;
    uint32_t blame = slots->shared.signals->blame;
    check_canary(slots);
    if (slots->garbled || crashed_us < slots->created_us || crashed_us > shared_now_us()) {
        return words;
    }
    words.crashed_us = crashed_us;
    words.in_hook = blame == BLAME_HOOK;
    if (blame != BLAME_NOBODY && blame <= slots->shared.slot_count) {
        struct slot *slot = &slots->all[blame - 1];
        if (slot->taken && slots_read(slots, slot) == SLOT_RUNNING) {
            words.culprit = slot;
        }
    }
    return words;
}
