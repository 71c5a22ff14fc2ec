#include "dlq/filter.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define SEPARATORS ", "
#define KNOWN_REASONS "failed, timeout, crash, rejected, skipped, follows, replay, " REASON_UNKNOWN

/* Moves to the list's next word and returns its length, which is 0 at the end. */
static size_t next_word(const char **list, size_t last_length) {
    *list += last_length;
    *list += strspn(*list, SEPARATORS);
    return strcspn(*list, SEPARATORS);
}

static bool is_listed(const char *list, const char *word, size_t word_length) {
    for (size_t length = 0; (length = next_word(&list, length)) > 0;) {
        if (length == word_length && strncasecmp(list, word, length) == 0) {
            return true;
        }
    }
    return false;
}

int filter_check_reasons(const char *reasons, struct error *error) {
    size_t length = next_word(&reasons, 0);
    do {
        if (!is_listed(KNOWN_REASONS, reasons, length)) {
            return error_set(error, "\"%.*s\" is not a reason; choose from " KNOWN_REASONS,
                             (int)length, reasons);
        }
    } while ((length = next_word(&reasons, length)) > 0);
    return 0;
}

static bool key_matches(const char *wanted, struct bytes key) {
    if (bytes_equal(key, wanted)) {
        return true;
    }
    if (key.data == NULL || key.size > strlen(wanted)) {
        return false;
    }
    char *shown = text_escape(key.data, key.size);
    bool matches = strcmp(shown, wanted) == 0;
    free(shown);
    return matches;
}

static bool has_key(const struct strings *wanted, struct bytes key) {
    for (size_t i = 0; i < wanted->count; i++) {
        if (key_matches(wanted->items[i], key)) {
            return true;
        }
    }
    return wanted->count == 0;
}

static bool has_route(const struct strings *wanted, const char *route) {
    for (size_t i = 0; i < wanted->count; i++) {
        if (strcasecmp(wanted->items[i], route) == 0) {
            return true;
        }
    }
    return wanted->count == 0;
}

static bool error_matches(const char *wanted, const char *error) {
    if (strcasestr(error, wanted) != NULL) {
        return true;
    }
    char pattern[PATTERN_SIZE];
    pattern_of_error(pattern, error);
    return strcasestr(pattern, wanted) != NULL;
}

bool filter_matches(const struct filter *filter, const struct letter *letter) {
    int64_t written_ms = letter->stored.timestamp_ms;
    return written_ms >= filter->since_ms &&
           (written_ms < filter->until_ms || filter->until_ms == NEVER) &&
           (filter->reasons == NULL ||
            is_listed(filter->reasons, letter->reason, strlen(letter->reason))) &&
           (filter->sources.count == 0 || strings_have(&filter->sources, letter->record.topic)) &&
           has_route(&filter->routes, letter->route) &&
           has_key(&filter->keys, letter->record.key) &&
           (filter->error == NULL || error_matches(filter->error, letter->error));
}
