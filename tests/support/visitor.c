#include "tests/support/visitor.h"

#include <arpa/inet.h>
#include <check.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"

int visit_connect(int port) {
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(connect(connection, (struct sockaddr *)&address, sizeof address), 0);
    return connection;
}

int visit_send(int port, const char *request) {
    int connection = visit_connect(port);
    send(connection, request, strlen(request), MSG_NOSIGNAL);
    return connection;
}

int visit_begin(int port, const char *path) {
    char *request = xasprintf("GET %s HTTP/1.1\r\nHost: weir\r\nConnection: close\r\n\r\n", path);
    int connection = visit_send(port, request);
    free(request);
    return connection;
}

bool visit_is_answered(int connection) {
    return poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, 0) == 1;
}

struct visit visit_end(int connection) {
    static char *text;
    static size_t size;
    free(text);
    FILE *out = open_memstream(&text, &size);
    char part[16384];
    for (ssize_t count; (count = read(connection, part, sizeof part)) > 0;) {
        fwrite(part, 1, (size_t)count, out);
    }
    fclose(out);
    close(connection);
    const char *gap = strstr(text, "\r\n\r\n");
    if (gap == NULL) {
        return (struct visit){0, text, ""};
    }
    return (struct visit){(int)strtol(text + strlen("HTTP/1.1 "), NULL, 10), text, gap + 4};
}

struct visit visit(int port, const char *path) {
    return visit_end(visit_begin(port, path));
}

double scraped(int port, const char *name, const char *labels) {
    char *start = xasprintf("\n%s{", name);
    const char *line = visit(port, "/metrics").body;
    double value = -1;
    for (; value < 0 && (line = strstr(line, start)) != NULL; line++) {
        const char *end = strstr(line, "} ");
        if (memmem(line, (size_t)(end - line), labels, strlen(labels)) != NULL) {
            value = strtod(end + 2, NULL);
        }
    }
    free(start);
    return value;
}
