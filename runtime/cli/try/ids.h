/* What `weir try` knows of [dedup] id without asking the store. */
#ifndef WEIR_CLI_TRY_IDS_H
#define WEIR_CLI_TRY_IDS_H

#include "core/identity.h"

/* Set `rule`, and zero the rest. */
struct try_ids {
    const struct identity_rule *rule;
    size_t found; /* records that have had an id */
    void *handled;

    /* Of the last record. */
    bool has_id;
    struct error why_not;
};

/* Gives the record its identity. */
void try_ids_identify(struct try_ids *ids, struct record *record);
/* Prints a line about the last record's id. */
void try_ids_print(const struct try_ids *ids, const struct identity *identity);

void try_ids_note_handled(struct try_ids *ids, const struct identity *identity);
bool try_ids_was_handled(const struct try_ids *ids, const struct identity *identity);
void try_ids_free(struct try_ids *ids);

#endif
