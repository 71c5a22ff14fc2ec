/* How the text of each type of setting becomes its field. */
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "base/strings.h"
#include "config/config.h"
#include "config/mistakes.h"
#include "config/settings.h"
#include "config/subscription.h"
#include "config/units.h"

#define MAX_LIST_ITEMS 2000

static enum measure measure_of(const struct setting *setting) {
    if (setting->type == SETTING_DURATION || setting->type == SETTING_DURATIONS) {
        return MEASURE_TIME;
    }
    return setting->type == SETTING_SIZE ? MEASURE_SIZE : MEASURE_COUNT;
}

void setting_describe(const struct setting *setting, FILE *out) {
    static const char *const words[] = {
        [SETTING_NUMBER] = "a whole number",
        [SETTING_NUMBER_OR_OFF] = "off, or a whole number",
        [SETTING_DURATION] = "a duration",
        [SETTING_DURATIONS] = "a list of durations",
        [SETTING_SIZE] = "a size",
        [SETTING_BOOLEAN] = "true or false",
        [SETTING_CHOICE] = "",
        [SETTING_TOPICS] = "a list of topics and patterns",
        [SETTING_TOPIC] = "a topic",
        [SETTING_TOPIC_OR_NONE] = "a topic, or none",
        [SETTING_ADDRESS] = "HOST:PORT, or off",
        [SETTING_PATH] = "a path",
        [SETTING_PATH_OR_URL] = "a path, or an http:// or https:// URL",
        [SETTING_ORDERING] = "key, partition or none, or a list of fields",
        [SETTING_TEXT] = "text",
        [SETTING_HEADERS] = "text",
    };
    fputs(words[setting->type], out);
    for (const char *const *choice = setting->choices; choice && *choice; choice++) {
        const char *separator = choice[1] == NULL ? " or " : ", ";
        fprintf(out, "%s%s", choice == setting->choices ? "" : separator, *choice);
    }
    if (setting->max != 0) {
        fprintf(out, " from %s to %s", amount_format(measure_of(setting), setting->min).text,
                amount_format(measure_of(setting), setting->max).text);
    }
}

static int expected(const struct setting *setting, struct error *error) {
    static const char *const unit_hints[] = {
        [MEASURE_COUNT] = "",
        [MEASURE_TIME] = ", with a unit (ms, s, m, h or d), such as 250ms or 2s",
        [MEASURE_SIZE] = ", with a unit (B, KB, MB or GB), such as 64MB",
    };
    char description[256] = "";
    FILE *out = fmemopen(description, sizeof description, "w");
    INVARIANT(out != NULL);
    setting_describe(setting, out);
    fclose(out);
    return error_set(error, "expected %s%s", description, unit_hints[measure_of(setting)]);
}

static int parse_amount(const struct setting *setting, const char *text, int64_t *amount,
                        struct error *error) {
    if (setting->type == SETTING_NUMBER_OR_OFF && strcasecmp(text, "off") == 0) {
        *amount = 0;
        return 0;
    }
    if (!amount_parse(measure_of(setting), text, amount) || *amount < setting->min ||
        *amount > setting->max) {
        return expected(setting, error);
    }
    return 0;
}

static int parse_word(const struct setting *setting, const char *text, void *field,
                      struct error *error) {
    static const char *const booleans[] = {"false", "true", "no", "yes", "off",
                                           "on",    "0",    "1",  NULL};
    _Static_assert(sizeof(enum ordering) == sizeof(int), "enums are stored as int");
    const char *const *words = setting->type == SETTING_BOOLEAN ? booleans : setting->choices;
    int index = 0;
    while (words[index] != NULL && strcasecmp(words[index], text) != 0) {
        index++;
    }
    if (words[index] == NULL) {
        return expected(setting, error);
    }
    if (setting->type == SETTING_BOOLEAN) {
        *(bool *)field = index % 2 == 1;
    } else {
        *(int *)field = index;
    }
    return 0;
}

/* Up to the next comma, but for one in a pattern's {1,3}. */
static size_t item_length(const char *text) {
    bool in_braces = false;
    size_t length = 0;
    for (; text[length] != '\0' && (text[length] != ',' || in_braces); length++) {
        in_braces = text[length] == '{' || (in_braces && text[length] != '}');
    }
    return length;
}

static int split_list(const struct setting *setting, const char *text, struct strings *list,
                      struct error *error) {
    while (*(text += strspn(text, ", \t")) != '\0') {
        if (list->count == MAX_LIST_ITEMS) {
            return error_set(error, "more than the limit of %d items", MAX_LIST_ITEMS);
        }
        size_t length = item_length(text);
        strings_adopt(list, trimmed_copy(text, length));
        text += length;
    }
    return list->count == 0 ? expected(setting, error) : 0;
}

static int parse_durations(const struct setting *setting, const char *text,
                           struct durations *durations, struct error *error) {
    struct strings list = {0};
    int result = split_list(setting, text, &list, error);
    durations->ms = xcalloc(list.count + 1, sizeof *durations->ms);
    durations->count = list.count;
    for (size_t i = 0; i < list.count && result == 0; i++) {
        result = parse_amount(setting, list.items[i], &durations->ms[i], error);
    }
    strings_clear(&list);
    return result;
}

static int parse_topic(const struct setting *setting, const char *text, char **topic,
                       struct error *error) {
    bool optional = setting->type == SETTING_TOPIC_OR_NONE;
    if (strcasecmp(text, "none") == 0) {
        return optional ? 0 : error_set(error, "this topic cannot be turned off; name one");
    }
    if (strcasecmp(text, "off") == 0 || strcasecmp(text, "false") == 0) {
        return expected(setting, error);
    }
    *topic = xstrdup(text);
    return topic_name_check(text, error);
}

static int parse_address(const struct setting *setting, const char *text, char **address,
                         struct error *error) {
    if (strcasecmp(text, "off") == 0) {
        return 0;
    }
    const char *colon = strrchr(text, ':');
    int64_t port = 0;
    if (colon == NULL || strpbrk(text, " \t/") != NULL ||
        !amount_parse(MEASURE_COUNT, colon + 1, &port) || port > UINT16_MAX) {
        return expected(setting, error);
    }
    *address = xstrdup(text);
    return 0;
}

bool setting_is_free_form(const struct setting *setting) {
    return setting->type == SETTING_PATH || setting->type == SETTING_PATH_OR_URL ||
           setting->type == SETTING_TEXT || setting->type == SETTING_HEADERS;
}

static int check_form(const struct setting *setting, const char *text, struct error *error) {
    if (text[0] == '\0' || (setting->type == SETTING_PATH_OR_URL && strstr(text, "://") != NULL &&
                            !is_http_url(text) && !is_quoted(text))) {
        return expected(setting, error);
    }
    /* A password may hold anything, also as part of libpq's keywords. */
    bool has_password =
        strcmp(setting->key, "password") == 0 ||
        (setting->type == SETTING_TEXT && strstr(text, "password") != NULL && !is_quoted(text));
    if (!has_password && value_check_bare(text, error) != 0) {
        return -1;
    }
    /* 0,5s would be a list of two. */
    if (setting->max != 0 && MATCHES(text, "*[0-9],[0-9]*")) {
        return error_set(error, "a number has no comma; write 10000, or 0.5s for a fraction%s",
                         setting->type == SETTING_DURATIONS ? ", or 0s, 5s for two waits" : "");
    }
    if (setting->type == SETTING_PATH_OR_URL) {
        return mistakes_in_handler(text, error);
    }
    return setting->type == SETTING_PATH ? mistakes_in_path(text, error) : 0;
}

int setting_parse(const struct setting *setting, const char *text, void *field,
                  struct error *error) {
    if (check_form(setting, text, error) != 0) {
        return -1;
    }
    switch (setting->type) {
    case SETTING_NUMBER:
    case SETTING_NUMBER_OR_OFF:
    case SETTING_DURATION:
    case SETTING_SIZE:
        return parse_amount(setting, text, field, error);
    case SETTING_DURATIONS:
        return parse_durations(setting, text, field, error);
    case SETTING_BOOLEAN:
    case SETTING_CHOICE:
        return parse_word(setting, text, field, error);
    case SETTING_TOPICS:
        return split_list(setting, text, field, error) == 0 ? subscription_prepare(field, error)
                                                            : -1;
    case SETTING_TOPIC:
    case SETTING_TOPIC_OR_NONE:
        return parse_topic(setting, text, field, error);
    case SETTING_ADDRESS:
        return parse_address(setting, text, field, error);
    case SETTING_PATH:
    case SETTING_PATH_OR_URL:
    case SETTING_ORDERING:
    case SETTING_TEXT:
        *(char **)field = xstrdup(text);
        break;
    case SETTING_HEADERS: /* config/schema_section.c gathers them */
        break;
    }
    return 0;
}

static bool is_string(const struct setting *setting) {
    return setting->type == SETTING_TOPIC || setting->type == SETTING_TOPIC_OR_NONE ||
           setting->type == SETTING_ADDRESS || setting->type == SETTING_ORDERING ||
           setting_is_free_form(setting);
}

void setting_release(const struct setting *setting, void *field) {
    if (setting->type == SETTING_DURATIONS) {
        free(((struct durations *)field)->ms);
    } else if (setting->type == SETTING_TOPICS) {
        strings_clear(field);
    } else if (setting->type == SETTING_HEADERS) {
        properties_clear(field);
    } else if (is_string(setting)) {
        free(*(char **)field);
    }
}

static bool texts_equal(const char *a, const char *b) {
    return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

static bool strings_equal(const struct strings *a, const struct strings *b) {
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++) {
        equal = texts_equal(a->items[i], b->items[i]);
    }
    return equal;
}

static bool durations_equal(const struct durations *a, const struct durations *b) {
    return a->count == b->count && memcmp(a->ms, b->ms, a->count * sizeof *a->ms) == 0;
}

static bool properties_equal(const struct properties *a, const struct properties *b) {
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++) {
        equal = texts_equal(a->items[i].value, properties_find(b, a->items[i].name));
    }
    return equal;
}

bool setting_equal(const struct setting *setting, const void *a, const void *b) {
    switch (setting->type) {
    case SETTING_DURATIONS:
        return durations_equal(a, b);
    case SETTING_BOOLEAN:
        return *(const bool *)a == *(const bool *)b;
    case SETTING_CHOICE:
        return *(const int *)a == *(const int *)b;
    case SETTING_TOPICS:
        return strings_equal(a, b);
    case SETTING_HEADERS:
        return properties_equal(a, b);
    default:
        return is_string(setting) ? texts_equal(*(char *const *)a, *(char *const *)b)
                                  : *(const int64_t *)a == *(const int64_t *)b;
    }
}
