/* One worker's connection to the app, kept open between calls. */
#ifndef WEIR_HTTP_CLIENT_H
#define WEIR_HTTP_CLIENT_H

#include "http/settings.h"

enum {
    REPLY_KEPT_MAX = 512,
    /* A longer body is not worth reading in order to keep the connection. */
    REPLY_READ_MAX = 1024 * 1024,
};

/* How one exchange went. */
struct reply {
    CURLcode result;             /* CURLE_OK also when the body was left at REPLY_READ_MAX */
    char cause[CURL_ERROR_SIZE]; /* otherwise, libcurl's words */
    bool connected;              /* if not, the last try brought the app nothing */
    long status;                 /* 0 if none came */
    int64_t retry_after_s;       /* 0 or less if none came */
    const char *location;        /* of a redirect, made absolute; or NULL */
    char body[REPLY_KEPT_MAX];
    size_t body_size; /* all that was read, of which `body` has the start */
};

struct link {
    CURLM *multi;
    CURL *easy;
    struct reply reply;
};

/* Makes no connection yet. The link must not move. Close it even after a failure. */
bool link_open(struct link *link, const struct settings *settings);
void link_close(struct link *link);

/* Both return as soon as the call is cancelled. */
const struct reply *link_post(struct link *link, weir_call *call, struct curl_slist *headers,
                              weir_bytes body);
/* Connects, with the TLS handshake if there is one, and sends nothing. It uses the link up. */
const struct reply *link_probe(struct link *link, weir_call *call, long timeout_ms);

#endif
