/* The memory that the parent shares with one host. A job in the host occupies a slot.
 *
 * The parent writes the ring and the orders, which the host maps read-only. The host writes the
 * signals, the done bits, the reports and the replies, any of which a wild plugin may overwrite:
 * the parent takes no index, length or pointer from them, and checks what it does take. */
#ifndef WEIR_IPC_SHARED_H
#define WEIR_IPC_SHARED_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/util.h"
#include "core/record.h"
#include "ipc/spill.h"

#define SHARED_CANARY UINT64_C(0x776569722d737461)

/* A record up to this size travels inside its order. The odd part spreads orders over the cache. */
#define ORDER_INLINE_SIZE (32 * 1024 + 296)

#define SLOT_COUNT_MAX (UINT16_MAX + 1)
#define REPLY_SIZE (RECORD_ERROR_MAX + 1)

/* Who a dying host blames. Other values are a slot plus one. */
#define BLAME_NOBODY 0
#define BLAME_HOOK UINT32_MAX

/* What a host is running out of. */
enum shortage {
    SHORTAGE_NONE,
    SHORTAGE_OF_THREADS,
    SHORTAGE_OF_DESCRIPTORS,
    SHORTAGE_COUNT,
};

struct signals {
    _Atomic uint64_t canary;
    _Atomic int64_t crashed_us;
    _Atomic uint32_t blame;
    _Atomic uint32_t shortage;
    _Atomic uint32_t overflowing; /* a futex; 1 while the overflow extent holds unread emits */
    _Alignas(64) _Atomic uint32_t sleepers;
    _Atomic uint32_t waking;            /* a futex; 1 while a worker is on its way up */
    _Atomic uint32_t lingering;         /* 1 while a worker watches the ring before it sleeps */
    _Alignas(64) _Atomic uint32_t rung; /* 1 from the bell's ringing until the parent collects */
};

/* QUEUED becomes RUNNING (by a worker) or WITHDRAWN (by the parent), whoever swaps first. A worker
 * turns either into DONE, and then leaves the slot alone. With Postgres, the ledger's statements
 * surround RUNNING as CLAIMING and SETTLING, and the deadline does not cover them. */
enum slot_phase {
    SLOT_GARBLED = 0,
    SLOT_QUEUED = 0x51,
    SLOT_WITHDRAWN = 0x57,
    SLOT_CLAIMING = 0x43,
    SLOT_RUNNING = 0x52,
    SLOT_SETTLING = 0x53,
    SLOT_DONE = 0x44,
};

/* What became of a record that a worker took. Only with the first does its verdict stand. */
enum ending {
    ENDING_VERDICT,
    ENDING_UNDONE,  /* rolled back or cancelled on another's account: it should run again */
    ENDING_UNCLEAR, /* its batch failed as a whole: it should run again, singly */
    ENDING_STARVED, /* it failed in a host that is short of threads or descriptors */
    ENDING_DUPLICATE,
    ENDING_UNREADABLE, /* a duplicate whose stored emits are not valid */
    ENDING_BUSY,
    ENDING_OUTAGE,
    ENDING_COUNT,
};

/* The slots of one call have one leader, whose cancel word is the call's and which is the last of
 * them to be done. */
struct report {
    _Alignas(32) _Atomic uint64_t status;
    _Atomic int64_t started_us, ended_us;
    _Atomic uint32_t emits_size;
    _Atomic uint16_t leader;
    _Atomic uint8_t batched; /* 1 if the call has other records too */
    _Atomic uint8_t ending;
};

/* Apart from the report, so that a plain success touches little memory. */
struct reply {
    _Atomic uint32_t retry_after_ms; /* unless the verdict is WEIR_OK */
    char bytes[REPLY_SIZE];          /* an error's text, or emits that fit */
};

struct order {
    _Atomic uint32_t cancel; /* a futex; 0 or an enum cancel_reason */
    bool singly;             /* it must not share its call */
    uint64_t size;
    off_t offset; /* in the file, of a parcel that does not fit here */
    unsigned char parcel[ORDER_INLINE_SIZE];
};

struct ring {
    _Atomic uint64_t tail;
    _Atomic uint32_t handful; /* how many jobs a worker may run without waking anyone */
    _Atomic uint32_t cancels; /* a futex; rises with every cancellation */
    _Alignas(64) _Atomic uint32_t slots[];
};

/* One side's private view. */
struct shared {
    int fd;
    void *base;
    size_t size;
    uint32_t slot_count, ring_mask;
    struct signals *signals;
    _Atomic uint64_t *done; /* a bit per slot; only a hint to look at its report */
    struct report *reports;
    struct reply *replies;
    struct ring *ring;
    struct order *orders;
    int64_t file_limit; /* the parent's limit on file size */
    struct extents extents;
};

/* Of the part that is mapped. */
size_t shared_size(uint32_t slot_count);

/* Both return -1 and set errno on failure. */
int shared_create(struct shared *shared, uint32_t slot_count, int64_t file_limit);
int shared_attach(struct shared *shared, int fd, uint32_t slot_count, int64_t file_limit);
void shared_destroy(struct shared *shared);

/* Wakes one sleeping worker, unless one is already waking or lingering. That one wakes the next if
 * it leaves more than a handful behind, so a burst costs few system calls. */
void shared_wake_worker(struct shared *shared);

/* Returns when woken, at `until_us` (or NEVER), or at once if the word is not `expected`. */
void futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t until_us);
void futex_wake(_Atomic uint32_t *word, int count);

/* The clock of clock_now_ms, which both sides read alike. */
int64_t shared_now_us(void);

/* A status is one word, so that a verdict is either wholly written or not at all. The ticket
 * differs for each use of a slot, which exposes stale and random words. */
#define TICKET_MASK UINT32_C(0xffffff)

static inline uint64_t status_make(uint32_t ticket, enum slot_phase phase, int32_t verdict) {
    return (uint64_t)ticket << 40 | (uint64_t)phase << 32 | (uint32_t)verdict;
}

static inline uint32_t status_ticket(uint64_t status) {
    return (uint32_t)(status >> 40);
}

static inline enum slot_phase status_phase(uint64_t status) {
    return (enum slot_phase)(status >> 32 & 0xff);
}

static inline int32_t status_verdict(uint64_t status) {
    return (int32_t)(uint32_t)status;
}

#endif
