/* The parts of the HTTP handler, for the files of this folder. */
#ifndef WEIR_HTTP_INTERNAL_H
#define WEIR_HTTP_INTERNAL_H

#include <curl/curl.h>
#include <weir.h>

/* settings.c: the handler's part of [handler], read and checked. docs/http.md lists the keys. */

#define FIRST_STATUS 200 /* lower ones are not final */
#define LAST_STATUS 599

struct http_settings {
    const char *url;    /* may hold a password: keep it out of messages */
    bool url_is_secret; /* any part of it may be one */
    const char *folder; /* of the config file, for relative paths; or NULL */
                        /* Absolute paths, or NULL. */
    char *socket, *tls_ca, *tls_cert, *tls_key;
    const char *tls_key_password;
    bool error_body;
    bool send_once;                    /* no request may be repeated, so no connection is kept */
    struct curl_slist *headers;        /* as libcurl wants them */
    uint8_t verdicts[LAST_STATUS + 1]; /* by status */
};

/* On failure it has called weir_error. Either way, free the settings. */
bool settings_read(struct http_settings *settings, weir_call *call);
void settings_free(struct http_settings *settings);

/* Only a warning, since any WEIR_HANDLER_* variable in the environment becomes a key. */
void settings_warn_of_unknown(weir_call *call);

/* headers.c: the headers of a request. A record's bytes appear in them only percent-encoded, or
 * after they were found to be plain text, so they can neither end a line nor add one. */

enum {
    /* For what comes from one record. libcurl builds no request head above 1 MB. */
    RECORD_HEADERS_MAX = 512 * 1024,
    HEADER_VALUE_MAX = 64 * 1024, /* for a static header */
};

/* Printable ASCII and tabs. */
bool is_plain_text(const void *data, size_t size);

/* Like curl_slist_append. The caller has checked the name and the value. */
struct curl_slist *headers_add_static(struct curl_slist *list, const char *name, const char *value);

/* For curl_slist_free_all, or NULL if the record needs more than RECORD_HEADERS_MAX. */
struct curl_slist *headers_for(const weir_record *record, int64_t time_left_ms,
                               const struct curl_slist *static_headers);

/* client.c: one worker's connection to the app, kept open between calls. */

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

/* location.c: where a redirect points. */

enum {
    LOCATION_SHOWN_MAX = 256,
};

struct location {
    /* Fit for a log. An app may build the URL from the record, so a word that is in the record but
     * not in the handler's URL is a "*". */
    char shown[LOCATION_SHOWN_MAX + 1];
    /* With those words, if there are any and the handler's URL is no secret. Otherwise empty. */
    char quoted[LOCATION_SHOWN_MAX + 1];
};

/* Both forms lack the login, query and fragment. False unless `url` is an absolute URL. */
bool location_read(struct location *location, const char *url, const struct http_settings *settings,
                   const weir_record *record);

#endif
