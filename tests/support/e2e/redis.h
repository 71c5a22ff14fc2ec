/* A redis-server of the test's own, on a Unix socket in its folder. It saves nothing unless told
 * to, and is killed when the test ends. */
#ifndef WEIR_TESTS_E2E_REDIS_H
#define WEIR_TESTS_E2E_REDIS_H

#include <stdint.h>
#include <stdlib.h>

/* Starts it, and configures weir to deduplicate there by `id`. */
void use_redis(const char *id);

/* Only starts it, and returns once it listens. `options` is WORDS("--name", "value"), or NULL. */
void start_redis(const char *const *options);
/* kill -9. start_redis brings it back at the same address. */
void kill_redis(void);
/* SIGSTOP: connections stay open and nothing is answered. */
void freeze_redis(void);
void thaw_redis(void);

const char *redis_socket(void);
const char *redis_url(void);
/* Makes it listen on a free loopback port as well. `setting` is "port" or "tls-port". */
int open_redis_port(const char *setting);

/* REDIS("GET", key) gives the reply as text: an array's items on lines of their own, and "(nil)".
 * An error fails the test. The connection stays logged in when a test sets a password. */
#define REDIS(...) ask_redis((const char *const[]){__VA_ARGS__, NULL})
#define REDIS_NUMBER(...) strtoll(REDIS(__VA_ARGS__), NULL, 10)
const char *ask_redis(const char *const *command);
/* A field of INFO. */
int64_t redis_figure(const char *name);

#endif
