/* An HTTP app inside the test's process. It works on bare sockets, so that a test sees the very
 * bytes of each request and can answer with any. A request's body says what to do:
 *     status=N    answer with that status
 *     raw=BYTES   send these bytes; last=BYTES also closes the connection after them
 *     stall=BYTES send these bytes, and then nothing until the client leaves
 *     endless=N   answer with that status, any header lines after it, and a body that never ends
 *     stale       answer 200, and close the connection on its next request without a word
 * Any other body gets 200. */
#ifndef WEIR_TESTS_HTTP_APP_H
#define WEIR_TESTS_HTTP_APP_H

#include <stdbool.h>
#include <stddef.h>

struct app_options {
    const char *socket; /* a path, in place of a loopback port */
    bool tls;           /* with the files of make_certificates */
    bool wants_client_certificate;
    bool for_benchmark; /* keeps no requests */
    int delay_ms;
    int gathers; /* answers nothing until it has this many requests */
};

struct app_request {
    const char *head; /* up to and including the CRLF of the last header */
    const char *body;
    size_t body_size;
    int connection; /* from 1, in the order of acceptance */
};

/* Takes a port, on which connections are refused until app_listen. Returns the URL. */
const char *app_reserve(struct app_options options);
void app_listen(void);
/* Both at once. */
const char *app_start(struct app_options options);
/* Closes every connection and refuses new ones, until app_listen. */
void app_stop(void);
/* Answers every request with this status, whatever its body; 0 ends that. */
void app_force_status(int status);
/* Answers every request with these bytes, which must last, whatever its body; NULL ends that. */
void app_force_reply(const char *reply);

/* Answers every request with what the function returns, which the app frees. It runs on the
 * connection's thread. */
void app_answer_with(char *(*function)(const char *body));
/* A whole reply, for the caller to free. */
char *app_reply(int status, const char *type, const char *body);

int app_connections_accepted(void);
int app_request_count(void);
struct app_request app_request(int index);

#endif
