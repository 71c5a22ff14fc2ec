#include "tests/support/e2e/redis.h"

#include <hiredis/hiredis.h>
#include <sys/wait.h>

#include "tests/support/e2e.h"

enum {
    FIRST_PORT = 20000, /* below the ports that the kernel gives to outgoing connections */
    PORT_COUNT = 10000,
};

static struct child server;
static redisContext *client;

const char *redis_socket(void) {
    return in_folder("redis.sock");
}

const char *redis_url(void) {
    return formatted("unix://%s", redis_socket());
}

static void disconnect(void) {
    redisFree(client);
    client = NULL;
}

static bool connects(void) {
    ck_assert_msg(!child_has_ended(&server), "redis-server did not start: see redis.log");
    disconnect();
    client = redisConnectUnix(redis_socket());
    return client->err == 0;
}

void kill_redis(void) {
    disconnect();
    child_kill(&server);
}

void start_redis(const char *const *options) {
    const char *line[48] = {"redis-server", "--port", "0",     "--bind",   "127.0.0.1",
                            "--save",       "",       "--dir", the.folder, "--unixsocket",
                            redis_socket()};
    size_t count = 0;
    while (line[count] != NULL) {
        count++;
    }
    for (; options != NULL && *options != NULL; options++) {
        ck_assert_uint_lt(count, COUNT_OF(line) - 1);
        line[count++] = *options;
    }
    if (server.pid == 0) {
        when_done(kill_redis);
    }
    server =
        child_start((struct child_options){.arguments = line, .output = in_folder("redis.log")});
    WAIT_UNTIL(connects());
}

void use_redis(const char *id) {
    start_redis(NULL);
    configure("dedup", "store = redis");
    configure("dedup", "id = %s", id);
    configure("redis", "url = %s", redis_url());
    configure("redis", "timeout = 30s"); /* so that a loaded machine causes no outage */
}

void freeze_redis(void) {
    siginfo_t stopped;
    child_signal(&server, SIGSTOP);
    ck_assert_int_eq(waitid(P_PID, (id_t)server.pid, &stopped, WSTOPPED), 0);
}

void thaw_redis(void) {
    child_signal(&server, SIGCONT);
}

static redisReply *run(const char *const *command) {
    int count = 0;
    while (command[count] != NULL) {
        count++;
    }
    redisReply *reply = redisCommandArgv(client, count, (const char **)command, NULL);
    ck_assert_msg(reply != NULL, "%s: %s", command[0], client->errstr);
    return reply;
}

/* The server itself tries each port, so nothing can take one in between. */
int open_redis_port(const char *setting) {
    for (int tried = 0; tried < 100; tried++) {
        int port = FIRST_PORT + (server.pid + tried) % PORT_COUNT;
        redisReply *reply = run(WORDS("CONFIG", "SET", setting, formatted("%d", port)));
        bool listens = reply->type != REDIS_REPLY_ERROR;
        freeReplyObject(reply);
        if (listens) {
            return port;
        }
    }
    ck_abort_msg("redis-server cannot open a %s: see redis.log", setting);
    return -1;
}

static const char *text_of(const redisReply *reply) {
    if (reply->type == REDIS_REPLY_INTEGER) {
        return formatted("%lld", reply->integer);
    }
    return formatted("%s", reply->str != NULL ? reply->str : "(nil)");
}

const char *ask_redis(const char *const *command) {
    redisReply *reply = run(command);
    ck_assert_msg(reply->type != REDIS_REPLY_ERROR, "%s: %s", command[0], reply->str);
    const char *text = reply->type == REDIS_REPLY_ARRAY ? "" : text_of(reply);
    for (size_t i = 0; i < reply->elements; i++) {
        text = formatted("%s%s%s", text, i > 0 ? "\n" : "", text_of(reply->element[i]));
    }
    freeReplyObject(reply);
    return text;
}

int64_t redis_figure(const char *name) {
    const char *field = formatted("\n%s:", name);
    const char *found = strstr(REDIS("INFO"), field);
    ck_assert_msg(found != NULL, "INFO has no %s", name);
    return strtoll(found + strlen(field), NULL, 10);
}
