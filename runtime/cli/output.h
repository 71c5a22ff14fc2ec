/* Text, tables and JSON for the commands to print, and the --timeout of those that ask the cluster.
 */
#ifndef WEIR_CLI_OUTPUT_H
#define WEIR_CLI_OUTPUT_H

#include <jansson.h>
#include <stdio.h>

#include "base/builder.h"
#include "cli/cli.h"
#include "core/record.h"

#define DEFAULT_CLUSTER_TIMEOUT "20s"
#define TIMEOUT_OPTION                                                                             \
    { "timeout", "TIME", "how long to wait for each answer (default: " DEFAULT_CLUSTER_TIMEOUT ")" }

int read_timeout(const struct invocation *invocation, const char *fallback, int *timeout_ms,
                 struct error *error);

/* One line, escaped, so it may hold untrusted text. */
void print_line(FILE *out, const char *format, ...) PRINTF_LIKE(2);
/* Takes over the JSON and prints it on one line, in ASCII, which is safe on a terminal too. */
void print_json(json_t *json);
/* Prints an array of objects as a table, after a blank line; nothing if it is empty. `alignment`
 * and `heading` are as in admin/table.h, and `members` names what each column shows. */
void print_rows(const json_t *rows, const char *alignment, const char *heading,
                const char *const *members);
/* A JSON string of untrusted text, with ? for what is not UTF-8. */
json_t *json_clean_string(const char *text);
/* Null for a negative number, which means unknown. */
json_t *json_known(int64_t number);
/* As a string where the bytes are text, and else as base64 under `coded_name`. */
void json_set_bytes(json_t *object, const char *name, const char *coded_name, struct bytes bytes);
/* An array, in the form that `weir try` reads. */
json_t *json_headers(const struct header *items, size_t count);
/* Takes over the JSON, and adds it as print_json would, less so many bytes at each end. */
void json_add_dumped(struct builder *out, json_t *json, size_t trimmed_start, size_t trimmed_end);
/* Adds well-formed JSON in UTF-8 on one line and in ASCII, with its numbers as they are written. */
void json_add_as_ascii(struct builder *out, struct bytes json);

/* Returns `status`, unless standard output could not be written. */
enum exit_status finish_output(enum exit_status status);

#endif
