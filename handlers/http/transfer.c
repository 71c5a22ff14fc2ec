#include <stdatomic.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/curl_trust.h"
#include "base/version.h"
#include "http/internal.h"

/** http: Connections
 *
 * An instance has about one connection for each call. If a kept one closes before any byte of the
 * reply, the request is sent again within the same attempt. weir joins its group only once the app
 * accepts a connection, and sends no request to find that out, so an app that listens before it is
 * ready should answer 503. Proxy variables are ignored. */

#define RESULT_TYPE "application/vnd.weir+json"
/* A body may always take this much, so that large replies hold up no small ones. */
#define SMALL_BODY ((size_t)16 * 1024)
/* libcurl's least. Thousands of requests each have such a buffer. */
#define SMALL_UPLOAD_BUFFER (16L * 1024)
#define LARGE_UPLOAD_BUFFER (64L * 1024)

/* What the bodies of this host hold beyond SMALL_BODY each. */
static _Atomic size_t large_bodies_size;

static size_t large_part(size_t size) {
    return size > SMALL_BODY ? size - SMALL_BODY : 0;
}

static bool is_result_type(const char *type) {
    size_t length = strlen(RESULT_TYPE);
    return type != NULL && strncasecmp(type, RESULT_TYPE, length) == 0 &&
           strchr("; \t", type[length]) != NULL;
}

static bool may_have_results(const struct transfer *transfer) {
    const struct http_settings *settings = transfer->request->settings;
    long status = 0;
    const char *type = NULL;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(transfer->easy, CURLINFO_CONTENT_TYPE, &type);
    return status / 100 == 2 && settings->verdicts[status] == WEIR_OK &&
           (settings->format == FORMAT_JSON || is_result_type(type));
}

static enum body_end keep_results(struct http_reply *reply, const char *data, size_t size) {
    if (reply->body_size > RESULTS_SIZE_MAX) {
        return BODY_TOO_LARGE;
    }
    size_t more = large_part(reply->body_size) - large_part(reply->body.size);
    builder_add(&reply->body, data, size);
    bool fits =
        more == 0 || atomic_fetch_add(&large_bodies_size, more) + more <= ALL_RESULTS_SIZE_MAX;
    return fits ? BODY_WHOLE : BODY_NO_ROOM;
}

static size_t on_body(char *data, size_t size, size_t count, void *context) {
    struct transfer *transfer = context;
    struct http_reply *reply = &transfer->reply;
    size *= count;
    if (reply->body_size == 0) {
        reply->has_results = may_have_results(transfer);
    }
    reply->body_size += size;
    if (reply->has_results) {
        reply->body_end = keep_results(reply, data, size);
    } else {
        builder_add(&reply->body, data, MIN(size, REPLY_QUOTED_MAX - reply->body.size));
        reply->body_end = reply->body_size > REPLY_READ_MAX ? BODY_TOO_LARGE : BODY_WHOLE;
    }
    return reply->body_end == BODY_WHOLE ? size : 0;
}

/* When a kept connection turns out to be closed, libcurl sends the request again on another. */
static int on_new_socket(void *context, curl_socket_t socket, curlsocktype purpose) {
    (void)socket, (void)purpose;
    struct http_reply *reply = context;
    reply->connected = false;
    reply->has_new_socket = true;
    return CURL_SOCKOPT_OK;
}

static int on_connected(void *context, char *remote_ip, char *local_ip, int remote_port,
                        int local_port) {
    (void)remote_ip, (void)local_ip, (void)remote_port, (void)local_port;
    ((struct http_reply *)context)->connected = true;
    return CURL_PREREQFUNC_OK;
}

static int on_probe_progress(void *call, curl_off_t to_receive, curl_off_t received,
                             curl_off_t to_send, curl_off_t sent) {
    (void)to_receive, (void)received, (void)to_send, (void)sent;
    return weir_cancelled(call);
}

/* NOLINTBEGIN(readability-function-size): curl_easy_setopt expands to a page of type checks. */
static void set_tls(CURL *easy, const struct http_settings *settings) {
    curl_trust(easy, settings->tls_ca);
    curl_easy_setopt(easy, CURLOPT_SSLCERT, settings->tls_cert);
    curl_easy_setopt(easy, CURLOPT_SSLKEY, settings->tls_key);
    /* Given none at all, OpenSSL would ask for it on the terminal. */
    const char *password = settings->tls_key_password;
    curl_easy_setopt(easy, CURLOPT_KEYPASSWD, password != NULL ? password : "");
}

struct transfer *transfer_new(const struct http_settings *settings, CURLSH *share) {
    CURL *easy = curl_easy_init();
    if (easy == NULL) {
        return NULL;
    }
    struct transfer *transfer = xmalloc(sizeof *transfer);
    *transfer = (struct transfer){.easy = easy};
    list_init(&transfer->link);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_SHARE, share);
    curl_easy_setopt(easy, CURLOPT_URL, settings->url);
    curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, settings->socket);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_PROXY, ""); /* whatever the environment says */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "weir/" WEIR_RELEASE);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)settings->send_once);
    /* A balancer picks a server for each connection, so only new ones reach a new server. */
    curl_easy_setopt(easy, CURLOPT_MAXLIFETIME_CONN, (long)(settings->lifetime_ms / 1000));
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* a cancelled call waits for no name server */
    set_tls(easy, settings);

    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->reply.cause);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_new_socket);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTDATA, &transfer->reply);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_connected);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, &transfer->reply);
    return transfer;
}

void transfer_prepare(struct transfer *transfer, struct http_request *request) {
    CURL *easy = transfer->easy;
    weir_bytes body = request->settings->format == FORMAT_JSON
                          ? (weir_bytes){request->json.data, request->json.size}
                          : request->records[0]->value;
    transfer->request = request;
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, 0L);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, request->headers);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
    /* Given NULL, libcurl would read the body from standard input. */
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body.data != NULL ? body.data : "");
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE,
                     body.size > SMALL_UPLOAD_BUFFER ? LARGE_UPLOAD_BUFFER : SMALL_UPLOAD_BUFFER);
    /* An app that has not got the request by the deadline is not worth the grace. */
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)MAX(weir_time_left(request->call), 1));
}

/* libcurl gives up after six kept connections that were closed, and an app that restarts leaves
 * many more. Only a new connection can tell whether the app or the record is at fault. */
bool transfer_goes_again(struct transfer *transfer, CURLcode result) {
    if (result != CURLE_SEND_ERROR || transfer->reply.has_new_socket) {
        return false;
    }
    long received = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_HEADER_SIZE, &received);
    if (received > 0) {
        return false;
    }
    transfer_drop_reply(transfer);
    transfer_prepare(transfer, transfer->request);
    curl_easy_setopt(transfer->easy, CURLOPT_FRESH_CONNECT, 1L);
    return true;
}

const struct http_reply *transfer_probe(struct transfer *transfer, weir_call *call,
                                        long timeout_ms) {
    curl_easy_setopt(transfer->easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(transfer->easy, CURLOPT_CONNECTTIMEOUT_MS, timeout_ms);
    curl_easy_setopt(transfer->easy, CURLOPT_XFERINFOFUNCTION, on_probe_progress);
    curl_easy_setopt(transfer->easy, CURLOPT_XFERINFODATA, call);
    curl_easy_setopt(transfer->easy, CURLOPT_NOPROGRESS, 0L);
    return transfer_end(transfer, curl_easy_perform(transfer->easy));
}
/* NOLINTEND(readability-function-size) */

static const char *find_header(CURL *easy, const char *name) {
    struct curl_header *header;
    return curl_easy_header(easy, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                   : NULL;
}

const struct http_reply *transfer_end(struct transfer *transfer, CURLcode result) {
    struct http_reply *reply = &transfer->reply;
    reply->result = reply->body_end == BODY_WHOLE ? result : CURLE_OK;
    if (reply->result == CURLE_COULDNT_RESOLVE_HOST) {
        reply->connected = false;
    }
    if (reply->result != CURLE_OK && reply->cause[0] == '\0') {
        snprintf(reply->cause, sizeof reply->cause, "%s", curl_easy_strerror(reply->result));
    }
    if (reply->connected) {
        curl_off_t retry_after_s = 0;
        curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &reply->status);
        curl_easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &retry_after_s);
        curl_easy_getinfo(transfer->easy, CURLINFO_REDIRECT_URL, &reply->location);
        reply->retry_after_s = retry_after_s;
        reply->version = find_header(transfer->easy, "Weir-Version");
    }
    return reply;
}

void transfer_drop_reply(struct transfer *transfer) {
    if (transfer->reply.body.size > SMALL_BODY) {
        large_bodies_size -= large_part(transfer->reply.body.size);
    }
    free(transfer->reply.body.data);
    transfer->reply = (struct http_reply){0};
}

void transfer_free(struct transfer *transfer) {
    transfer_drop_reply(transfer);
    curl_easy_cleanup(transfer->easy);
    free(transfer);
}
