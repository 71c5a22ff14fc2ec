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
struct http_reply {
    CURLcode result;             /* CURLE_OK also when the body was left at REPLY_READ_MAX */
    char cause[CURL_ERROR_SIZE]; /* otherwise, libcurl's words */
    bool connected;              /* if not, the last try brought the app nothing */
    long status;                 /* 0 if none came */
    int64_t retry_after_s;       /* 0 or less if none came */
    const char *location;        /* of a redirect, made absolute; or NULL */
    char body[REPLY_KEPT_MAX];
    size_t body_size; /* all that was read, of which `body` has the start */
};

struct http_client {
    CURLM *multi;
    CURL *easy;
    struct http_reply reply;
};

/* Makes no connection yet. The client must not move. Close it even after a failure. */
bool http_client_open(struct http_client *client, const struct http_settings *settings);
void http_client_close(struct http_client *client);

/* Both return as soon as the call is cancelled. */
const struct http_reply *http_client_post(struct http_client *client, weir_call *call,
                                          struct curl_slist *headers, weir_bytes body);
/* Connects, with the TLS handshake if there is one, and sends nothing. It uses the client up. */
const struct http_reply *http_client_probe(struct http_client *client, weir_call *call,
                                           long timeout_ms);

#endif
