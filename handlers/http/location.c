#include <ctype.h>
#include <strings.h>

#include "base/util.h"
#include "http/internal.h"

/* Shorter words are in nearly every record, and tell nothing of it. */
#define SHORTEST_WORD 3

struct sources {
    weir_bytes url;
    const struct http_request *request;
};

static bool holds(weir_bytes bytes, const char *word, size_t length) {
    const char *text = bytes.data;
    for (size_t at = 0; at + length <= bytes.size; at++) {
        if (strncasecmp(text + at, word, length) == 0) {
            return true;
        }
    }
    return false;
}

static bool record_holds(const weir_record *record, const char *word, size_t length) {
    for (size_t i = 0; i < record->header_count; i++) {
        if (holds(record->headers[i].value, word, length)) {
            return true;
        }
    }
    return holds(record->key, word, length) || holds(record->value, word, length);
}

static bool is_private(const struct sources *sources, const char *word, size_t length) {
    const struct http_request *request = sources->request;
    if (length < SHORTEST_WORD) {
        return false;
    }
    if (holds(sources->url, word, length)) {
        return request->settings->url_is_secret;
    }
    for (size_t i = 0; i < request->count; i++) {
        if (record_holds(request->records[i], word, length)) {
            return true;
        }
    }
    return false;
}

static int is_word_byte(int byte) {
    return byte >= 0x80 || isalnum(byte);
}

/* Replaces, in place, each private run of the bytes that `belongs` accepts. */
static void mask_runs(char *text, int (*belongs)(int), const struct sources *sources) {
    for (size_t length; *text != '\0'; text += MAX(length, 1)) {
        for (length = 0; belongs((unsigned char)text[length]);) {
            length++;
        }
        if (is_private(sources, text, length)) {
            memmove(text + 1, text + length, strlen(text + length) + 1);
            *text = '*';
            length = 1;
        }
    }
}

/* Decoded, and without login, query and fragment. For curl_free; NULL if it is no URL. */
static char *bare_url(const char *url) {
    static const CURLUPart dropped[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY,
                                        CURLUPART_FRAGMENT};
    CURLU *parsed = curl_url();
    char *encoded = NULL;
    if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK) {
        for (size_t i = 0; i < COUNT_OF(dropped); i++) {
            curl_url_set(parsed, dropped[i], NULL, 0);
        }
        curl_url_get(parsed, CURLUPART_URL, &encoded, 0);
    }
    char *decoded = encoded != NULL ? curl_easy_unescape(NULL, encoded, 0, NULL) : NULL;
    curl_free(encoded);
    curl_url_cleanup(parsed);
    return decoded;
}

bool location_read(struct location *location, const char *url, const struct http_request *request) {
    const struct http_settings *settings = request->settings;
    char *target = bare_url(url), *own = bare_url(settings->url);
    bool is_url = target != NULL && own != NULL;
    if (is_url) {
        struct sources sources = {{own, strlen(own)}, request};
        snprintf(location->shown, sizeof location->shown, "%s", target);
        char *after_scheme = location->shown + strcspn(location->shown, ":");
        mask_runs(after_scheme, is_word_byte, &sources);
        mask_runs(after_scheme, isdigit, &sources); /* as in "order1234" */
        bool quotes = !settings->url_is_secret && strcmp(location->shown, target) != 0;
        snprintf(location->quoted, sizeof location->quoted, "%s", quotes ? target : "");
    }
    curl_free(own);
    curl_free(target);
    return is_url;
}
