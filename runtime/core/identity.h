/* What makes two records copies: `[dedup] id`, and the hash that it gives a record. Pure.
 *
 * Identities are stored, so the hashed bytes are a format. docs/redis.md spells it out. */
#ifndef WEIR_CORE_IDENTITY_H
#define WEIR_CORE_IDENTITY_H

#include <stdbool.h>

#include "base/error.h"
#include "core/record.h"

#define IDENTITY_MAX_PARTS 16
/* A larger value is not parsed, since the poll thread would stall on it. */
#define IDENTITY_MAX_JSON_BYTES ((size_t)1024 * 1024)

struct identity_rule;

struct identity_rule *identity_rule_parse(const char *text, struct error *error);
void identity_rule_free(struct identity_rule *rule);
/* Whether records of different topics always differ. */
bool identity_rule_names_topic(const struct identity_rule *rule);

/* Always gives an identity. False if that is the record's position because a part of the rule was
 * of no use; `why` then names the part, and quotes nothing of the record. */
bool identity_of(const struct identity_rule *rule, const struct record *record,
                 struct identity *identity, struct error *why);

#define IDEMPOTENCY_KEY_SIZE 33
#define IDEMPOTENCY_PREFIX_SIZE 9

/* The key that a handler gets for a record, in hex digits. A record with a zero identity goes by
 * its position. Apps store these keys, so docs/formats.md spells them out. */
void idempotency_key(const char *group, const struct record *record,
                     char key[IDEMPOTENCY_KEY_SIZE]);
/* What all the keys of a group start with. */
void idempotency_prefix(const char *group, char prefix[IDEMPOTENCY_PREFIX_SIZE]);

#endif
