#include "tests/support/bench/timed_app.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <ev.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/list.h"
#include "tests/support/bench/meter.h"
#include "tests/support/e2e/scenario.h"

#define LENGTH_HEADER "\r\nContent-Length:"
#define VALUE_START "{\"id\":"
#define REPLY "HTTP/1.1 204 No Content\r\n\r\n"
#define SPARE_FILES 200

struct connection {
    struct list link;
    ev_io readable;
    ev_timer call;
    char *input;
    size_t size, capacity;
};

static struct timed_app {
    struct timed_app_options options;
    struct ev_loop *loop;
    pthread_t thread;
    ev_io listener;
    ev_async stop;
    struct list connections;

    double *free_at_s; /* by worker; they take turns */
    int64_t requests;
    int open;
    double first_request_s;
    bool *has_arrived;
    double *arrived_s;
    struct timed_app_report report;
} app;

/* A batch has the idempotency key under the same name, but as a string. */
static void count_records(const char *body, double now_s) {
    while ((body = strstr(body, VALUE_START)) != NULL) {
        body += strlen(VALUE_START);
        int64_t id = isdigit((unsigned char)*body) ? strtoll(body, NULL, 10) : INT64_MAX;
        if (id < app.options.records) {
            app.report.arrivals++;
            if (!app.has_arrived[id]) {
                app.has_arrived[id] = true;
                app.arrived_s[app.report.distinct++] = now_s;
            }
        }
    }
}

static void reply(struct connection *connection) {
    send(connection->readable.fd, REPLY, strlen(REPLY), MSG_NOSIGNAL);
    app.open--;
    app.report.last_reply_s = seconds_now();
}

static void on_call_over(struct ev_loop *loop, ev_timer *call, int events) {
    (void)loop, (void)events;
    reply(CONTAINER_OF(call, struct connection, call));
}

static void begin_call(struct connection *connection, double now_s) {
    if (app.requests == 0) {
        app.first_request_s = now_s;
    }
    if (++app.open > app.report.most_open && ++app.report.most_open == app.options.crowd) {
        app.report.crowded_after_s = now_s - app.first_request_s;
    }
    double ends_at_s = now_s + app.options.call_ms / 1e3;
    if (app.options.workers > 0) {
        double *free_at_s = &app.free_at_s[app.requests % app.options.workers];
        ends_at_s = *free_at_s = MAX(now_s, *free_at_s) + app.options.call_ms / 1e3;
    }
    app.requests++;
    if (app.options.call_ms == 0) {
        reply(connection);
        return;
    }
    ev_now_update(app.loop);
    ev_timer_init(&connection->call, on_call_over, ends_at_s - now_s, 0);
    ev_timer_start(app.loop, &connection->call);
}

/* A request whose client has left still takes its turn at a worker, as in most servers. */
static void hang_up(struct connection *connection) {
    app.open -= ev_is_active(&connection->call);
    ev_timer_stop(app.loop, &connection->call);
    ev_io_stop(app.loop, &connection->readable);
    close(connection->readable.fd);
    list_remove(&connection->link);
    free(connection->input);
    free(connection);
}

/* No client here sends a request before it has the reply to the last. */
static void on_readable(struct ev_loop *loop, ev_io *readable, int events) {
    (void)loop, (void)events;
    struct connection *connection = CONTAINER_OF(readable, struct connection, readable);
    if (connection->capacity - connection->size < 2) {
        connection->capacity = MAX(1024, 2 * connection->capacity);
        connection->input = xreallocarray(connection->input, connection->capacity, 1);
    }
    char *input = connection->input;
    ssize_t count =
        read(readable->fd, input + connection->size, connection->capacity - connection->size - 1);
    if (count <= 0) {
        hang_up(connection);
        return;
    }
    connection->size += (size_t)count;
    input[connection->size] = '\0';
    const char *gap = strstr(input, "\r\n\r\n");
    const char *length = gap != NULL ? strcasestr(input, LENGTH_HEADER) : NULL;
    if (length != NULL && connection->size - (size_t)(gap + 4 - input) >=
                              strtoul(length + strlen(LENGTH_HEADER), NULL, 10)) {
        double now_s = seconds_now();
        connection->size = 0;
        count_records(gap, now_s);
        begin_call(connection, now_s);
    }
}

static void on_connections(struct ev_loop *loop, ev_io *listener, int events) {
    (void)events;
    for (int socket; (socket = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        struct connection *connection = xcalloc(1, sizeof *connection);
        list_append(&app.connections, &connection->link);
        ev_io_init(&connection->readable, on_readable, socket, EV_READ);
        ev_io_start(loop, &connection->readable);
    }
}

static void on_stop(struct ev_loop *loop, ev_async *stop, int events) {
    (void)stop, (void)events;
    ev_break(loop, EVBREAK_ALL);
}

static void *serve(void *unused) {
    ev_run(app.loop, 0);
    return unused;
}

static void allow_files(rlim_t count) {
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = MAX(limit.rlim_cur, count);
    ck_assert_msg(setrlimit(RLIMIT_NOFILE, &limit) == 0, "raise `ulimit -Hn` to %d", (int)count);
}

const char *timed_app_start(struct timed_app_options options) {
    allow_files(MAX(1024, (rlim_t)options.crowd * 5 / 4) + SPARE_FILES);
    app = (struct timed_app){
        .options = options,
        .loop = ev_loop_new(EVBACKEND_EPOLL),
        .free_at_s = keep(xcalloc((size_t)options.workers + 1, sizeof(double))),
        .has_arrived = keep(xcalloc((size_t)options.records + 1, sizeof(bool))),
        .arrived_s = keep(xcalloc((size_t)options.records + 1, sizeof(double))),
        .report.crowded_after_s = INFINITY,
    };
    list_init(&app.connections);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, size), 0);
    ck_assert_int_eq(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    ck_assert_int_eq(listen(listener, UINT16_MAX), 0);
    ev_io_init(&app.listener, on_connections, listener, EV_READ);
    ev_io_start(app.loop, &app.listener);
    ev_async_init(&app.stop, on_stop);
    ev_async_start(app.loop, &app.stop);
    ck_assert_int_eq(pthread_create(&app.thread, NULL, serve, NULL), 0);
    return formatted("http://127.0.0.1:%d/orders", ntohs(address.sin_port));
}

struct timed_app_report timed_app_stop(void) {
    ev_async_send(app.loop, &app.stop);
    pthread_join(app.thread, NULL);
    LIST_EACH (link, &app.connections) {
        hang_up(CONTAINER_OF(link, struct connection, link));
    }
    close(app.listener.fd);
    ev_loop_destroy(app.loop);
    app.report.arrived_s = app.arrived_s;
    return app.report;
}
