#include "admin/client.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "admin/socket.h"
#include "base/alloc.h"

#define TIMEOUT_SECONDS 5

struct exchange {
    int descriptor;
    int failure; /* an errno, or 0 */
};

static void explain(const char *path, int cause, struct error *error) {
    if (cause == ENOENT || cause == ECONNREFUSED) {
        error_set(error,
                  "no instance is listening on %s; start one with `weir run`, or give this command "
                  "the same config file, variables and user as the one that runs",
                  path);
    } else if (cause == EACCES) {
        error_set(error, "%s is not this user's; run this command as the user that runs weir",
                  path);
    } else if (cause == EAGAIN) {
        error_set(error, "the instance on %s did not answer within %d s; is its process stopped?",
                  path, TIMEOUT_SECONDS);
    } else if (cause == 0 || cause == ECONNRESET) {
        error_set(error, "the instance on %s gave no complete answer; it may be exiting", path);
    } else {
        error_set(error, "cannot reach the instance on %s: %s", path, strerror(cause));
    }
}

static size_t receive(void *buffer, size_t size, void *context) {
    struct exchange *exchange = context;
    ssize_t count = TEMP_FAILURE_RETRY(recv(exchange->descriptor, buffer, size, 0));
    exchange->failure = count < 0 ? errno : 0;
    return (size_t)count;
}

static json_t *send_and_receive(struct exchange *exchange, const struct sockaddr_un *address,
                                const json_t *request) {
    const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    int descriptor = exchange->descriptor;
    if (descriptor < 0 ||
        setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0 ||
        setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0 ||
        connect(descriptor, (const struct sockaddr *)address, sizeof *address) != 0) {
        exchange->failure = errno;
        return NULL;
    }
    char *json = json_dumps(request, JSON_COMPACT);
    char *line = xasprintf("%s\n", json);
    /* If this fails the server has hung up, and what it wrote first says why. */
    send(descriptor, line, strlen(line), MSG_NOSIGNAL);
    free(line);
    free(json);
    return json_load_callback(receive, exchange, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL);
}

json_t *admin_request(const struct config *config, json_t *request, struct error *error) {
    struct sockaddr_un address;
    if (socket_address(config, &address, error) != 0) {
        json_decref(request);
        return NULL;
    }
    struct exchange exchange = {.descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    json_t *reply = send_and_receive(&exchange, &address, request);
    json_decref(request);
    if (exchange.descriptor >= 0) {
        close(exchange.descriptor);
    }
    if (reply == NULL) {
        explain(address.sun_path, exchange.failure, error);
        return NULL;
    }
    const char *refusal = json_string_value(json_object_get(reply, "error"));
    if (refusal != NULL) {
        error_set(error, "%s", refusal);
        json_decref(reply);
        return NULL;
    }
    return reply;
}

json_t *admin_ask(const struct config *config, const char *command, struct error *error) {
    return admin_request(config, json_pack("{ss}", "command", command), error);
}
