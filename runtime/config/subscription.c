#include "config/subscription.h"

#include <stdlib.h>
#include <string.h>

int topic_name_check(const char *name, struct error *error) {
    size_t length = strlen(name);
    if (length == 0 || length > TOPIC_LENGTH_MAX || strspn(name, TOPIC_CHARACTERS) != length ||
        strcmp(name, ".") == 0 || strcmp(name, "..") == 0) {
        return error_set(error, "a topic name is up to %d letters, digits, '.', '_' and '-'",
                         TOPIC_LENGTH_MAX);
    }
    return 0;
}

bool is_pattern(const char *topic) {
    return topic[0] == '^';
}

int pattern_compile(regex_t *pattern, const char *text, struct error *error) {
    int code = regcomp(pattern, text, REG_EXTENDED);
    if (code != 0) {
        char cause[128];
        regerror(code, pattern, cause, sizeof cause);
        return error_set(error, "not a valid pattern: %s", cause);
    }
    return 0;
}

bool pattern_matches(const regex_t *pattern, const char *name) {
    return regexec(pattern, name, 0, NULL, 0) == 0;
}

static int prepare_item(char **item, struct error *error) {
    if (is_pattern(*item)) {
        char *translated = pattern_translate(*item, error);
        if (translated == NULL) {
            return -1;
        }
        free(*item);
        *item = translated;
    } else if (topic_name_check(*item, error) != 0) {
        return error_set(error, "%s; separate items with commas, and start a pattern with ^",
                         error->text);
    }
    return 0;
}

int subscription_prepare(struct strings *topics, struct error *error) {
    for (size_t i = 0; i < topics->count; i++) {
        if (prepare_item(&topics->items[i], error) != 0) {
            return topics->count > 1 ? error_wrap(error, "item %zu", i + 1) : -1;
        }
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (strcmp(topics->items[earlier], topics->items[i]) == 0) {
                return error_set(error, "item %zu repeats item %zu; remove one", i + 1,
                                 earlier + 1);
            }
        }
    }
    return 0;
}

static bool item_covers(const char *item, const char *name) {
    regex_t pattern;
    struct error unused;
    if (!is_pattern(item) || pattern_compile(&pattern, item, &unused) != 0) {
        return strcmp(item, name) == 0;
    }
    /* Whatever matches the whole name also matches its start. */
    bool covers = pattern_matches(&pattern, name);
    regfree(&pattern);
    return covers;
}

const char *subscription_find(const struct strings *topics, const char *name) {
    for (size_t i = 0; i < topics->count; i++) {
        if (item_covers(topics->items[i], name)) {
            return topics->items[i];
        }
    }
    return NULL;
}
