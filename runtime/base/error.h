/* Why something failed, in words for the operator: the cause, then the remedy. A function that can
 * fail returns -1 or NULL and fills one in; whoever decides what happens next logs it. */
#ifndef WEIR_BASE_ERROR_H
#define WEIR_BASE_ERROR_H

#include "base/util.h"

struct error {
    char text[1024];
};

/* Both return -1, so that a failure is one statement. An argument may be the error's own text. */
int error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);
/* Puts "context: " before the text. */
int error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2);

#endif
