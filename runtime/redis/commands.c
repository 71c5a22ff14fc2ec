#include "redis/commands.h"

#include <string.h>

#include "base/alloc.h"

#define ID_LENGTH 22

/* Scripts are rare, so they are sent whole, and no server needs to remember them. */
const char renew_script[] = "if redis.call('get',KEYS[1])==ARGV[1] then "
                            "return redis.call('pexpire',KEYS[1],ARGV[2]) end "
                            "return redis.call('set',KEYS[1],ARGV[1],'nx','px',ARGV[2]) and 1 or 0";

const char release_script[] = "if redis.call('get',KEYS[1])==ARGV[1] then "
                              "return redis.call('del',KEYS[1]) end return 0";

struct dedup_key dedup_key_new(const char *group) {
    char *text = xasprintf("weir:1:%s:%*s", group, ID_LENGTH, "");
    return (struct dedup_key){text, text + strlen(text) - ID_LENGTH};
}

const char *dedup_key_set(struct dedup_key *key, const struct identity *identity) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    for (size_t i = 0; i < ID_LENGTH; i++) {
        size_t byte = i * 6 / 8;
        unsigned next = byte + 1 < sizeof identity->bytes ? identity->bytes[byte + 1] : 0;
        unsigned pair = (unsigned)identity->bytes[byte] << 8 | next;
        key->id[i] = digits[pair >> (10 - i * 6 % 8) & 63];
    }
    return key->text;
}

void dedup_key_free(struct dedup_key *key) {
    free(key->text);
}
