/* A connection reads one request, writes one reply and closes. Its timer runs throughout, so a
 * client that stalls costs a slot for a few seconds, or until a new client needs it. */
#include "admin/command_socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "admin/socket.h"
#include "base/alloc.h"
#include "base/list.h"
#include "base/text.h"

#define ACCEPT_PAUSE_SECONDS 0.5

struct admin_command {
    const char *name;
    admin_command_fn *run;
    void *context;
};

struct admin {
    struct ev_loop *loop;
    struct listener listener;
    ev_io acceptable;
    ev_timer accept_pause;
    struct admin_command *commands;
    size_t command_count;
    struct list connections;
    size_t connection_count;
};

struct admin_connection {
    struct list link;
    struct admin *admin;
    ev_io ready;
    ev_timer idle;
    char *reply; /* NULL while the request is being read */
    size_t reply_size, sent;
    size_t received;
    char request[ADMIN_MAX_REQUEST];
};

static void connection_close(struct admin_connection *connection) {
    struct admin *admin = connection->admin;
    ev_io_stop(admin->loop, &connection->ready);
    ev_timer_stop(admin->loop, &connection->idle);
    close(connection->ready.fd);
    list_remove(&connection->link);
    admin->connection_count--;
    free(connection->reply);
    free(connection);
}

static json_t *run_command(struct admin *admin, const json_t *request, struct error *error) {
    const char *name = json_string_value(json_object_get(request, "command"));
    if (name == NULL) {
        error_set(error, "the request names no command; send a line like {\"command\":\"status\"}");
        return NULL;
    }
    for (size_t i = 0; i < admin->command_count; i++) {
        const struct admin_command *command = &admin->commands[i];
        if (strcmp(command->name, name) == 0) {
            error_set(error, "%s failed", name);
            return command->run(command->context, request, error);
        }
    }
    error_set(error, "this instance has no command \"%s\"; is it another version of weir?", name);
    return NULL;
}

static json_t *run_request(struct admin *admin, const char *line, size_t size,
                           struct error *error) {
    json_error_t syntax;
    json_t *request = json_loadb(line, size, 0, &syntax);
    if (request == NULL) {
        error_set(error, "the request is not a JSON object on one line: %s", syntax.text);
        return NULL;
    }
    json_t *reply = run_command(admin, request, error);
    json_decref(request);
    return reply;
}

static void send_reply(struct admin_connection *connection) {
    ssize_t count = send(connection->ready.fd, connection->reply + connection->sent,
                         connection->reply_size - connection->sent, MSG_NOSIGNAL);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
        return;
    }
    connection->sent += (size_t)MAX(count, 0);
    if (count < 0 || connection->sent == connection->reply_size) {
        connection_close(connection);
    } else {
        ev_timer_again(connection->admin->loop, &connection->idle);
    }
}

/* Takes the reply, or reports the error if there is none. */
static void start_reply(struct admin_connection *connection, json_t *reply,
                        const struct error *error) {
    struct ev_loop *loop = connection->admin->loop;
    if (reply == NULL) {
        char text[sizeof error->text];
        text_clean(text, sizeof text, error->text);
        reply = json_pack("{ss}", "error", text);
    }
    char *json = json_dumps(reply, JSON_COMPACT);
    connection->reply =
        xasprintf("%s\n", json != NULL ? json : "{\"error\":\"the reply is not JSON\"}");
    connection->reply_size = strlen(connection->reply);
    free(json);
    json_decref(reply);
    ev_io_stop(loop, &connection->ready);
    ev_io_set(&connection->ready, connection->ready.fd, EV_WRITE);
    ev_io_start(loop, &connection->ready);
    send_reply(connection);
}

static void receive_request(struct admin_connection *connection) {
    char *fresh = connection->request + connection->received;
    ssize_t count = recv(connection->ready.fd, fresh, ADMIN_MAX_REQUEST - connection->received, 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
        return;
    }
    if (count < 0 || (count == 0 && connection->received == 0)) {
        connection_close(connection);
        return;
    }
    connection->received += (size_t)count;
    /* The end of input ends a line too. */
    const char *end = count == 0 ? fresh : memchr(fresh, '\n', (size_t)count);
    struct error error;
    if (end != NULL) {
        size_t size = (size_t)(end - connection->request);
        start_reply(connection, run_request(connection->admin, connection->request, size, &error),
                    &error);
    } else if (connection->received == ADMIN_MAX_REQUEST) {
        error_set(&error, "the request is longer than %d bytes", ADMIN_MAX_REQUEST);
        start_reply(connection, NULL, &error);
    }
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events) {
    (void)loop, (void)events;
    struct admin_connection *connection = CONTAINER_OF(watcher, struct admin_connection, ready);
    if (connection->reply == NULL) {
        receive_request(connection);
    } else {
        send_reply(connection);
    }
}

static void on_idle(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)loop, (void)events;
    connection_close(CONTAINER_OF(watcher, struct admin_connection, idle));
}

static void connection_open(struct admin *admin, int descriptor) {
    struct admin_connection *connection = xcalloc(1, sizeof *connection);
    connection->admin = admin;
    list_append(&admin->connections, &connection->link);
    admin->connection_count++;
    ev_io_init(&connection->ready, on_ready, descriptor, EV_READ);
    ev_io_start(admin->loop, &connection->ready);
    ev_timer_init(&connection->idle, on_idle, 0, ADMIN_IDLE_MS / 1000.0);
    ev_timer_again(admin->loop, &connection->idle);
}

static void evict_oldest(struct admin *admin) {
    static const char busy[] = "{\"error\":\"too many admin connections are open; try again\"}\n";
    struct admin_connection *oldest =
        CONTAINER_OF(admin->connections.next, struct admin_connection, link);
    if (oldest->reply == NULL) {
        send(oldest->ready.fd, busy, sizeof busy - 1, MSG_NOSIGNAL);
    }
    connection_close(oldest);
}

static void on_acceptable(struct ev_loop *loop, ev_io *watcher, int events) {
    (void)events;
    struct admin *admin = CONTAINER_OF(watcher, struct admin, acceptable);
    int descriptor = accept4(watcher->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor >= 0) {
        if (admin->connection_count == ADMIN_MAX_CONNECTIONS) {
            evict_oldest(admin);
        }
        connection_open(admin, descriptor);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        /* Out of descriptors, most likely. The client stays queued, and would spin the loop. */
        log_warn(NULL, "cannot accept an admin connection: %s", strerror(errno));
        ev_io_stop(loop, watcher);
        ev_timer_set(&admin->accept_pause, ACCEPT_PAUSE_SECONDS, 0);
        ev_timer_start(loop, &admin->accept_pause);
    }
}

static void on_accept_pause(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)events;
    ev_io_start(loop, &CONTAINER_OF(watcher, struct admin, accept_pause)->acceptable);
}

struct admin *admin_open(struct ev_loop *loop, const struct config *config, struct error *error) {
    struct admin *admin = xcalloc(1, sizeof *admin);
    if (socket_listen(&admin->listener, config, error) != 0) {
        free(admin);
        return NULL;
    }
    admin->loop = loop;
    list_init(&admin->connections);
    ev_init(&admin->accept_pause, on_accept_pause);
    ev_io_init(&admin->acceptable, on_acceptable, admin->listener.descriptor, EV_READ);
    ev_io_start(loop, &admin->acceptable);
    return admin;
}

void admin_register(struct admin *admin, const char *command, admin_command_fn *run,
                    void *context) {
    admin->commands =
        xreallocarray(admin->commands, admin->command_count + 1, sizeof *admin->commands);
    admin->commands[admin->command_count++] = (struct admin_command){command, run, context};
}

void admin_close(struct admin *admin) {
    if (admin == NULL) {
        return;
    }
    LIST_EACH (link, &admin->connections) {
        connection_close(CONTAINER_OF(link, struct admin_connection, link));
    }
    ev_timer_stop(admin->loop, &admin->accept_pause);
    ev_io_stop(admin->loop, &admin->acceptable);
    socket_close(&admin->listener);
    free(admin->commands);
    free(admin);
}
