/* A lane's gate port, on Redis. */
#ifndef WEIR_REDIS_GATE_H
#define WEIR_REDIS_GATE_H

#include "lane/ports.h"
#include "redis/redis.h"

struct redis_gate {
    struct gate port;
    struct redis *redis; /* for the owner to close */
};

void redis_gate_open(struct redis_gate *gate, struct ev_loop *loop, const struct config *config,
                     struct lane *lane);

#endif
