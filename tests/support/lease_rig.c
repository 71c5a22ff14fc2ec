#include "tests/support/lease_rig.h"

#include "base/alloc.h"
#include "redis/commands.h"

static struct redis *clients[8];
static size_t client_count;
static bool loop_is_running;

void turn_loop(void) {
    loop_is_running = true;
    ev_run(EV_DEFAULT, EVRUN_NOWAIT);
    loop_is_running = false;
}

static void on_answer(void *context, void *owner, enum outcome answer, const char *problem) {
    (void)context;
    struct ticket *ticket = owner;
    ck_assert(loop_is_running);
    ck_assert_int_eq(++ticket->answers, 1);
    ck_assert((problem != NULL) == (answer == OUTCOME_OUTAGE));
    ticket->answer = answer;
    ticket->problem = formatted("%s", problem != NULL ? problem : "");
}

const struct config *redis_config(const char *settings) {
    return config_from(formatted("[kafka]\nbootstrap.servers = unused\ngroup.id = shop\n[main]\n"
                                 "topics = orders\nhandler = unused.so\n[redis]\n%s\n",
                                 settings));
}

static void close_clients(void) {
    while (client_count > 0) {
        redis_close(clients[--client_count]);
        clients[client_count] = NULL;
    }
    /* With nothing else left on the loop, this waits for any connection that is being made. */
    ev_run(EV_DEFAULT, 0);
}

struct redis *redis_client_with(const char *settings) {
    ck_assert_uint_lt(client_count, COUNT_OF(clients));
    if (client_count == 0) {
        when_done(close_clients);
    }
    return clients[client_count++] =
               redis_open(EV_DEFAULT, redis_config(settings), on_answer, NULL);
}

struct redis *new_redis_client(void) {
    return redis_client_with(formatted("url = %s\ntimeout = 1m", redis_url()));
}

static struct identity identity_number(int id) {
    struct identity identity = {{0}};
    memcpy(identity.bytes, &id, sizeof id);
    return identity;
}

const char *redis_key_of(int id) {
    struct dedup_key key = dedup_key_new("shop");
    struct identity identity = identity_number(id);
    const char *text = formatted("%s", dedup_key_set(&key, &identity));
    dedup_key_free(&key);
    return text;
}

struct ticket *begin_claim(struct redis *redis, int id, int64_t lease_ms) {
    struct ticket *ticket = keep(xcalloc(1, sizeof *ticket));
    struct identity identity = identity_number(id);
    ticket->lease = redis_claim(redis, &identity, lease_ms, ticket);
    return ticket;
}

struct ticket *claim(struct redis *redis, int id) {
    struct ticket *ticket = begin_claim(redis, id, LONG_LEASE_MS);
    RUN_UNTIL(ticket->answers > 0);
    return ticket;
}

struct ticket *claim_when_back(struct redis *redis, int id) {
    struct ticket *ticket = NULL;
    WAIT_UNTIL((ticket = claim(redis, id))->answer != OUTCOME_OUTAGE);
    return ticket;
}
