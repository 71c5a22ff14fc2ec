/* What weir keeps in Redis, and the commands that change it. This is a stored format:
 *
 *   weir:1:GROUP:ID   ID is the identity in base64url. The value is 1 once a copy has succeeded,
 *                     and until then the token of the lease under which one is running. */
#ifndef WEIR_REDIS_COMMANDS_H
#define WEIR_REDIS_COMMANDS_H

#include "core/record.h"
#include "redis/connection.h"

#define DONE_VALUE "1"

#define CLAIM_COMMAND(key, token, ms) COMMAND("SET", key, token, "NX", "PX", ms)
#define READ_COMMAND(key) COMMAND("GET", key)
#define MARK_COMMAND(key, ms) COMMAND("SET", key, DONE_VALUE, "PX", ms)
/* Answers 1 if the claim is ours, and takes it again if Redis has forgotten it. */
#define RENEW_COMMAND(key, token, ms) COMMAND("EVAL", renew_script, "1", key, token, ms)
#define RELEASE_COMMAND(key, token) COMMAND("EVAL", release_script, "1", key, token)

extern const char renew_script[], release_script[];

/* Room for one key of the group at a time. */
struct dedup_key {
    char *text;
    char *id; /* within the text */
};

struct dedup_key dedup_key_new(const char *group);
/* Returns the key's text. */
const char *dedup_key_set(struct dedup_key *key, const struct identity *identity);
void dedup_key_free(struct dedup_key *key);

#endif
