#include "http/statuses.h"

#include <stdlib.h>
#include <strings.h>

#include "base/util.h"

#define SEPARATORS ", \t"
#define DIGITS "0123456789"

static const struct status_list {
    const char *key;
    weir_verdict verdict;
    const char *fallback;
} lists[] = {
    {"status.ok", WEIR_OK, "2xx"},
    {"status.retry", WEIR_RETRY, "304, 4xx, 5xx"},
    {"status.reject", WEIR_REJECT, "400, 413, 415, 422"},
    {"status.unavailable", WEIR_UNAVAILABLE, "3xx, 401, 403, 404, 429, 502, 503"},
};

/* Which list has named each status, and each class such as 4xx. */
struct listings {
    const struct status_list *statuses[LAST_STATUS + 1], *classes[LAST_STATUS / 100 + 1];
};

static const struct status_list **listing_for(struct listings *listings, const char *word,
                                              size_t length) {
    if (length != 3 || word[0] < '0' + FIRST_STATUS / 100 || word[0] > '0' + LAST_STATUS / 100) {
        return NULL;
    }
    if (strncasecmp(word + 1, "xx", 2) == 0) {
        return &listings->classes[word[0] - '0'];
    }
    return strspn(word, DIGITS) == length ? &listings->statuses[strtol(word, NULL, 10)] : NULL;
}

static bool read_list(struct listings *listings, const struct status_list *list, const char *text,
                      weir_call *call) {
    for (size_t length; *(text += strspn(text, SEPARATORS)) != '\0'; text += length) {
        length = strcspn(text, SEPARATORS);
        const struct status_list **listing = listing_for(listings, text, length);
        if (listing == NULL) {
            /* A word longer than a range may be a secret from the wrong variable. */
            bool shown = length <= strlen("400-499");
            weir_error(call,
                       "[handler] %s: \"%.*s\" is not a status; list ones from 200 to 599, or "
                       "classes, such as \"409, 5xx\"",
                       list->key, shown ? (int)length : 3, shown ? text : "...");
            return false;
        }
        if (*listing != NULL && *listing != list) {
            weir_error(call, "[handler] %s and %s both list %.3s; remove one", (*listing)->key,
                       list->key, text);
            return false;
        }
        *listing = list;
    }
    return true;
}

bool statuses_read(struct statuses *statuses, weir_call *call) {
    struct listings usual = {0}, given = {0};
    for (const struct status_list *list = lists; list < lists + COUNT_OF(lists); list++) {
        const char *text = weir_setting(call, list->key);
        if (!read_list(&usual, list, list->fallback, call) ||
            !read_list(&given, list, text != NULL ? text : "", call)) {
            return false;
        }
    }
    for (int status = FIRST_STATUS; status <= LAST_STATUS; status++) {
        const struct status_list *by_rank[] = {given.statuses[status], given.classes[status / 100],
                                               usual.statuses[status], usual.classes[status / 100]};
        for (size_t i = COUNT_OF(by_rank); i-- > 0;) {
            if (by_rank[i] != NULL) {
                statuses->verdicts[status] = (uint8_t)by_rank[i]->verdict;
            }
        }
    }
    return true;
}

weir_verdict statuses_verdict(const struct statuses *statuses, long status) {
    return status >= FIRST_STATUS && status <= LAST_STATUS ? statuses->verdicts[status]
                                                           : WEIR_RETRY;
}
