/* The functions of weir.h, as the host provides them. */
#include "host/call.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "host/pool.h"
#include "host/shared.h"

_Static_assert(WEIR_TEXT_MAX == RECORD_ERROR_MAX, "a call's error becomes its record's");
_Static_assert((int)CANCEL_DEADLINE == WEIR_CANCEL_DEADLINE &&
                   (int)CANCEL_REVOKED == WEIR_CANCEL_REVOKED &&
                   (int)CANCEL_LOST == WEIR_CANCEL_LOST &&
                   (int)CANCEL_SHUTDOWN == WEIR_CANCEL_SHUTDOWN,
               "plugins read the parent's cancel word");
_Static_assert((int)LOG_LEVEL_DEBUG == WEIR_LOG_DEBUG && (int)LOG_LEVEL_INFO == WEIR_LOG_INFO &&
                   (int)LOG_LEVEL_WARN == WEIR_LOG_WARN && (int)LOG_LEVEL_ERROR == WEIR_LOG_ERROR,
               "plugins name the log's levels");

static _Atomic uint32_t never_cancelled;

static int32_t cancel_reason(weir_call *call) {
    uint32_t reason = *call->cancel;
    if (reason == 0 && shared_now_us() >= call->deadline_us) {
        return WEIR_CANCEL_DEADLINE;
    }
    return (int32_t)reason;
}

static int64_t time_left_ms(weir_call *call) {
    int64_t left_us = call->deadline_us - shared_now_us();
    /* Rounded up, so that a wait of this length ends with the call cancelled. */
    return *call->cancel != 0 || left_us <= 0 ? 0 : howmany(left_us, 1000);
}

static int32_t sleep_ms(weir_call *call, int64_t ms) {
    int64_t now_us = shared_now_us();
    int64_t end_us = ms < (NEVER - now_us) / 1000 ? now_us + MAX(ms, 0) * 1000 : NEVER;
    while (cancel_reason(call) == WEIR_NOT_CANCELLED) {
        if (shared_now_us() >= end_us) {
            return 1;
        }
        futex_wait(call->cancel, 0, MIN(end_us, call->deadline_us));
    }
    return 0;
}

/* The lock is held. Setting a timer also makes it unreadable until it fires. */
static void arm_timer(weir_call *call) {
    int64_t at_us = *call->cancel != 0 ? 1 : call->deadline_us;
    struct itimerspec when = {.it_value = {at_us / 1000000, at_us % 1000000 * 1000}};
    timerfd_settime(call->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static int32_t cancel_fd(weir_call *call) {
    pthread_mutex_lock(&call->lock);
    if (call->timer_fd < 0) {
        call->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
        if (call->services->descriptor_wanted != NULL) {
            call->services->descriptor_wanted();
        }
    }
    int fd = call->timer_fd;
    if (fd >= 0 && !call->timer_armed) {
        call->timer_armed = true;
        arm_timer(call);
    }
    pthread_mutex_unlock(&call->lock);
    return fd;
}

static void copy_text(char out[WEIR_TEXT_MAX + 1], const char *text, size_t size) {
    size = MIN(size, WEIR_TEXT_MAX);
    if (size > 0) {
        memcpy(out, text, size);
    }
    out[size] = '\0';
}

static void set_error(weir_call *call, const char *text, size_t size) {
    copy_text(call->error, text, size);
}

static void write_log(weir_call *call, int32_t level, const char *text, size_t size) {
    char line[WEIR_TEXT_MAX + 1];
    copy_text(line, text, size);
    level = MIN(MAX(level, WEIR_LOG_DEBUG), WEIR_LOG_ERROR);
    call->services->log((enum log_level)level, call->record, line);
}

static const char *find_setting(weir_call *call, const char *name) {
    return properties_find(call->services->settings, name);
}

static const char *setting_name(weir_call *call, size_t index) {
    const struct properties *settings = call->services->settings;
    return index < settings->count ? settings->items[index].name : NULL;
}

static const weir_host host_table = {
    .size = sizeof(weir_host),
    .level = WEIR_LEVEL,
    .cancel_reason = cancel_reason,
    .cancel_fd = cancel_fd,
    .time_left_ms = time_left_ms,
    .sleep = sleep_ms,
    .error = set_error,
    .log = write_log,
    .setting = find_setting,
    .setting_name = setting_name,
};

void call_init(weir_call *call, const struct call_services *services) {
    *call = (weir_call){
        .host = &host_table,
        .services = services,
        .cancel = &never_cancelled,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .timer_fd = -1,
    };
}

void call_destroy(weir_call *call) {
    if (call->timer_fd >= 0) {
        close(call->timer_fd);
    }
}

void call_begin(weir_call *call, const weir_record *record, _Atomic uint32_t *cancel,
                int64_t deadline_us) {
    call->record = record;
    call->cancel = cancel != NULL ? cancel : &never_cancelled;
    call->deadline_us = deadline_us;
    call->error[0] = '\0';
}

void call_end(weir_call *call) {
    call->record = NULL;
    if (call->timer_armed) {
        pthread_mutex_lock(&call->lock);
        call->timer_armed = false;
        timerfd_settime(call->timer_fd, 0, &(struct itimerspec){0}, NULL);
        pthread_mutex_unlock(&call->lock);
    }
}

void call_notice_cancel(weir_call *call) {
    if (call->timer_armed) {
        pthread_mutex_lock(&call->lock);
        if (call->timer_armed && *call->cancel != 0) {
            arm_timer(call);
        }
        pthread_mutex_unlock(&call->lock);
    }
}
