/* Which dead letters a command is about. */
#ifndef WEIR_DLQ_FILTER_H
#define WEIR_DLQ_FILTER_H

#include "base/error.h"
#include "base/strings.h"
#include "dlq/letter.h"

/* NULL, or an empty list, lets everything through. */
struct filter {
    const char *reasons; /* separated by commas */
    const char *error;   /* a part of the text, or of its pattern, in any letter case */
    struct strings keys; /* any of them: the bytes, or the way that `list` shows them */
    struct strings sources, routes;
    int64_t since_ms, until_ms; /* when it was dead-lettered; `until_ms` is not included */
};

#define EVERY_LETTER ((struct filter){.since_ms = INT64_MIN, .until_ms = NEVER})

int filter_check_reasons(const char *reasons, struct error *error);
bool filter_matches(const struct filter *filter, const struct letter *letter);

#endif
