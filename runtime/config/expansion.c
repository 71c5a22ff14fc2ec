/* Expands ${NAME} and ${file:PATH}. Text that comes in this way is never expanded again, so a
 * password may hold anything. */
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "base/strings.h"
#include "config/entries.h"
#include "config/mistakes.h"

#define FILE_PREFIX "file:"
#define VARIABLE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static int insert_file(const struct entries *entries, const char *name, FILE *out,
                       struct error *error) {
    char *path = entries_resolve(entries, name);
    char *text = read_text_file(path, error);
    free(path);
    if (text == NULL) {
        return -1;
    }
    size_t length = strlen(text);
    while (length > 0 && (text[length - 1] == '\n' || text[length - 1] == '\r')) {
        length--;
    }
    fwrite(text, 1, length, out);
    free(text);
    return 0;
}

static int insert(const struct entries *entries, struct entry *entry, const char *name, FILE *out,
                  struct error *error) {
    if (starts_with(name, FILE_PREFIX)) {
        return insert_file(entries, name + strlen(FILE_PREFIX), out, error);
    }
    const char *value = getenv(name);
    if (value == NULL && strstr(name, ":-") != NULL) {
        /* The default may be a password. */
        entry->secret = true;
        return error_set(error, "${NAME:-DEFAULT} is for shells; write the default here, and "
                                "override the key with its own variable");
    }
    if (value == NULL) {
        /* In a password, `${x}` may be a piece of it. A real variable's name is in capitals. */
        bool shown = !entry_is_secret(entry) || name[strspn(name, VARIABLE_CHARACTERS)] == '\0';
        return error_set(error, "${%.100s} is not set; export it, or write $${ for a literal ${",
                         shown ? name : "...");
    }
    fputs(value, out);
    return 0;
}

static int write_expansion(const struct entries *entries, struct entry *entry, FILE *out,
                           bool *has_reference, struct error *error) {
    for (const char *at = entry->value; *at != '\0'; at++) {
        if (!starts_with(at, "${")) {
            fputc(*at, out);
            at += starts_with(at, "$${");
            continue;
        }
        const char *end = strchr(at, '}');
        if (end == NULL) {
            return error_set(error, "${ has no closing }; write $${ for a literal ${");
        }
        char *name = trimmed_copy(at + 2, (size_t)(end - at - 2));
        int result = insert(entries, entry, name, out, error);
        free(name);
        if (result != 0) {
            return -1;
        }
        if (ftell(out) > (long)CONFIG_MAX_BYTES) {
            return error_set(error, "expands to more than the limit of 1MB");
        }
        *has_reference = true;
        at = end;
    }
    return 0;
}

int entry_expand(const struct entries *entries, struct entry *entry, struct error *error) {
    if (entry->from_environment) {
        return 0;
    }
    char *expanded = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&expanded, &size);
    INVARIANT(out != NULL);
    bool has_reference = false;
    int result = mistakes_in_written_value(entry->value, error);
    if (result == 0) {
        result = write_expansion(entries, entry, out, &has_reference, error);
    }
    fclose(out);
    if (result != 0) {
        free(expanded);
        return entry_blame(entry, error);
    }
    entry->written = has_reference ? xstrdup(entry->value) : NULL;
    entry_set_value(entry, expanded);
    return 0;
}

int entries_expand(struct entries *entries, struct error *error) {
    for (size_t i = 0; i < entries->count; i++) {
        if (entry_expand(entries, &entries->items[i], error) != 0) {
            return -1;
        }
    }
    return 0;
}
