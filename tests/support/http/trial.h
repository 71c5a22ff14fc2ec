/* `weir try` with the HTTP handler. */
#ifndef WEIR_TESTS_HTTP_TRIAL_H
#define WEIR_TESTS_HTTP_TRIAL_H

#include "tests/support/e2e.h"
#include "tests/support/http/app.h"

#define ASSERT_HAS(text, part)                                                                     \
    ck_assert_msg(strstr(text, part) != NULL, "no \"%s\" in: %.1500s", part, text)
#define ASSERT_LACKS(text, part)                                                                   \
    ck_assert_msg(strcasestr(text, part) == NULL, "\"%s\" in: %.1500s", part, text)

#define START_APP(...) use_url(app_start((struct app_options){__VA_ARGS__}))

/* Fails unless the request has these whole lines. */
void expect_header(int request, const char *lines);
/* The value of the request's first header of that name, or NULL. */
const char *header_of(int request, const char *name);

/* Makes this the handler of the current settings. */
void use_url(const char *url);
/* Runs JSON Lines with the current settings. Returns both outputs. */
const char *try_lines(const char *lines);
/* Runs one record with this value. */
const char *try_value(const char *value);
/* Fails unless that line of the input had this outcome, with `text` in its error. */
void expect_outcome(const char *output, int line, const char *outcome, const char *text);

#endif
