/* Not a handler: with LD_PRELOAD, this steps the wall clock by CLOCK_STEP_SECONDS while the file
 * CLOCK_STEP_FLAG exists. The monotonic clock is left alone. So is librdkafka, which hands wall
 * times to the kernel as timeouts, and the kernel's clock has not moved. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static time_t step_for(const void *caller) {
    const char *flag = getenv("CLOCK_STEP_FLAG"), *seconds = getenv("CLOCK_STEP_SECONDS");
    Dl_info object;
    if (flag == NULL || seconds == NULL || access(flag, F_OK) != 0 ||
        dladdr(caller, &object) == 0 || strstr(object.dli_fname, "/librdkafka.") != NULL) {
        return 0;
    }
    return atol(seconds);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
EXPORTED int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) {
        time->tv_sec += step_for(__builtin_return_address(0));
    }
    return result;
}

EXPORTED int gettimeofday(struct timeval *restrict time, void *restrict zone) {
    int result = (int)syscall(SYS_gettimeofday, time, zone);
    time->tv_sec += step_for(__builtin_return_address(0));
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
