#include "http/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "http/headers.h"

#define HEADER_PREFIX "header."
#define TOKEN_CHARACTERS                                                                           \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

/* weir itself supplies the first four. */
static const char *const known_keys[] = {
    "url",           "url.secret",         "config.folder", "send.once",
    "socket",        "error.body",         "tls.ca",        "tls.cert",
    "tls.key",       "tls.key.password",   "status.ok",     "status.retry",
    "status.reject", "status.unavailable",
};

/* These would break the framing of requests, or the reuse of connections. */
static const char *const reserved_headers[] = {"content-length", "transfer-encoding", "expect",
                                               "upgrade"};

static bool has_prefix(const char *text, const char *prefix) {
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_among(const char *word, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(word, words[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* An empty value is no value, so that an override can switch a setting off. */
static const char *given(weir_call *call, const char *key) {
    const char *value = weir_setting(call, key);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

static bool read_url(struct http_settings *settings, weir_call *call) {
    settings->url = given(call, "url");
    if (settings->url == NULL) {
        weir_error(call,
                   "there is no URL; set [main] handler to the app's http:// or https:// URL");
        return false;
    }
    CURLU *parsed = curl_url();
    CURLUcode code = curl_url_set(parsed, CURLUPART_URL, settings->url, 0);
    curl_url_cleanup(parsed);
    if (code != CURLUE_OK) {
        weir_error(call, "[main] handler is not a URL like http://127.0.0.1:8080/orders: %s",
                   curl_url_strerror(code));
    }
    return code == CURLUE_OK;
}

static char *given_path(weir_call *call, const char *key) {
    const char *value = given(call, key), *folder = given(call, "config.folder");
    if (value == NULL) {
        return NULL;
    }
    return value[0] == '/' || folder == NULL ? xstrdup(value) : xasprintf("%s/%s", folder, value);
}

static bool read_socket(struct http_settings *settings, weir_call *call) {
    const size_t longest = sizeof((struct sockaddr_un){0}.sun_path) - 1;
    settings->socket = given_path(call, "socket");
    if (settings->socket != NULL && strlen(settings->socket) > longest) {
        weir_error(call, "[handler] socket: %s is longer than %zu bytes; choose a shorter path",
                   settings->socket, longest);
        return false;
    }
    return true;
}

static bool read_tls_file(char **path, const char *url, weir_call *call, const char *key) {
    *path = given_path(call, key);
    if (*path == NULL) {
        return true;
    }
    if (!has_prefix(url, "https:")) {
        weir_error(call, "[handler] %s needs TLS; make [main] handler an https:// URL", key);
        return false;
    }
    /* The value is not shown if it is a key that was pasted in place of its path. */
    if (strstr(*path, "-----BEGIN") != NULL) {
        weir_error(call, "[handler] %s holds PEM text; give the path of the file instead", key);
        return false;
    }
    if (access(*path, R_OK) != 0) {
        weir_error(call, "[handler] %s: cannot read %s: %s; name a PEM file", key, *path,
                   strerror(errno));
        return false;
    }
    return true;
}

static bool read_tls(struct http_settings *settings, weir_call *call) {
    settings->tls_key_password = given(call, "tls.key.password");
    if (!read_tls_file(&settings->tls_ca, settings->url, call, "tls.ca") ||
        !read_tls_file(&settings->tls_cert, settings->url, call, "tls.cert") ||
        !read_tls_file(&settings->tls_key, settings->url, call, "tls.key")) {
        return false;
    }
    if (settings->tls_key != NULL && settings->tls_cert == NULL) {
        weir_error(call, "[handler] tls.key needs its certificate; set tls.cert too");
        return false;
    }
    return true;
}

/* `*on` comes with the default. */
static bool read_switch(bool *on, weir_call *call, const char *key) {
    const char *value = given(call, key);
    if (value == NULL) {
        return true;
    }
    *on = strcasecmp(value, "true") == 0;
    if (!*on && strcasecmp(value, "false") != 0) {
        weir_error(call, "[handler] %s: write true or false", key);
        return false;
    }
    return true;
}

static const char *header_problem(const char *name, const char *value) {
    if (name[0] == '\0' || name[strspn(name, TOKEN_CHARACTERS)] != '\0') {
        return "that is not the name of a header; use letters, digits and hyphens";
    }
    if (has_prefix(name, "weir-") || is_among(name, reserved_headers, COUNT_OF(reserved_headers))) {
        return "that header is weir's to set; remove this line";
    }
    if (strlen(value) > HEADER_VALUE_MAX) {
        return "the value is longer than 64KB; is it the right one?";
    }
    if (!is_plain_text(value, strlen(value))) {
        return "the value must be one line of printable ASCII; encode it as the app expects";
    }
    return NULL;
}

static bool read_headers(struct http_settings *settings, weir_call *call) {
    const char *key;
    for (size_t i = 0; (key = weir_setting_name(call, i)) != NULL; i++) {
        if (!has_prefix(key, HEADER_PREFIX)) {
            continue;
        }
        const char *name = key + strlen(HEADER_PREFIX), *value = weir_setting(call, key);
        const char *problem = header_problem(name, value);
        if (problem != NULL) {
            weir_error(call, "[handler] %s: %s", key, problem);
            return false;
        }
        settings->headers = headers_add_static(settings->headers, name, value);
    }
    return true;
}

bool settings_read(struct http_settings *settings, weir_call *call) {
    *settings = (struct http_settings){.error_body = true};
    return read_url(settings, call) && read_socket(settings, call) && read_tls(settings, call) &&
           read_switch(&settings->url_is_secret, call, "url.secret") &&
           read_switch(&settings->error_body, call, "error.body") &&
           read_switch(&settings->send_once, call, "send.once") && read_headers(settings, call) &&
           statuses_read(&settings->statuses, call);
}

void settings_free(struct http_settings *settings) {
    free(settings->socket);
    free(settings->tls_ca);
    free(settings->tls_cert);
    free(settings->tls_key);
    curl_slist_free_all(settings->headers);
}

void settings_warn_of_unknown(weir_call *call) {
    const char *key;
    for (size_t i = 0; (key = weir_setting_name(call, i)) != NULL; i++) {
        if (!has_prefix(key, HEADER_PREFIX) && !is_among(key, known_keys, COUNT_OF(known_keys))) {
            weir_log(call, WEIR_LOG_WARN,
                     "[handler] %s is ignored: the HTTP handler reads socket, header.NAME, "
                     "error.body, tls.{ca,cert,key,key.password} and "
                     "status.{ok,retry,reject,unavailable}",
                     key);
        }
    }
}
