/* The HTTP handler's part of [handler], read and checked. docs/http.md lists the keys. */
#ifndef WEIR_HTTP_SETTINGS_H
#define WEIR_HTTP_SETTINGS_H

#include <curl/curl.h>
#include <weir.h>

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

#endif
