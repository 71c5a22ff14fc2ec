/* The list of entries, and how a file becomes one. inih parses; it is fed line by line, so that the
 * numbers of the lines are known. */
#include "config/entries.h"

#include <errno.h>
#include <ini.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/strings.h"
#include "config/kafka_catalog.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

struct entry *entries_add(struct entries *entries, const char *section, const char *key) {
    entries->items = xreallocarray(entries->items, entries->count + 1, sizeof *entries->items);
    struct entry *entry = &entries->items[entries->count++];
    *entry = (struct entry){.section = xstrdup(section), .key = xstrdup(key)};
    return entry;
}

struct entry *entries_find(const struct entries *entries, const char *section, const char *key) {
    bool kafka = strcmp(section, "kafka") == 0;
    const char *wanted = kafka ? kafka_canonical_name(key) : key;
    for (size_t i = 0; i < entries->count; i++) {
        struct entry *entry = &entries->items[i];
        if (strcmp(entry->section, section) == 0 &&
            strcmp(kafka ? kafka_canonical_name(entry->key) : entry->key, wanted) == 0) {
            return entry;
        }
    }
    return NULL;
}

struct entry *entries_default(struct entries *entries, const char *section, const char *key,
                              const char *value) {
    struct entry *entry = entries_find(entries, section, key);
    if (entry == NULL && value != NULL) {
        entry = entries_add(entries, section, key);
        entry->value = xstrdup(value);
        entry->is_default = true;
        entry->origin = xasprintf("%s (by default)", entries->path);
    }
    return entry;
}

char *entries_resolve(const struct entries *entries, const char *path) {
    if (path[0] == '/') {
        return xstrdup(path);
    }
    return xasprintf("%s/%s", entries->folder, starts_with(path, "./") ? path + 2 : path);
}

void entries_free(struct entries *entries) {
    if (entries == NULL) {
        return;
    }
    for (size_t i = 0; i < entries->count; i++) {
        free(entries->items[i].section);
        free(entries->items[i].key);
        free(entries->items[i].value);
        free(entries->items[i].written);
        free(entries->items[i].origin);
        free(entries->items[i].typed_as);
    }
    free(entries->items);
    free(entries->path);
    free(entries->folder);
    free(entries);
}

void entry_set_value(struct entry *entry, char *value) {
    free(entry->value);
    entry->value = value;
}

struct config_reader {
    struct entries *entries;
    const char *rest;
    int line;
    bool failed;
    struct error *error;
};

char *read_text_file(const char *path, struct error *error) {
    char *bytes = xmalloc(CONFIG_MAX_BYTES + 1);
    char *text = NULL;
    FILE *file = fopen(path, "re");
    size_t size = file != NULL ? fread(bytes, 1, CONFIG_MAX_BYTES + 1, file) : 0;
    if (file == NULL || ferror(file)) {
        error_set(error, "cannot read %s: %s", path, strerror(errno));
    } else if (size > CONFIG_MAX_BYTES) {
        error_set(error, "%s is larger than the limit of 1MB; is it the right file?", path);
    } else if (memchr(bytes, '\0', size) != NULL) {
        error_set(error, "%s is binary or UTF-16; save it as UTF-8 text", path);
    } else {
        bytes[size] = '\0';
        text = xstrdup(bytes + (starts_with(bytes, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
    }
    if (file != NULL) {
        fclose(file);
    }
    free(bytes);
    return text;
}

static void reader_fail(struct config_reader *reader, const char *problem) {
    error_set(reader->error, "%s:%d: %s", reader->entries->path, reader->line, problem);
    reader->failed = true;
}

/* inih would drop the rest of such a line silently. */
static bool has_text_after_heading(const char *line) {
    const char *end = strchr(line, ']');
    if (line[strspn(line, " \t")] != '[' || end == NULL) {
        return false;
    }
    char next = end[1 + strspn(end + 1, " \t")];
    return next != '\0' && next != '#' && next != ';';
}

/* At the edge of a key or a value, where it would pass for an ordinary space or for nothing. */
static bool has_invisible_space(const char *line) {
    static const char *const spaces[] = {"\u00A0", "\u200B", "\u202F", "\u3000", BYTE_ORDER_MARK};
    line += strspn(line, " \t");
    if (*line == '#' || *line == ';') {
        return false;
    }
    const char *equals = strchrnul(line, '=');
    const char *value = equals + strspn(equals, "= \t");
    for (size_t i = 0; i < COUNT_OF(spaces); i++) {
        for (const char *at = strstr(line, spaces[i]); at != NULL; at = strstr(at + 1, spaces[i])) {
            if (at <= value || is_blank(at + strlen(spaces[i]))) {
                return true;
            }
        }
    }
    return false;
}

static char *next_line(char *line, int capacity, void *context) {
    struct config_reader *reader = context;
    if (reader->failed || *reader->rest == '\0') {
        return NULL;
    }
    size_t length = strcspn(reader->rest, "\r\n");
    snprintf(line, (size_t)capacity, "%.*s", (int)length, reader->rest);
    reader->rest += length;
    reader->rest += *reader->rest == '\r';
    reader->rest += *reader->rest == '\n';
    reader->line++;
    if (has_text_after_heading(line)) {
        reader_fail(reader, "text follows the [section] heading; give it a line of its own");
    } else if (has_invisible_space(line)) {
        reader_fail(reader, "this line has a no-break space or an invisible one, as text copied "
                            "from a web page does; delete it, or type an ordinary space");
    }
    return reader->failed ? NULL : line;
}

static int take_pair(void *context, const char *heading, const char *key, const char *value) {
    struct config_reader *reader = context;
    if (reader->entries->count == CONFIG_MAX_ENTRIES) {
        reader_fail(reader, "more than the limit of 2000 settings");
        return 0;
    }
    /* Not quoted in the message: in `password hunter2=` the key is the secret. */
    if (key[0] == '\0' || strpbrk(key, " \t") != NULL) {
        reader_fail(reader, "expected `key = value`, with no space inside the key");
        return 0;
    }
    char *section = trimmed_copy(heading, strlen(heading));
    lower_case(section);
    struct entry *entry = entries_add(reader->entries, section, key);
    lower_case(entry->key);
    entry->value = xstrdup(value);
    entry->origin = xasprintf("%s:%d", reader->entries->path, reader->line);
    free(section);
    return 1;
}

static int parse(struct entries *entries, const char *text, struct error *error) {
    /* By default inih splits long lines, cuts a value at " ;" and takes an indented key for the
     * rest of the value above it. */
    ini_use_stack = false;
    ini_allow_realloc = false;
    ini_max_line = (int)strlen(text) + 3;
    ini_initial_alloc = ini_max_line;
    ini_allow_inline_comments = false;
    ini_allow_multiline = false;
    ini_allow_no_value = false;
    ini_stop_on_first_error = true;

    struct config_reader reader = {.entries = entries, .rest = text, .error = error};
    if (ini_parse_stream(next_line, &reader, take_pair, &reader) != 0 && !reader.failed) {
        reader_fail(&reader, "expected `[section]`, `key = value` or a `#` comment; a value "
                             "cannot continue on a second line");
    }
    return reader.failed ? -1 : 0;
}

struct entries *entries_read(const char *path, struct error *error) {
    char *text = read_text_file(path, error);
    if (text == NULL) {
        error_set(error, "%s (-c FILE names the config file)", error->text);
        return NULL;
    }
    struct entries *entries = xcalloc(1, sizeof *entries);
    entries->path = xstrdup(path);
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    /* The folder that holds the name, not a link's target: Kubernetes mounts each file as a link.
     */
    entries->folder = realpath(dirname(copy), NULL);
    int result = entries->folder != NULL
                     ? parse(entries, text, error)
                     : error_set(error, "cannot find the folder of %s: %s", path, strerror(errno));
    free(text);
    if (result != 0) {
        entries_free(entries);
        return NULL;
    }
    return entries;
}
