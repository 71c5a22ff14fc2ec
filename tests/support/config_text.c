#include "tests/support/config_text.h"

#include <stdio.h>

#include "tests/support/e2e/scenario.h"

static struct config *loaded[16];
static size_t loaded_count;

static void free_last(void) {
    config_free(loaded[--loaded_count]);
    loaded[loaded_count] = NULL;
}

const char *file_with(const char *name, const char *text) {
    const char *path = in_folder(name);
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    fputs(text, file);
    ck_assert_int_eq(fclose(file), 0);
    return path;
}

const struct config *config_from(const char *text) {
    struct error error;
    struct config *config = config_load(file_with("test.conf", text), &error);
    ck_assert_msg(config != NULL, "%s", error.text);
    ck_assert_uint_lt(loaded_count, COUNT_OF(loaded));
    loaded[loaded_count++] = config;
    when_done(free_last);
    return config;
}

const char *config_error_from(const char *text) {
    struct error error;
    ck_assert_msg(config_load(file_with("test.conf", text), &error) == NULL, "accepted: %.1000s",
                  text);
    return formatted("%s", error.text);
}
