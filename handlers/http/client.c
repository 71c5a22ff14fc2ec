/* libcurl's multi interface runs the one transfer, because only it can wait for the call's cancel
 * descriptor too. */
#include "base/util.h"
#include "base/version.h"
#include "http/internal.h"

/* How late a cancellation is seen in a process that has no descriptor to spare for it. */
#define POLL_WITHOUT_DESCRIPTOR_MS 20
#define POLL_MS 1000

static size_t on_body(char *data, size_t size, size_t count, void *context) {
    struct http_reply *reply = context;
    size *= count;
    if (reply->body_size < sizeof reply->body) {
        memcpy(reply->body + reply->body_size, data,
               MIN(size, sizeof reply->body - reply->body_size));
    }
    reply->body_size += size;
    return reply->body_size <= REPLY_READ_MAX ? size : 0;
}

/* When a kept connection turns out to be closed, libcurl sends the request again on a new one. */
static int on_new_socket(void *context, curl_socket_t socket, curlsocktype purpose) {
    (void)socket, (void)purpose;
    ((struct http_reply *)context)->connected = false;
    return CURL_SOCKOPT_OK;
}

static int on_connected(void *context, char *remote_ip, char *local_ip, int remote_port,
                        int local_port) {
    (void)remote_ip, (void)local_ip, (void)remote_port, (void)local_port;
    ((struct http_reply *)context)->connected = true;
    return CURL_PREREQFUNC_OK;
}

/* NOLINTBEGIN(readability-function-size): curl_easy_setopt expands to a page of type checks. */
static void set_tls(CURL *easy, const struct http_settings *settings) {
    if (settings->tls_ca != NULL) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, settings->tls_ca);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    curl_easy_setopt(easy, CURLOPT_SSLCERT, settings->tls_cert);
    curl_easy_setopt(easy, CURLOPT_SSLKEY, settings->tls_key);
    /* Given none at all, OpenSSL would ask for it on the terminal. */
    const char *password = settings->tls_key_password;
    curl_easy_setopt(easy, CURLOPT_KEYPASSWD, password != NULL ? password : "");
}

bool http_client_open(struct http_client *client, const struct http_settings *settings) {
    *client = (struct http_client){.multi = curl_multi_init(), .easy = curl_easy_init()};
    CURL *easy = client->easy;
    if (client->multi == NULL || easy == NULL) {
        return false;
    }
    curl_easy_setopt(easy, CURLOPT_URL, settings->url);
    curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, settings->socket);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_PROXY, ""); /* whatever the environment says */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "weir/" WEIR_RELEASE);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)settings->send_once);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* a cancelled call waits for no name server */
    set_tls(easy, settings);

    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, client->reply.cause);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &client->reply);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_new_socket);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTDATA, &client->reply);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_connected);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, &client->reply);
    return true;
}
/* NOLINTEND(readability-function-size) */

void http_client_close(struct http_client *client) {
    curl_easy_cleanup(client->easy);
    curl_multi_cleanup(client->multi);
}

static CURLcode run_transfer(struct http_client *client, weir_call *call) {
    struct curl_waitfd cancel = {.fd = weir_cancel_fd(call), .events = CURL_WAIT_POLLIN};
    bool can_wait = cancel.fd >= 0;
    for (int running, queued; curl_multi_perform(client->multi, &running) == CURLM_OK;) {
        if (running == 0) {
            return curl_multi_info_read(client->multi, &queued)->data.result;
        }
        if (weir_cancelled(call)) {
            return CURLE_OPERATION_TIMEDOUT;
        }
        curl_multi_poll(client->multi, &cancel, can_wait ? 1 : 0,
                        can_wait ? POLL_MS : POLL_WITHOUT_DESCRIPTOR_MS, NULL);
    }
    return CURLE_FAILED_INIT;
}

static const struct http_reply *exchange(struct http_client *client, weir_call *call) {
    struct http_reply *reply = &client->reply;
    *reply = (struct http_reply){0};
    curl_multi_add_handle(client->multi, client->easy);
    reply->result = run_transfer(client, call);
    /* This closes the connection of an unfinished transfer, which is all that the app is told. */
    curl_multi_remove_handle(client->multi, client->easy);

    if (reply->body_size > REPLY_READ_MAX) {
        reply->result = CURLE_OK;
    } else if (reply->result == CURLE_COULDNT_RESOLVE_HOST) {
        reply->connected = false;
    }
    if (reply->result != CURLE_OK && reply->cause[0] == '\0') {
        snprintf(reply->cause, sizeof reply->cause, "%s", curl_easy_strerror(reply->result));
    }
    if (reply->connected) {
        curl_off_t retry_after_s = 0;
        curl_easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &reply->status);
        curl_easy_getinfo(client->easy, CURLINFO_RETRY_AFTER, &retry_after_s);
        curl_easy_getinfo(client->easy, CURLINFO_REDIRECT_URL, &reply->location);
        reply->retry_after_s = retry_after_s;
    }
    return reply;
}

const struct http_reply *http_client_post(struct http_client *client, weir_call *call,
                                          struct curl_slist *headers, weir_bytes body) {
    curl_easy_setopt(client->easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(client->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
    /* Given NULL, libcurl would read the body from standard input. */
    curl_easy_setopt(client->easy, CURLOPT_POSTFIELDS, body.data != NULL ? body.data : "");
    return exchange(client, call);
}

const struct http_reply *http_client_probe(struct http_client *client, weir_call *call,
                                           long timeout_ms) {
    curl_easy_setopt(client->easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(client->easy, CURLOPT_CONNECTTIMEOUT_MS, timeout_ms);
    return exchange(client, call);
}
