/* A thread for each connection. Only the test's own thread may use Check or the harness. */
#include "tests/support/http/app.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/list.h"
#include "tests/support/e2e/scenario.h"

#define LENGTH_HEADER "\r\nContent-Length: "

struct connection {
    struct list link;
    int socket, number;
    SSL *tls;
    bool stale;
    char *input;
    size_t size, capacity;
};

static struct {
    struct app_options options;
    struct sockaddr_storage address;
    socklen_t address_size;
    int listener;
    bool listening;
    pthread_t acceptor;
    SSL_CTX *tls;
    _Atomic int forced_status, accepted, open, request_count;
    const char *_Atomic forced_reply;
    char *(*_Atomic answerer)(const char *body);

    pthread_mutex_t lock; /* for the rest */
    struct list connections;
    struct app_request *requests;
} app = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* One connection. */

static bool receive(struct connection *connection) {
    if (connection->capacity - connection->size < 2) {
        connection->capacity = MAX(4096, 2 * connection->capacity);
        connection->input = xreallocarray(connection->input, connection->capacity, 1);
    }
    char *end = connection->input + connection->size;
    size_t room = connection->capacity - connection->size - 1;
    ssize_t count = connection->tls != NULL ? SSL_read(connection->tls, end, (int)room)
                                            : read(connection->socket, end, room);
    if (count > 0) {
        connection->size += (size_t)count;
        end[count] = '\0';
    }
    return count > 0;
}

static bool send_text(struct connection *connection, const char *text) {
    size_t size = strlen(text);
    return size == 0 || (connection->tls != NULL ? SSL_write(connection->tls, text, (int)size)
                                                 : write(connection->socket, text, size)) > 0;
}

static bool send_status(struct connection *connection, long status, const char *headers) {
    char head[128];
    snprintf(head, sizeof head, "HTTP/1.1 %ld X\r\n%s\r\n", status, headers);
    return send_text(connection, head);
}

static const char *after(const char *body, const char *prefix) {
    return strncmp(body, prefix, strlen(prefix)) == 0 ? body + strlen(prefix) : NULL;
}

/* Returns whether to keep the connection. */
static bool answer(struct connection *connection, const char *body) {
    if (app.answerer != NULL) {
        char *reply = app.answerer(body);
        bool sent = send_text(connection, reply);
        free(reply);
        return sent;
    }
    const char *rest = app.forced_reply;
    if (rest != NULL) {
        return send_text(connection, rest);
    }
    long status = app.forced_status;
    if (status == 0 && (rest = after(body, "status=")) != NULL) {
        status = strtol(rest, NULL, 10);
    }
    if (status != 0) {
        return send_status(connection, status, "Content-Length: 0\r\n");
    }
    if ((rest = after(body, "raw=")) != NULL || (rest = after(body, "stall=")) != NULL) {
        return send_text(connection, rest);
    }
    if ((rest = after(body, "last=")) != NULL) {
        send_text(connection, rest);
        return false;
    }
    if ((rest = after(body, "endless=")) != NULL) {
        char block[8192] = "";
        memset(block, 'x', sizeof block - 1);
        char *headers;
        status = strtol(rest, &headers, 10);
        send_status(connection, status, headers);
        while (send_text(connection, block)) {
        }
        return false;
    }
    connection->stale = strcmp(body, "stale") == 0;
    return send_status(connection, 200, "Content-Length: 0\r\n");
}

static void note_request(const struct connection *connection, size_t head_size) {
    char *copy = memcpy(xmalloc(connection->size + 1), connection->input, connection->size + 1);
    copy[head_size - 2] = '\0';
    pthread_mutex_lock(&app.lock);
    app.requests = xreallocarray(app.requests, (size_t)app.request_count + 1, sizeof *app.requests);
    app.requests[app.request_count] = (struct app_request){
        .head = copy,
        .body = copy + head_size,
        .body_size = connection->size - head_size,
        .connection = connection->number,
    };
    app.request_count++;
    pthread_mutex_unlock(&app.lock);
}

/* No client here sends ahead, so bytes past the stated length show as part of the body. */
static bool serve_request(struct connection *connection) {
    const char *gap = NULL;
    for (connection->size = 0; gap == NULL; gap = strstr(connection->input, "\r\n\r\n")) {
        /* A TLS greeting has a NUL early on, and no end for this loop to find. */
        if (!receive(connection) || connection->input[0] < 'A') {
            return false;
        }
    }
    size_t head_size = (size_t)(gap - connection->input) + 4;
    const char *length = memmem(connection->input, head_size, LENGTH_HEADER, strlen(LENGTH_HEADER));
    size_t body_size = length != NULL ? strtoul(length + strlen(LENGTH_HEADER), NULL, 10) : 0;
    while (connection->size < head_size + body_size) {
        if (!receive(connection)) {
            return false;
        }
    }
    if (!app.options.for_benchmark) {
        note_request(connection, head_size);
    }
    while (app.request_count < app.options.gathers) {
        usleep(1000);
    }
    if (app.options.delay_ms > 0) {
        usleep((useconds_t)app.options.delay_ms * 1000);
    }
    return !connection->stale && answer(connection, connection->input + head_size);
}

/* Closing with input unread would reset the connection, and could lose what was sent last. */
static void close_gently(int socket) {
    char unread[4096];
    shutdown(socket, SHUT_WR);
    while (read(socket, unread, sizeof unread) > 0) {
    }
}

static void *serve_connection(void *argument) {
    struct connection *connection = argument;
    if (app.tls != NULL) {
        connection->tls = SSL_new(app.tls);
        SSL_set_fd(connection->tls, connection->socket);
    }
    if (app.tls == NULL || SSL_accept(connection->tls) == 1) {
        while (serve_request(connection)) {
        }
    }
    close_gently(connection->socket);
    pthread_mutex_lock(&app.lock);
    list_remove(&connection->link);
    pthread_mutex_unlock(&app.lock);
    SSL_free(connection->tls);
    OPENSSL_thread_stop();
    close(connection->socket);
    free(connection->input);
    free(connection);
    app.open--;
    return NULL;
}

/* The listener. */

static void *accept_connections(void *unused) {
    (void)unused;
    for (int socket; (socket = accept4(app.listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        struct connection *connection = xcalloc(1, sizeof *connection);
        connection->socket = socket;
        app.open++;
        connection->number = ++app.accepted;
        pthread_mutex_lock(&app.lock);
        list_append(&app.connections, &connection->link);
        pthread_mutex_unlock(&app.lock);
        pthread_t thread;
        if (pthread_create(&thread, NULL, serve_connection, connection) != 0) {
            abort();
        }
        pthread_detach(thread);
    }
    return NULL;
}

static void prepare_tls(void) {
    app.tls = SSL_CTX_new(TLS_server_method());
    ck_assert(SSL_CTX_use_certificate_chain_file(app.tls, in_folder("server.crt")) == 1);
    ck_assert(SSL_CTX_use_PrivateKey_file(app.tls, in_folder("server.key"), SSL_FILETYPE_PEM) == 1);
    if (app.options.wants_client_certificate) {
        ck_assert(SSL_CTX_load_verify_file(app.tls, in_folder("ca.crt")) == 1);
        SSL_CTX_set_verify(app.tls, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
        SSL_CTX_set_session_id_context(app.tls, (const unsigned char *)"app", 3);
    }
}

static int bound_socket(void) {
    int bound = socket(app.address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(bound, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int));
    ck_assert_int_eq(bind(bound, (struct sockaddr *)&app.address, app.address_size), 0);
    return bound;
}

static void end_app(void) {
    app_stop();
    for (int i = 0; i < app.request_count; i++) {
        free((char *)app.requests[i].head);
    }
    free(app.requests);
    SSL_CTX_free(app.tls);
}

const char *app_reserve(struct app_options options) {
    app.options = options;
    list_init(&app.connections);
    signal(SIGPIPE, SIG_IGN);
    when_done(end_app);
    if (options.tls) {
        prepare_tls();
    }
    const char *scheme = options.tls ? "https" : "http";
    if (options.socket != NULL) {
        struct sockaddr_un *address = (struct sockaddr_un *)&app.address;
        address->sun_family = AF_UNIX;
        snprintf(address->sun_path, sizeof address->sun_path, "%s", options.socket);
        app.address_size = sizeof *address;
        return formatted("%s://localhost/orders", scheme);
    }
    struct sockaddr_in *address = (struct sockaddr_in *)&app.address;
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    app.address_size = sizeof *address;
    /* This socket never listens. It keeps the port from others for as long as the test runs. */
    ck_assert_int_eq(getsockname(bound_socket(), (struct sockaddr *)address, &app.address_size), 0);
    return formatted("%s://127.0.0.1:%d/orders", scheme, ntohs(address->sin_port));
}

void app_listen(void) {
    app.listener = bound_socket();
    ck_assert_int_eq(listen(app.listener, SOMAXCONN), 0);
    ck_assert_int_eq(pthread_create(&app.acceptor, NULL, accept_connections, NULL), 0);
    app.listening = true;
}

const char *app_start(struct app_options options) {
    const char *url = app_reserve(options);
    app_listen();
    return url;
}

void app_stop(void) {
    if (!app.listening) {
        return;
    }
    app.listening = false;
    shutdown(app.listener, SHUT_RDWR);
    pthread_join(app.acceptor, NULL);
    close(app.listener);
    if (app.options.socket != NULL) {
        unlink(app.options.socket);
    }
    pthread_mutex_lock(&app.lock);
    LIST_EACH (link, &app.connections) {
        shutdown(CONTAINER_OF(link, struct connection, link)->socket, SHUT_RDWR);
    }
    pthread_mutex_unlock(&app.lock);
    while (app.open > 0) {
        usleep(1000);
    }
}

/* What the test sees. */

void app_force_status(int status) {
    app.forced_status = status;
}

void app_force_reply(const char *reply) {
    app.forced_reply = reply;
}

void app_answer_with(char *(*function)(const char *body)) {
    app.answerer = function;
}

char *app_reply(int status, const char *type, const char *body) {
    return xasprintf("HTTP/1.1 %d X\r\nContent-Type: %s\r\nContent-Length: %zu\r\n\r\n%s", status,
                     type, strlen(body), body);
}

int app_connections_accepted(void) {
    return app.accepted;
}

int app_request_count(void) {
    return app.request_count;
}

struct app_request app_request(int index) {
    ck_assert_int_lt(index, app.request_count);
    pthread_mutex_lock(&app.lock);
    struct app_request request = app.requests[index];
    pthread_mutex_unlock(&app.lock);
    return request;
}
