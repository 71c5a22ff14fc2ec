/* The HTTP handler: posts each record to an app, and turns the reply into a verdict. It is an
 * ordinary plugin, which weir loads when [main] handler is a URL. */
#include <pthread.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "core/record.h"
#include "http/internal.h"

#define PROBE_TIMEOUT_MS 5000

struct http_worker {
    struct http_settings settings;
    struct http_client client;
};

/* In TLS 1.3 the app refuses a client's certificate only after the handshake seems complete. */
static bool was_refused_by_tls(const struct http_reply *reply) {
    return reply->result == CURLE_SSL_CLIENTCERT || strstr(reply->cause, " alert ") != NULL;
}

static bool is_bad_tls_file(const struct http_reply *reply) {
    return reply->result == CURLE_SSL_CACERT_BADFILE || reply->result == CURLE_SSL_CERTPROBLEM ||
           reply->result == CURLE_BAD_FUNCTION_ARGUMENT;
}

static const char *remedy_for(const struct http_reply *reply) {
    if (is_bad_tls_file(reply)) {
        return "correct [handler] tls.ca, tls.cert, tls.key or tls.key.password";
    }
    if (reply->result == CURLE_PEER_FAILED_VERIFICATION) {
        return "set [handler] tls.ca to the certificate's issuer, and use a host name that the "
               "certificate lists";
    }
    if (was_refused_by_tls(reply)) {
        return "if the app wants a client certificate, set [handler] tls.cert and tls.key to one "
               "that it trusts";
    }
    if (reply->result == CURLE_SSL_CONNECT_ERROR) {
        return "if the app does not speak TLS there, make [main] handler an http:// URL";
    }
    return "start it, or correct [main] handler";
}

static void report_unreachable(weir_call *call, const struct http_settings *settings,
                               const struct http_reply *reply) {
    const char *socket = settings->socket;
    weir_error(call, "cannot reach the app%s%s: %s; %s", socket != NULL ? " on " : "",
               socket != NULL ? socket : "", reply->cause, remedy_for(reply));
}

/* The start of the body on one line. weir escapes whatever else is not fit to print. */
static void quote_body(char out[REPLY_KEPT_MAX + 1], const struct http_reply *reply) {
    size_t length = 0;
    for (size_t i = 0; i < MIN(reply->body_size, sizeof reply->body); i++) {
        if ((unsigned char)reply->body[i] > ' ') {
            if (length > 0 && (unsigned char)reply->body[i - 1] <= ' ') {
                out[length++] = ' ';
            }
            out[length++] = reply->body[i];
        }
    }
    out[length] = '\0';
}

static void report_status(weir_call *call, const struct http_settings *settings,
                          const weir_record *record, const struct http_reply *reply) {
    struct location location = {0};
    char redirect[2 * LOCATION_SHOWN_MAX] = "";
    if (reply->location != NULL && location_read(&location, reply->location, settings, record)) {
        snprintf(redirect, sizeof redirect,
                 ", which redirects to %s; weir follows no redirect, so set [main] handler to the "
                 "URL that takes the records",
                 location.shown);
    }
    char body[REPLY_KEPT_MAX + 1];
    quote_body(body, reply);
    const char *quote = location.quoted[0] != '\0' ? location.quoted : body;
    if (settings->error_body && quote[0] != '\0') {
        weir_error(call, "HTTP %ld%s" ERROR_QUOTE_MARK "%s%s", reply->status, redirect, quote,
                   quote == body && reply->body_size > sizeof reply->body ? "..." : "");
    } else {
        weir_error(call, "HTTP %ld%s", reply->status, redirect);
    }
    if (reply->retry_after_s > 0) {
        weir_retry_after(call, MIN(reply->retry_after_s, INT32_MAX) * 1000);
    }
}

static weir_verdict judge(weir_call *call, const struct http_settings *settings,
                          const weir_record *record, const struct http_reply *reply) {
    if (reply->status >= FIRST_STATUS) {
        weir_verdict verdict =
            reply->status <= LAST_STATUS ? settings->verdicts[reply->status] : WEIR_RETRY;
        if (verdict != WEIR_OK) {
            report_status(call, settings, record, reply);
            return verdict;
        }
        /* An app that streams can send its status first, and fail afterwards. */
        if (reply->result == CURLE_OK) {
            return WEIR_OK;
        }
    } else if (!reply->connected || was_refused_by_tls(reply)) {
        report_unreachable(call, settings, reply);
        return WEIR_UNAVAILABLE;
    }
    if (weir_cancelled(call)) {
        weir_error(call, "no complete reply in time; the app may still be working on the record");
    } else {
        /* libcurl's own account of a malformed reply quotes it. */
        weir_error(call, "no complete reply: %s%s%s", curl_easy_strerror(reply->result),
                   settings->error_body ? ERROR_QUOTE_MARK : "",
                   settings->error_body ? reply->cause : "");
    }
    return WEIR_RETRY;
}

static weir_verdict post_record(weir_call *call, const weir_record *record, void *state) {
    struct http_worker *worker = state;
    struct curl_slist *headers =
        headers_for(record, weir_time_left(call), worker->settings.headers);
    if (headers == NULL) {
        weir_error(call,
                   "not sent: percent-encoded, the key and headers exceed the HTTP handler's limit "
                   "of %dKB; carry such data in the value",
                   RECORD_HEADERS_MAX / 1024);
        return WEIR_REJECT;
    }
    const struct http_reply *reply =
        http_client_post(&worker->client, call, headers, record->value);
    curl_slist_free_all(headers);
    return judge(call, &worker->settings, record, reply);
}

static weir_verdict report_no_client(weir_call *call) {
    weir_error(call, "libcurl cannot start; raise the limit on open files, or lower `workers`");
    return WEIR_RETRY;
}

static weir_verdict probe(weir_call *call, const struct http_settings *settings) {
    /* Within the hook's time, or an app that is slow to appear would count as a broken plugin. */
    long timeout_ms = (long)MIN(PROBE_TIMEOUT_MS, weir_time_left(call) / 2 + 1);
    struct http_client client;
    weir_verdict verdict = WEIR_OK;
    if (!http_client_open(&client, settings)) {
        verdict = report_no_client(call);
    } else if (http_client_probe(&client, call, timeout_ms)->result != CURLE_OK) {
        report_unreachable(call, settings, &client.reply);
        verdict = is_bad_tls_file(&client.reply) ? WEIR_RETRY : WEIR_UNAVAILABLE;
    }
    http_client_close(&client);
    return verdict;
}

/* One worker's success serves the whole host. */
static weir_verdict find_app(weir_call *call, const struct http_settings *settings) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool found;
    pthread_mutex_lock(&lock);
    weir_verdict verdict = found ? WEIR_OK : probe(call, settings);
    if (verdict == WEIR_OK && !found) {
        found = true;
        settings_warn_of_unknown(call);
    }
    pthread_mutex_unlock(&lock);
    return verdict;
}

static void close_worker(weir_call *call, void *state) {
    (void)call;
    struct http_worker *worker = state;
    http_client_close(&worker->client);
    settings_free(&worker->settings);
    free(worker);
}

static void start_libcurl(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static weir_verdict open_worker(weir_call *call, void **state) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libcurl);

    struct http_worker *worker = xcalloc(1, sizeof *worker);
    weir_verdict verdict =
        settings_read(&worker->settings, call) ? find_app(call, &worker->settings) : WEIR_RETRY;
    if (verdict == WEIR_OK && !http_client_open(&worker->client, &worker->settings)) {
        verdict = report_no_client(call);
    }
    if (verdict == WEIR_OK) {
        *state = worker;
    } else {
        close_worker(call, worker);
    }
    return verdict;
}

WEIR_HANDLER(.handle = post_record, .open = open_worker, .close = close_worker);
