/* What like errors have in common. */
#ifndef WEIR_DLQ_PATTERN_H
#define WEIR_DLQ_PATTERN_H

#include <stddef.h>

#define PATTERN_SIZE 321

/* The start of the error's text on one line, with # for each number and id. Valid UTF-8 stays so.
 * Returns the length. */
size_t pattern_of_error(char pattern[static PATTERN_SIZE], const char *error);

#endif
