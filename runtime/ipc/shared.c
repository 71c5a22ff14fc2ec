/* Lays out and maps the shared memory, the same way on both sides. */
#include "ipc/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct layout {
    size_t done, results, replies, result_data, ring, jobs, annexes, size;
    uint32_t ring_length;
};

static struct layout plan(uint32_t slot_count) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    struct layout at = {.ring_length = CACHE_LINE / sizeof(uint32_t)};
    while (at.ring_length < slot_count) {
        at.ring_length *= 2;
    }
    at.done = sizeof(struct host_flags);
    at.results = roundup(at.done + howmany(slot_count, 64) * sizeof(uint64_t), CACHE_LINE);
    at.replies = at.results + slot_count * sizeof(struct result_slot);
    at.result_data = at.replies + slot_count * sizeof(struct reply_note);
    at.ring = roundup(at.result_data + slot_count * sizeof(struct result_data), page);
    at.jobs = at.ring + sizeof(struct ring) + at.ring_length * sizeof(uint32_t);
    at.annexes = at.jobs + slot_count * sizeof(struct job_slot);
    at.size = roundup(at.annexes + slot_count * (size_t)RECORD_INLINE_SIZE, page);
    return at;
}

size_t shared_size(uint32_t slot_count) {
    return plan(slot_count).size;
}

static int map(struct shared *shared, int fd, uint32_t slot_count, int64_t file_limit) {
    struct layout at = plan(slot_count);
    char *base = mmap(NULL, at.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED) {
        return -1;
    }
    /* Otherwise a core dump would allocate every page that was never used. */
    madvise(base, at.size, MADV_DONTDUMP);
    *shared = (struct shared){
        .fd = fd,
        .size = at.size,
        .slot_count = slot_count,
        .ring_mask = at.ring_length - 1,
        .flags = (void *)base,
        .done = (void *)(base + at.done),
        .results = (void *)(base + at.results),
        .replies = (void *)(base + at.replies),
        .result_data = (void *)(base + at.result_data),
        .ring = (void *)(base + at.ring),
        .jobs = (void *)(base + at.jobs),
        .annexes = (void *)(base + at.annexes),
        .file_limit = file_limit,
        .spill = spill_plan(at.size, slot_count, file_limit),
    };
    return 0;
}

int shared_create(struct shared *shared, uint32_t slot_count, int64_t file_limit) {
    int fd = memfd_create("weir-host", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0) {
        return -1;
    }
    /* Without the seal, a host could shrink the file and so kill the parent with SIGBUS. */
    if (ftruncate(fd, (off_t)plan(slot_count).size) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0 ||
        map(shared, fd, slot_count, file_limit) != 0) {
        int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    shared->flags->canary = SHARED_CANARY;
    return 0;
}

int shared_attach(struct shared *shared, int fd, uint32_t slot_count, int64_t file_limit) {
    if (map(shared, fd, slot_count, file_limit) != 0) {
        return -1;
    }
    return mprotect(shared->ring, shared->size - plan(slot_count).ring, PROT_READ);
}

void shared_destroy(struct shared *shared) {
    munmap(shared->flags, shared->size);
    close(shared->fd);
}

void shared_wake_worker(struct shared *shared) {
    struct host_flags *flags = shared->flags;
    bool is_watched = flags->spinning != 0 && shared->ring->wake_batch > 0;
    if (!is_watched && flags->sleepers != 0 && flags->waking == 0 &&
        atomic_exchange(&flags->waking, 1) == 0) {
        futex_wake(&flags->waking, 1);
    }
}

void futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t until_us) {
    struct timespec until = {.tv_sec = until_us / 1000000, .tv_nsec = until_us % 1000000 * 1000};
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET, expected, until_us == NEVER ? NULL : &until, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(_Atomic uint32_t *word, int count) {
    syscall(SYS_futex, word, FUTEX_WAKE, count, NULL, NULL, 0);
}
