/* Configs from text, for scenarios that call weir's functions rather than its binary. */
#ifndef WEIR_TESTS_CONFIG_TEXT_H
#define WEIR_TESTS_CONFIG_TEXT_H

#include "config/config.h"

/* Writes a file in the scenario's folder, and returns its path. */
const char *file_with(const char *name, const char *text);
/* Both load the text as test.conf. The first expects success, the second an error. */
const struct config *config_from(const char *text);
const char *config_error_from(const char *text);

#define ASSERT_HAS(text, part)                                                                     \
    ck_assert_msg(strstr(text, part) != NULL, "no \"%s\" in: %.3000s", part, text)
#define ASSERT_LACKS(text, part)                                                                   \
    ck_assert_msg(strstr(text, part) == NULL, "\"%s\" in: %.3000s", part, text)

#endif
