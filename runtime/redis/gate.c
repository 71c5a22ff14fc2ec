#include "redis/gate.h"

static struct lease *acquire(struct gate *port, struct task *task, int64_t lease_ms) {
    return redis_claim(CONTAINER_OF(port, struct redis_gate, port)->redis, &task->record.identity,
                       lease_ms, task);
}

static void on_answered(void *lane, void *task, enum outcome answer, const char *problem) {
    lane_on_gate_answer(lane, task, answer, problem);
}

void redis_gate_open(struct redis_gate *gate, struct ev_loop *loop, const struct config *config,
                     struct lane *lane) {
    *gate = (struct redis_gate){{acquire, lease_done, lease_release},
                                redis_open(loop, config, on_answered, lane)};
}
