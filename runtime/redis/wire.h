/* One connection to Redis, used by one thread at a time. hiredis reads the replies. libcurl makes
 * the connection, because the usual builds of hiredis have no TLS.
 *
 * After a failure a wire can only be closed. */
#ifndef WEIR_REDIS_WIRE_H
#define WEIR_REDIS_WIRE_H

#include <hiredis/hiredis.h>

#include "config/redis_endpoint.h"

/* A command's words, ending in NULL. */
#define COMMAND(...) ((const char *const[]){__VA_ARGS__, NULL})

struct wire;

/* Blocks: resolves, connects, logs in and selects the database. */
struct wire *wire_open(const struct endpoint *endpoint, struct error *error);
/* Blocks for the next reply, sending what is queued meanwhile. An error reply is a failure too,
 * but leaves the wire usable. The caller frees the reply. */
redisReply *wire_await(struct wire *wire, struct error *error);
/* Queues a command and awaits its reply, which it discards. */
int wire_run(struct wire *wire, const char *const *command, struct error *error);

/* None of the rest blocks. */
void wire_close(struct wire *wire);
int wire_socket(const struct wire *wire);
void wire_queue(struct wire *wire, const char *const *command);
/* Sends as much as the socket takes. */
int wire_flush(struct wire *wire, struct error *error);
bool wire_has_output(const struct wire *wire);
/* `*reply` is NULL once nothing more has arrived. Only then is it safe to wait on the socket. */
int wire_receive(struct wire *wire, redisReply **reply, struct error *error);

#define DECIMAL_SIZE 21
/* Returns the NUL that ends it. With printf, numbers took a fifth of the poll thread's time. */
char *put_decimal(char *out, uint64_t number);

/* An error reply in the operator's terms. Returns -1. */
int wire_explain(const redisReply *reply, struct error *error);

#endif
