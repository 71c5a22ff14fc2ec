/* The parts of the HTTP handler, for the files of this folder, in the order that a call meets them.
 */
#ifndef WEIR_HTTP_INTERNAL_H
#define WEIR_HTTP_INTERNAL_H

#include <curl/curl.h>
#include <weir.h>

#include "base/builder.h"
#include "base/error.h"
#include "base/list.h"
#include "base/raw_json.h"

/* settings.c: the handler's part of [handler], read and checked. */

#define FIRST_STATUS 200 /* lower ones are not final */
#define LAST_STATUS 599

enum http_format {
    FORMAT_RAW,
    FORMAT_JSON,
    FORMAT_CLOUDEVENTS,
};

struct http_settings {
    const char *url;    /* may hold a password: keep it out of messages */
    bool url_is_secret; /* any part of it may be one */
    const char *folder; /* of the config file, for relative paths; or NULL */
    const char *group;
    const char *route;     /* NULL for the default */
    const char *inherited; /* the keys that the route has from elsewhere, each between line feeds */
    bool is_shared;        /* a plugin reads [handler] too */
    enum http_format format;
    int64_t batch_bytes;
    const char *id_header; /* or NULL */
    /* Absolute paths, or NULL. */
    char *socket, *tls_ca, *tls_cert, *tls_key;
    const char *tls_key_password;
    bool error_body;
    bool send_once;                    /* no request may be repeated, so no connection is kept */
    int64_t lifetime_ms;               /* of a connection */
    struct curl_slist *headers;        /* as libcurl wants them */
    uint8_t verdicts[LAST_STATUS + 1]; /* by status */
};

/* On failure it has called weir_error. Either way, free the settings. */
bool settings_read(struct http_settings *settings, weir_call *call);
void settings_free(struct http_settings *settings);

/* Where the config has that key, or should get it: "[handler] KEY" or "[route.NAME] handler.KEY".
 * The key "url" stands for `handler` itself. */
struct error settings_place(const struct http_settings *settings, const char *key);

/* Only a warning, since any WEIR_HANDLER_* variable in the environment becomes a key. */
void settings_warn_of_unknown(const struct http_settings *settings, weir_call *call);

/* What a call posts. One thread has it at a time. */
struct http_request {
    struct list link;
    const struct http_settings *settings;
    weir_call *call;
    const weir_record *const *records;
    size_t count;
    struct curl_slist *headers;
    struct builder json; /* the body, if that is not the record's value */
};

/* json_body.c: the body of `format = json`. */

/* Whether the bytes are a well-formed JSON object or array in UTF-8, perhaps after a byte-order
 * mark. */
bool is_json_document(weir_bytes bytes, struct raw_json *json);
weir_bytes without_byte_order_mark(weir_bytes bytes);

/* Lowers the request's count to the records that fit in `batch.bytes`, of which there is always
 * one. */
void json_body_write(struct http_request *request);

/* headers.c: the headers of a request. A record's bytes appear in them only percent-encoded, or
 * after they were found to be plain text, so they can neither end a line nor add one. */

enum {
    RECORD_HEADERS_MAX = 512 * 1024, /* for one copy of what comes from a record */
    HEADER_VALUE_MAX = 64 * 1024,    /* for a static header */
};

/* Printable ASCII and tabs. */
bool is_plain_text(const void *data, size_t size);

/* Like curl_slist_append. The caller has checked the name and the value. */
struct curl_slist *headers_add_static(struct curl_slist *list, const char *name, const char *value);

/* For curl_slist_free_all, or NULL if the record's key and headers are too large. */
struct curl_slist *headers_for(const struct http_request *request);

/* loops.c: the threads that run the transfers. */

struct loops;

/* NULL if a thread or a descriptor is lacking. */
struct loops *loops_start(const struct http_settings *settings);
/* No request may be left. */
void loops_stop(struct loops *all);
/* Any thread. Posts the request, and then calls request_finish on another thread, also if the call
 * is cancelled. */
void loops_submit(struct loops *all, struct http_request *request);

/* transfer.c: one exchange with the app after another, in libcurl's terms. */

enum {
    REPLY_QUOTED_MAX = 512,
    /* A longer body is not worth reading in order to keep the connection. */
    REPLY_READ_MAX = 1024 * 1024,
    /* For a body that may hold results, and for all such bodies of a host together. */
    RESULTS_SIZE_MAX = 32 * 1024 * 1024,
    ALL_RESULTS_SIZE_MAX = 128 * 1024 * 1024,
};

enum body_end {
    BODY_WHOLE, /* as far as it came */
    BODY_TOO_LARGE,
    BODY_NO_ROOM, /* the other replies have taken it */
};

/* How one exchange went. */
struct http_reply {
    CURLcode result;             /* CURLE_OK also when weir stopped reading the body */
    char cause[CURL_ERROR_SIZE]; /* otherwise, libcurl's words */
    bool connected;              /* if not, the last try brought the app nothing */
    bool has_new_socket;         /* if not, every try was on a kept connection */
    long status;                 /* 0 if none came */
    int64_t retry_after_s;       /* 0 or less if none came */
    const char *location;        /* of a redirect, made absolute; or NULL */
    const char *version;         /* its Weir-Version header, or NULL */
    bool has_results;            /* its status and type say so; otherwise only the start is kept */
    struct builder body;
    size_t body_size; /* all that was read */
    enum body_end body_end;
};

struct transfer {
    struct list link;
    CURL *easy;
    struct http_request *request;
    struct http_reply reply;
};

/* Makes no connection yet. `share` may be NULL. NULL if libcurl cannot start. */
struct transfer *transfer_new(const struct http_settings *settings, CURLSH *share);
void transfer_free(struct transfer *transfer);

/* Afterwards, run the easy handle, and give transfer_end its result. */
void transfer_prepare(struct transfer *transfer, struct http_request *request);
/* Whether it must be run once more first, which this prepares. */
bool transfer_goes_again(struct transfer *transfer, CURLcode result);
const struct http_reply *transfer_end(struct transfer *transfer, CURLcode result);
void transfer_drop_reply(struct transfer *transfer);

/* Connects, with the TLS handshake if there is one, and sends nothing. It waits for that, or for
 * the call's cancellation, and uses the transfer up. */
const struct http_reply *transfer_probe(struct transfer *transfer, weir_call *call,
                                        long timeout_ms);

/* verdict.c: what a reply means. */

/* Frees the request, and completes its call. With no reply, libcurl could not start. */
void request_finish(struct http_request *request, const struct http_reply *reply);
void request_free(struct http_request *request);

/* The verdict of `open`. With no reply, libcurl could not start. */
weir_verdict judge_probe(weir_call *call, const struct http_settings *settings,
                         const struct http_reply *reply);

/* results.c: the results that a reply lists. */

/* Gives the records their verdicts, errors and emits. After a failure none has a verdict, and the
 * error quotes nothing of the body. */
int results_apply(const struct http_request *request, weir_bytes body, struct error *error);

/* location.c: where a redirect points. */

enum {
    LOCATION_SHOWN_MAX = 256,
};

struct location {
    /* Fit for a log. An app may build the URL from the record, so a word that is in a record but
     * not in the handler's URL is a "*". */
    char shown[LOCATION_SHOWN_MAX + 1];
    /* With those words, if there are any and the handler's URL is no secret. Otherwise empty. */
    char quoted[LOCATION_SHOWN_MAX + 1];
};

/* Both forms lack the login, query and fragment. False unless `url` is an absolute URL. */
bool location_read(struct location *location, const char *url, const struct http_request *request);

#endif
