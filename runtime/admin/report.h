/* The reply to "status", for people. It may come from another version of weir, so any field may be
 * missing. */
#ifndef WEIR_ADMIN_REPORT_H
#define WEIR_ADMIN_REPORT_H

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

void report_print(FILE *out, const json_t *status);
/* The instance's and its lanes' problems, one to a line. */
void report_print_problems(FILE *out, const json_t *status);

/* A text field of the status or of one of its parts; "?" if it is missing. */
const char *report_text(const json_t *object, const char *name);
/* A lane's metric; 0 if it is missing. */
int64_t report_metric(const json_t *lane, const char *name);

#endif
