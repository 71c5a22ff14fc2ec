/* The limit on threads may be a user's, a container's or that of a pod around it, which cannot be
 * read from inside. So the room that is left is found by trying. */
#include "host/shortage.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/threads.h"
#include "ipc/protocol.h"

/* A host is short when it has less room left than this, and than it has taken since it opened. */
#define THREADS_MARGIN 64
#define DESCRIPTORS_MARGIN 64
/* While the count of threads stays the same, a burst of failures shares one probe. */
#define PROBE_LASTS_US 50000
#define SETTLE_STEPS 20
#define SETTLE_STEP_US 100

static struct {
    pthread_mutex_t lock; /* also so that no probe counts another's threads */
    struct host_flags *flags;
    int64_t first_descriptors;
    int64_t first_threads, most_threads;
    int64_t probed_threads, probed_us;
} watch = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* This needs no descriptor. The folder has two links of its own. */
static int64_t count_threads(void) {
    struct stat tasks = {0};
    stat("/proc/self/task", &tasks);
    return (int64_t)tasks.st_nlink - 2;
}

static int64_t lowest_free_descriptor(void) {
    int fd = fcntl(HOST_WAKEUP_FD, F_DUPFD_CLOEXEC, 0);
    if (fd < 0) {
        return getdtablesize();
    }
    close(fd);
    return fd;
}

/* The lowest free number is always the next to be used, so a high one says how many are open. */
static bool lacks_descriptors(void) {
    int64_t limit = getdtablesize();
    int64_t mark = limit - MIN((limit - watch.first_descriptors) / 4, DESCRIPTORS_MARGIN);
    return mark > watch.first_descriptors &&
           (fcntl((int)mark, F_GETFD) >= 0 || lowest_free_descriptor() >= mark);
}

/* A thread that has been joined still counts for a moment. */
static bool has_room(int64_t wanted, size_t stack_size, int64_t threads) {
    bool enough = threads_room((size_t)wanted, stack_size) == (size_t)wanted;
    for (int i = 0; i < SETTLE_STEPS && count_threads() > threads; i++) {
        usleep(SETTLE_STEP_US);
    }
    return enough;
}

static bool lacks_threads(bool after_failure) {
    int64_t threads = count_threads();
    if (threads > watch.most_threads) {
        watch.most_threads = threads;
        if (!has_room(MIN(threads - watch.first_threads, THREADS_MARGIN), PROBE_STACK_SIZE,
                      threads)) {
            return true;
        }
    }
    if (!after_failure ||
        (threads == watch.probed_threads && clock_now_us() < watch.probed_us + PROBE_LASTS_US)) {
        return false;
    }
    /* Child processes, and the stacks of threads that were never joined, show only here. */
    bool lacks = !has_room(1, 0, threads);
    watch.probed_threads = threads;
    watch.probed_us = clock_now_us();
    return lacks;
}

bool shortage_check(bool after_failure) {
    pthread_mutex_lock(&watch.lock);
    _Atomic uint32_t *shortage = &watch.flags->shortage;
    if (*shortage == SHORTAGE_NONE && lacks_descriptors()) {
        *shortage = SHORTAGE_OF_DESCRIPTORS;
    } else if (*shortage == SHORTAGE_NONE && lacks_threads(after_failure)) {
        *shortage = SHORTAGE_OF_THREADS;
    }
    pthread_mutex_unlock(&watch.lock);
    return *shortage != SHORTAGE_NONE;
}

void shortage_watch(struct host_flags *flags) {
    pthread_mutex_lock(&watch.lock);
    watch.flags = flags;
    watch.first_descriptors = lowest_free_descriptor();
    watch.first_threads = watch.most_threads = count_threads();
    pthread_mutex_unlock(&watch.lock);
}
