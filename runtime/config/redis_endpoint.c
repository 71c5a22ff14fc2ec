#include "config/redis_endpoint.h"

#include <curl/curl.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/strings.h"
#include "config/units.h"

#define SOCKET_SCHEME "unix://"
#define DEFAULT_PORT "6379"

/* Decoded, and NULL if it is missing or empty. */
static char *part_of(CURLU *url, CURLUPart which) {
    char *part = NULL;
    bool is_encoded =
        which == CURLUPART_USER || which == CURLUPART_PASSWORD || which == CURLUPART_PATH;
    curl_url_get(url, which, &part, is_encoded ? CURLU_URLDECODE : 0);
    char *copy = part != NULL && part[0] != '\0' ? xstrdup(part) : NULL;
    curl_free(part);
    return copy;
}

/* `parts` is indexed by CURLUPart. */
static bool read_parts(char *const *parts, struct endpoint *endpoint) {
    const char *scheme = parts[CURLUPART_SCHEME];
    const char *host = parts[CURLUPART_HOST];
    const char *path = parts[CURLUPART_PATH];
    const char *query = parts[CURLUPART_QUERY];
    if (scheme == NULL || host == NULL || path == NULL || parts[CURLUPART_FRAGMENT] != NULL) {
        return false;
    }
    if (query != NULL &&
        !(starts_with(query, "db=") &&
          amount_parse(MEASURE_COUNT, query + strlen("db="), &endpoint->database))) {
        return false;
    }
    endpoint->user = xstrdup_or_null(parts[CURLUPART_USER]);
    endpoint->password = xstrdup_or_null(parts[CURLUPART_PASSWORD]);
    if (endpoint->is_socket) {
        endpoint->address = xstrdup(path);
        return strcmp(host, "socket") == 0 && path[1] != '\0';
    }
    const char *port = parts[CURLUPART_PORT];
    endpoint->address = xasprintf("%s:%s", host, port != NULL ? port : DEFAULT_PORT);
    endpoint->uses_tls = strcmp(scheme, "rediss") == 0;
    return (endpoint->uses_tls || strcmp(scheme, "redis") == 0) &&
           (path[1] == '\0' ||
            (query == NULL && amount_parse(MEASURE_COUNT, path + 1, &endpoint->database)));
}

static bool read_url(const char *text, struct endpoint *endpoint) {
    endpoint->is_socket = strncasecmp(text, SOCKET_SCHEME, strlen(SOCKET_SCHEME)) == 0;
    /* libcurl wants a host, which a socket's URL lacks. */
    const char *path = endpoint->is_socket ? strchr(text + strlen(SOCKET_SCHEME), '/') : NULL;
    char *whole =
        path != NULL ? xasprintf("%.*ssocket%s", (int)(path - text), text, path) : xstrdup(text);
    CURLU *url = curl_url();
    bool is_valid = curl_url_set(url, CURLUPART_URL, whole, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK;
    char *parts[CURLUPART_FRAGMENT + 1] = {0};
    for (CURLUPart which = CURLUPART_SCHEME; which < COUNT_OF(parts); which++) {
        parts[which] = part_of(url, which);
    }
    is_valid = is_valid && read_parts(parts, endpoint);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        free(parts[i]);
    }
    curl_url_cleanup(url);
    free(whole);
    return is_valid;
}

static int take_setting(char **field, const char *setting, const char *key, struct error *error) {
    if (setting == NULL) {
        return 0;
    }
    if (*field != NULL) {
        return error_set(error, "[redis] %s is set as well as the URL's; remove one", key);
    }
    *field = xstrdup(setting);
    return 0;
}

static int read_config(const struct redis_config *config, struct endpoint *endpoint,
                       struct error *error) {
    if (!read_url(config->url, endpoint)) {
        return error_set(error,
                         "expected redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], the same with "
                         "rediss:// for TLS, or unix:///PATH[?db=DATABASE]; percent-encode a "
                         "password, or give it as [redis] password");
    }
    if (take_setting(&endpoint->user, config->user, "user", error) != 0 ||
        take_setting(&endpoint->password, config->password, "password", error) != 0) {
        return -1;
    }
    if (endpoint->user != NULL && endpoint->password == NULL) {
        return error_set(error, "a user needs a password; write USER:PASSWORD@, or :PASSWORD@ for "
                                "the default user, or set [redis] password");
    }
    if (!endpoint->uses_tls && (config->tls_ca || config->tls_cert || config->tls_key)) {
        return error_set(error, "[redis] tls.* is set, but this would not be encrypted; start the "
                                "URL with rediss://");
    }
    if (config->tls_key != NULL && config->tls_cert == NULL) {
        return error_set(error, "[redis] tls.key needs its certificate; set tls.cert");
    }
    endpoint->tls_ca = xstrdup_or_null(config->tls_ca);
    endpoint->tls_cert = xstrdup_or_null(config->tls_cert);
    endpoint->tls_key = xstrdup_or_null(config->tls_key);
    endpoint->timeout_ms = config->timeout_ms;
    return 0;
}

struct endpoint *endpoint_new(const struct redis_config *config, struct error *error) {
    struct endpoint *endpoint = xcalloc(1, sizeof *endpoint);
    if (read_config(config, endpoint, error) != 0) {
        endpoint_free(endpoint);
        return NULL;
    }
    return endpoint;
}

void endpoint_free(struct endpoint *endpoint) {
    if (endpoint == NULL) {
        return;
    }
    free(endpoint->address);
    free(endpoint->user);
    free(endpoint->password);
    free(endpoint->tls_ca);
    free(endpoint->tls_cert);
    free(endpoint->tls_key);
    free(endpoint);
}
