/* What the registry has said, and the threads that ask it. One thread calls all of this. */
#ifndef WEIR_SCHEMA_LOOKUPS_H
#define WEIR_SCHEMA_LOOKUPS_H

#include "schema/registry.h"

/* Fetches that find nothing: this many at once, and then this many a second. */
#define MISSES_BURST 100
#define MISSES_PER_SECOND 50

struct question {
    struct bytes name; /* a frame's id, or a subject */
    bool is_subject;
    bool is_unlikely; /* it waits for the others, and its absence is believed for longer */
    bool is_hurried;  /* the first "no" is believed */
};

enum lookup_state {
    LOOKUP_ASKING,
    LOOKUP_FOUND,
    LOOKUP_REFUSED, /* missing or unusable */
    LOOKUP_FAILING,
};

struct known_schema {
    enum schema_format format;
    const struct decoder *decoder; /* NULL for JSON Schema */
    void *compiled;
};

struct lookups;

struct lookups *lookups_open(const struct config *config, struct error *error);
void lookups_close(struct lookups *lookups);
/* As schemas_news_fd. */
int lookups_news_fd(const struct lookups *lookups);

/* Says what is known, and has the registry asked if that is due. The schema lasts until the next
 * call. */
enum lookup_state lookups_ask(struct lookups *lookups, struct question question,
                              struct known_schema *schema, struct error *error);
/* Whether any fetch is queued or under way. */
bool lookups_are_busy(struct lookups *lookups);

#endif
