#include "config/redis_endpoint.h"

#include <curl/curl.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/strings.h"
#include "config/units.h"

#define SOCKET_SCHEME "unix://"
#define DEFAULT_PORT "6379"

static int malformed(struct error *error) {
    return error_set(error,
                     "expected redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], the same with "
                     "rediss:// for TLS, or unix:///PATH[?db=DATABASE]; percent-encode a "
                     "password, or give it as [redis] password");
}

static char *copy_or_null(const char *text) {
    return text != NULL && text[0] != '\0' ? xstrdup(text) : NULL;
}

/* Decoded, and NULL if it is missing or empty. */
static char *part_of(CURLU *url, CURLUPart which) {
    char *part = NULL;
    bool is_encoded =
        which == CURLUPART_USER || which == CURLUPART_PASSWORD || which == CURLUPART_PATH;
    curl_url_get(url, which, &part, is_encoded ? CURLU_URLDECODE : 0);
    char *copy = copy_or_null(part);
    curl_free(part);
    return copy;
}

/* libcurl wants a host, which a socket's URL lacks. */
static char *with_host(const char *text, bool is_socket) {
    const char *path = is_socket ? strchr(text + strlen(SOCKET_SCHEME), '/') : NULL;
    if (path == NULL) {
        return xstrdup(text);
    }
    return xasprintf("%.*ssocket%s", (int)(path - text), text, path);
}

struct pieces {
    char *scheme, *host, *port, *path, *query, *fragment;
};

static bool read_database(const char *text, struct endpoint *endpoint) {
    return amount_parse(MEASURE_COUNT, text, &endpoint->database);
}

static bool read_pieces(const struct pieces *url, struct endpoint *endpoint) {
    if (url->scheme == NULL || url->host == NULL || url->path == NULL || url->fragment != NULL) {
        return false;
    }
    if (url->query != NULL &&
        !(starts_with(url->query, "db=") && read_database(url->query + strlen("db="), endpoint))) {
        return false;
    }
    if (endpoint->is_socket) {
        endpoint->address = xstrdup(url->path);
        return strcmp(url->host, "socket") == 0 && url->path[1] != '\0';
    }
    endpoint->address = xasprintf("%s:%s", url->host, url->port ? url->port : DEFAULT_PORT);
    endpoint->uses_tls = strcmp(url->scheme, "rediss") == 0;
    return (endpoint->uses_tls || strcmp(url->scheme, "redis") == 0) &&
           (url->path[1] == '\0' || (url->query == NULL && read_database(url->path + 1, endpoint)));
}

static int read_url(const char *text, struct endpoint *endpoint, struct error *error) {
    endpoint->is_socket = strncasecmp(text, SOCKET_SCHEME, strlen(SOCKET_SCHEME)) == 0;
    char *whole = with_host(text, endpoint->is_socket);
    CURLU *url = curl_url();
    bool is_valid = curl_url_set(url, CURLUPART_URL, whole, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK;
    struct pieces pieces = {
        .scheme = part_of(url, CURLUPART_SCHEME),
        .host = part_of(url, CURLUPART_HOST),
        .port = part_of(url, CURLUPART_PORT),
        .path = part_of(url, CURLUPART_PATH),
        .query = part_of(url, CURLUPART_QUERY),
        .fragment = part_of(url, CURLUPART_FRAGMENT),
    };
    endpoint->user = part_of(url, CURLUPART_USER);
    endpoint->password = part_of(url, CURLUPART_PASSWORD);
    is_valid = is_valid && read_pieces(&pieces, endpoint);

    free(pieces.scheme);
    free(pieces.host);
    free(pieces.port);
    free(pieces.path);
    free(pieces.query);
    free(pieces.fragment);
    curl_url_cleanup(url);
    free(whole);
    return is_valid ? 0 : malformed(error);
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
    if (read_url(config->url, endpoint, error) != 0 ||
        take_setting(&endpoint->user, config->user, "user", error) != 0 ||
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
    endpoint->tls_ca = copy_or_null(config->tls_ca);
    endpoint->tls_cert = copy_or_null(config->tls_cert);
    endpoint->tls_key = copy_or_null(config->tls_key);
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
