#include "lane/context.h"

#include <stdio.h>

#include "core/trace.h"

struct log_about about_task(const struct lane_context *context, const struct task *task) {
    const struct record *record = &task->record;
    struct log_about about = {context->about.lane, record->topic, record->partition, record->offset,
                              ""};
    trace_id_of(record, about.trace);
    return about;
}

struct route_prefix route_prefix(const struct lane_context *context, const struct route *route) {
    struct route_prefix prefix = {""};
    if (context->scheduler.route_count > 1) {
        snprintf(prefix.text, sizeof prefix.text, "route %s: ", route->settings.name);
    }
    return prefix;
}

void withdraw_inquiry(const struct lane_context *context, struct task *task) {
    if (task->state == TASK_INSPECTING) {
        context->ports.inspector->withdraw(task->inquiry);
        task->inquiry = NULL;
        task_await_inspection(task, TASK_UNINSPECTED);
    }
}

void end_lease(const struct lane_context *context, struct task *task, bool done) {
    if (task->lease != NULL) {
        (done ? context->ports.gate->done : context->ports.gate->release)(task->lease);
        task->lease = NULL;
    }
}

void check_move(const struct log_about *about, const struct state_rule *rules, unsigned from,
                unsigned to, const char *reason) {
    bool allowed = (rules[from].next & TO(to)) != 0;
    log_write(allowed ? LOG_LEVEL_DEBUG : LOG_LEVEL_ERROR, about, "%s -> %s: %s", rules[from].name,
              rules[to].name, reason);
    INVARIANT(allowed);
}
