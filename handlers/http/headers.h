/* The headers of a request. A record's bytes appear in them only percent-encoded, or after they
 * were found to be plain text, so they can neither end a line nor add one. */
#ifndef WEIR_HTTP_HEADERS_H
#define WEIR_HTTP_HEADERS_H

#include <curl/curl.h>
#include <weir.h>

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

#endif
