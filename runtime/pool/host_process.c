/* Poll thread only. No descriptor here is ever waited on, whatever state the host is in. */
#include "pool/host_process.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "pool/limits.h"
#include "pool/spawn.h"

/* A plugin that logs without pause must not keep the loop to itself. */
#define NOTICES_PER_TURN 64
#define NOTICES_AT_DEATH 4096
/* So that an open hook that uses all its time can still say what it was waiting for. */
#define OPEN_MARGIN_MS 200

struct queued_request {
    struct list link;
    enum request_kind kind;
    char *payload;
    size_t payload_size;
};

bool host_has_requests(const struct host_process *host) {
    return !list_is_empty(&host->requests);
}

static struct queued_request *first_request(const struct host_process *host) {
    return CONTAINER_OF(host->requests.next, struct queued_request, link);
}

bool host_runs_hook(const struct host_process *host) {
    return host->opened && host_has_requests(host) && first_request(host)->kind != REQUEST_CLOSE;
}

static void drop_first_request(struct host_process *host) {
    struct queued_request *request = first_request(host);
    list_remove(&request->link);
    free(request->payload);
    free(request);
}

static int64_t hook_due_ms(const struct host_process *host, enum request_kind kind) {
    const struct config *config = host->plan.config;
    int64_t open_ms = config->open_timeout_ms - MIN(config->open_timeout_ms / 10, OPEN_MARGIN_MS);
    int64_t allowed_ms =
        kind == REQUEST_OPEN ? open_ms : config->lanes[host->plan.lane].deadline_ms;
    return kind == REQUEST_CLOSE ? host->hooks_end_ms
                                 : MIN(clock_now_ms() + allowed_ms, host->hooks_end_ms);
}

static int64_t answer_due_ms(const struct host_process *host, enum request_kind kind) {
    const struct config *config = host->plan.config;
    const struct lane_config *lane = &config->lanes[host->plan.lane];
    if (kind == REQUEST_CLOSE) {
        return NEVER; /* whoever asks for it sets the limit */
    }
    return clock_now_ms() +
           (kind == REQUEST_OPEN ? config->open_timeout_ms : lane->deadline_ms + lane->grace_ms);
}

/* A request that cannot be sent goes unanswered, and is dealt with as such. */
static void send_first_request(struct host_process *host) {
    const struct host_plan *plan = &host->plan;
    const struct queued_request *queued = first_request(host);
    struct host_request request = {
        .kind = queued->kind,
        .payload_size = queued->payload_size,
        .hook_due_ms = hook_due_ms(host, queued->kind),
        .setup = {.deadline_ms = plan->config->lanes[plan->lane].deadline_ms,
                  .grace_ms = plan->config->lanes[plan->lane].grace_ms,
                  .dry_run = plan->dry_run,
                  .file_limit = host->slots.shared.file_limit,
                  .workers = plan->workers,
                  .batch = (uint32_t)MAX(plan->config->batch, 1),
                  .store = plan->config->dedup_store,
                  .slot_count = plan->slot_count,
                  .log_level = (int32_t)plan->config->log_level,
                  .parent = getpid()},
    };
    const struct shared *shared = &host->slots.shared;
    if (queued->payload_size <= shared->spill.payload.size &&
        pwrite(shared->fd, queued->payload, queued->payload_size, shared->spill.payload.offset) ==
            (ssize_t)queued->payload_size) {
        send(host->socket.fd, &request, sizeof request, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    host->request_due_ms = answer_due_ms(host, queued->kind);
}

static FILE *begin_request(struct host_process *host, enum request_kind kind) {
    struct queued_request *request = xcalloc(1, sizeof *request);
    request->kind = kind;
    list_append(&host->requests, &request->link);
    FILE *payload = open_memstream(&request->payload, &request->payload_size);
    INVARIANT(payload != NULL);
    return payload;
}

static void end_request(struct host_process *host, FILE *payload) {
    fclose(payload);
    if (host->requests.next == host->requests.previous) {
        send_first_request(host);
    }
}

static void request_open(struct host_process *host) {
    const struct config *config = host->plan.config;
    FILE *payload = begin_request(host, REQUEST_OPEN);
    const char *words[OPEN_FIELD_COUNT] = {
        [OPEN_PLUGIN] = config->plugin,
        [OPEN_GROUP] = config->lanes[LANE_MAIN].group,
        [OPEN_POSTGRES_URL] = config->postgres_url,
    };
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        fprintf(payload, "%s%c", words[i] != NULL ? words[i] : "", '\0');
    }
    for (size_t i = 0; i < config->handler_settings.count; i++) {
        const struct property *setting = &config->handler_settings.items[i];
        fprintf(payload, "%s%c%s%c", setting->name, '\0', setting->value, '\0');
    }
    end_request(host, payload);
}

void host_queue_request(struct host_process *host, enum request_kind kind,
                        const struct topic_partition *partitions, size_t count) {
    FILE *payload = begin_request(host, kind);
    for (size_t i = 0; i < count; i++) {
        fprintf(payload, "%s%c%d%c", partitions[i].topic, '\0', partitions[i].partition, '\0');
    }
    end_request(host, payload);
}

static void take_answer(struct host_process *host) {
    host->opened = true;
    host->request_due_ms = NEVER;
    drop_first_request(host);
    if (host_has_requests(host)) {
        send_first_request(host);
    }
}

static void take_log_line(const struct host_process *host, const struct notice *notice) {
    struct log_about about = {
        .lane = lane_name(host->plan.lane),
        .topic = notice->topic[0] != '\0' ? notice->topic : NULL,
        .partition = (int32_t)notice->partition,
        .offset = notice->offset,
    };
    memcpy(about.trace, notice->trace, sizeof about.trace - 1);
    log_write((enum log_level)notice->level, &about, "handler: %s", notice->text);
}

static bool take_notice(struct host_process *host, struct notice *notice) {
    notice->topic[sizeof notice->topic - 1] = '\0';
    notice->text[sizeof notice->text - 1] = '\0';
    if (notice->kind == NOTICE_DONE && host_has_requests(host)) {
        take_answer(host);
    } else if ((notice->kind == NOTICE_FAILED || notice->kind == NOTICE_UNAVAILABLE) &&
               !host->opened) {
        host->unavailable = notice->kind == NOTICE_UNAVAILABLE;
        error_set(&host->failure, "%s", notice->text);
    } else if (notice->kind == NOTICE_LOG && notice->level >= LOG_LEVEL_DEBUG &&
               notice->level <= LOG_LEVEL_ERROR) {
        take_log_line(host, notice);
    } else {
        return false;
    }
    return true;
}

static void read_notices(struct host_process *host, int limit) {
    for (int i = 0; i < limit; i++) {
        struct notice notice;
        ssize_t size = recv(host->socket.fd, &notice, sizeof notice, MSG_DONTWAIT | MSG_TRUNC);
        if (size < 0 && errno == ECONNRESET) {
            continue; /* it died with a request unread; its own notices are still there */
        }
        if (size < 0) {
            return;
        }
        if (size == 0) {
            ev_io_stop(host->plan.loop, &host->socket);
            return;
        }
        if (size != sizeof notice || !take_notice(host, &notice)) {
            host->slots.corrupt = true;
        }
    }
}

static void on_socket(struct ev_loop *loop, ev_io *watcher, int events) {
    (void)loop, (void)events;
    struct host_process *host = CONTAINER_OF(watcher, struct host_process, socket);
    read_notices(host, NOTICES_PER_TURN);
    host->plan.changed(host);
}

static void on_wakeup(struct ev_loop *loop, ev_io *watcher, int events) {
    (void)loop, (void)events;
    struct host_process *host = CONTAINER_OF(watcher, struct host_process, wakeup);
    eventfd_t count;
    eventfd_read(watcher->fd, &count);
    wake_batch_note_wakeup(&host->wake_batch);
    host->plan.changed(host);
}

static void collect_unannounced(struct wake_batch *wake_batch) {
    struct host_process *host = CONTAINER_OF(wake_batch, struct host_process, wake_batch);
    host->plan.changed(host);
}

bool host_publish(struct host_process *host) {
    if (list_is_empty(&host->slots.taken)) {
        wake_batch_idle(&host->wake_batch);
    }
    if (!slots_have_unpublished(&host->slots)) {
        return false;
    }
    wake_batch_publish(&host->wake_batch);
    slots_publish(&host->slots);
    return true;
}

static void on_exit_reaped(struct ev_loop *loop, ev_child *watcher, int events) {
    (void)events;
    struct host_process *host = CONTAINER_OF(watcher, struct host_process, exit_watcher);
    ev_child_stop(loop, watcher);
    host->reaped = true;
    host->wait_status = watcher->rstatus;
    /* A call has not stopped while a process that it started goes on. */
    kill(-host->pid, SIGKILL);
    read_notices(host, NOTICES_AT_DEATH);
    host->plan.changed(host);
}

static void watch(struct host_process *host, int socket_fd, int wakeup_fd) {
    ev_io_init(&host->socket, on_socket, socket_fd, EV_READ);
    ev_io_init(&host->wakeup, on_wakeup, wakeup_fd, EV_READ);
    ev_child_init(&host->exit_watcher, on_exit_reaped, host->pid, 0);
    wake_batch_init(&host->wake_batch, host->plan.loop, &host->slots.shared, collect_unannounced);
    ev_io_start(host->plan.loop, &host->socket);
    ev_io_start(host->plan.loop, &host->wakeup);
    ev_child_start(host->plan.loop, &host->exit_watcher);
}

static int cannot_start(struct error *error) {
    return error_set(error,
                     "cannot start a host process: %s; check the limits on processes, open files "
                     "and memory",
                     strerror(errno));
}

int host_start(struct host_process *host, const struct host_plan *plan, struct error *error) {
    *host = (struct host_process){.plan = *plan, .hooks_end_ms = NEVER, .killed_us = NEVER};
    list_init(&host->requests);
    if (limits_check_host(plan->config, plan->workers, plan->slot_count, error) != 0) {
        return -1;
    }
    if (*plan->image_fd < 0) {
        *plan->image_fd = memfd_create("weir-plugin", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    }
    if (*plan->image_fd < 0 || slots_init(&host->slots, plan->slot_count) != 0) {
        return cannot_start(error);
    }
    int ends[2] = {-1, -1};
    int wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wakeup_fd >= 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
        host->pid = spawn_host(lane_name(plan->lane), ends[1], host->slots.shared.fd, wakeup_fd,
                               *plan->image_fd);
    }
    if (host->pid <= 0) {
        cannot_start(error);
        close(ends[0]);
        close(ends[1]);
        close(wakeup_fd);
        slots_destroy(&host->slots);
        return -1;
    }
    close(ends[1]);
    watch(host, ends[0], wakeup_fd);
    request_open(host);
    return 0;
}

void host_destroy(struct host_process *host) {
    host_kill(host);
    wake_batch_idle(&host->wake_batch);
    ev_child_stop(host->plan.loop, &host->exit_watcher);
    ev_io_stop(host->plan.loop, &host->wakeup);
    ev_io_stop(host->plan.loop, &host->socket);
    close(host->wakeup.fd);
    close(host->socket.fd);
    while (host_has_requests(host)) {
        drop_first_request(host);
    }
    slots_destroy(&host->slots);
}

void host_kill(struct host_process *host) {
    if (!host->reaped && host->killed_us == NEVER) {
        host->killed_us = clock_now_us();
        kill(host->pid, SIGKILL);
        kill(-host->pid, SIGKILL);
    }
}

bool host_was_killed(const struct host_process *host) {
    return host->killed_us != NEVER && WIFSIGNALED(host->wait_status) &&
           WTERMSIG(host->wait_status) == SIGKILL;
}

char *host_describe_end(const struct host_process *host) {
    if (host->slots.corrupt) {
        return xstrdup("overwrote weir's shared memory");
    }
    if (WIFEXITED(host->wait_status)) {
        return xasprintf("exited with status %d", WEXITSTATUS(host->wait_status));
    }
    int number = WTERMSIG(host->wait_status);
    const char *name = sigabbrev_np(number);
    if (name == NULL) {
        return xasprintf("died of signal %d", number);
    }
    return xasprintf("died of SIG%s (%s)", name, strsignal(number));
}
