/* Which dead letters a command is about. */
#ifndef WEIR_DLQ_FILTER_H
#define WEIR_DLQ_FILTER_H

#include "base/error.h"
#include "dlq/letter.h"

/* NULL lets everything through. */
struct filter {
    const char *reasons; /* separated by commas */
    const char *error;   /* a part of the text, or of its pattern, in any letter case */
    const char *key;     /* the bytes, or the way that `list` shows them */
    const char *source;
    int64_t since_ms, until_ms; /* when it was dead-lettered; `until_ms` is not included */
};

#define EVERY_LETTER ((struct filter){.since_ms = INT64_MIN, .until_ms = NEVER})

int filter_check_reasons(const char *reasons, struct error *error);
bool filter_matches(const struct filter *filter, const struct letter *letter);

#endif
