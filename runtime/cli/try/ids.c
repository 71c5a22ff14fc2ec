#include "cli/try/ids.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "base/text.h"

void try_ids_identify(struct try_ids *ids, struct record *record) {
    ids->has_id = identity_of(ids->rule, record, &record->identity, &ids->why_not);
    ids->found += ids->has_id;
}

void try_ids_print(const struct try_ids *ids, const struct identity *identity) {
    if (!ids->has_id) {
        char *why = text_escape(ids->why_not.text, strlen(ids->why_not.text));
        printf("  no id, so it is deduplicated by position alone: %s\n", why);
        free(why);
        return;
    }
    fputs("  id ", stdout);
    for (size_t i = 0; i < sizeof identity->bytes; i++) {
        printf("%02x", identity->bytes[i]);
    }
    putchar('\n');
}

static int compare(const void *one, const void *other) {
    return memcmp(one, other, sizeof(struct identity));
}

void try_ids_note_handled(struct try_ids *ids, const struct identity *identity) {
    if (!try_ids_was_handled(ids, identity)) {
        void *copy = memcpy(xmalloc(sizeof *identity), identity, sizeof *identity);
        INVARIANT(tsearch(copy, &ids->handled, compare) != NULL);
    }
}

bool try_ids_was_handled(const struct try_ids *ids, const struct identity *identity) {
    return tfind(identity, &ids->handled, compare) != NULL;
}

void try_ids_free(struct try_ids *ids) {
    tdestroy(ids->handled, free);
}
