/* A client of weir's HTTP port, on the loopback address. */
#ifndef WEIR_TESTS_VISITOR_H
#define WEIR_TESTS_VISITOR_H

#include <stdbool.h>

struct visit {
    int status;       /* 0 if there was no answer */
    const char *text; /* headers and body; lasts until the next visit */
    const char *body;
};

struct visit visit(int port, const char *path);

/* The same in steps, for requests that wait, stall or are malformed. */
int visit_connect(int port);
int visit_send(int port, const char *request);
int visit_begin(int port, const char *path);
bool visit_is_answered(int connection);
/* Reads to the end, and closes. */
struct visit visit_end(int connection);

/* The value of the first sample of /metrics that starts with `name` and contains `labels`, or -1.
 */
double scraped(int port, const char *name, const char *labels);

#endif
