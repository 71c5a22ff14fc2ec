#include "core/keys.h"

#include <string.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/freelist.h"

#define MIN_BUCKETS 16
#define KEPT_BUCKETS 512

bool key_of(const struct record *record, enum ordering ordering, uint64_t *hash) {
    if (ordering == ORDERING_NONE || (ordering == ORDERING_KEY && record->key.data == NULL)) {
        return false;
    }
    /* One retry partition carries records of many sources, so the origin is part of the key. */
    *hash = XXH3_64bits_withSeed(record->topic, strlen(record->topic), (uint64_t)record->partition);
    if (ordering == ORDERING_KEY) {
        *hash = XXH3_64bits_withSeed(record->key.data, record->key.size, *hash);
    }
    return true;
}

static struct key **bucket_of(const struct keys *keys, uint64_t hash) {
    return &keys->buckets[hash & (keys->bucket_count - 1)];
}

static void insert(struct keys *keys, struct key *key) {
    struct key **bucket = bucket_of(keys, key->hash);
    key->next_in_bucket = *bucket;
    *bucket = key;
}

static void resize(struct keys *keys, size_t bucket_count) {
    struct keys old = *keys;
    keys->buckets = xcalloc(bucket_count, sizeof(struct key *));
    keys->bucket_count = bucket_count;
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct key *key = old.buckets[i], *next; key != NULL; key = next) {
            next = key->next_in_bucket;
            insert(keys, key);
        }
    }
    free(old.buckets);
}

struct key *keys_find(const struct keys *keys, uint64_t hash) {
    struct key *key = keys->count > 0 ? *bucket_of(keys, hash) : NULL;
    while (key != NULL && key->hash != hash) {
        key = key->next_in_bucket;
    }
    return key;
}

struct key *keys_get(struct keys *keys, uint64_t hash) {
    struct key *known = keys_find(keys, hash);
    if (known != NULL) {
        return known;
    }
    if (2 * keys->count >= keys->bucket_count) {
        resize(keys, MAX(MIN_BUCKETS, 2 * keys->bucket_count));
    }
    struct key *key = freelist_take(sizeof *key);
    *key = (struct key){.hash = hash};
    insert(keys, key);
    keys->count++;
    return key;
}

void keys_tidy(struct keys *keys, struct key *key) {
    if (key->first != NULL || key->held) {
        return;
    }
    struct key **link = bucket_of(keys, key->hash);
    while (*link != key) {
        link = &(*link)->next_in_bucket;
    }
    *link = key->next_in_bucket;
    freelist_give(key, sizeof *key);

    /* Any partition may borrow half the buffer for a while. It must not keep the table for that. */
    if (--keys->count == 0 && keys->bucket_count > KEPT_BUCKETS) {
        keys_free(keys);
    }
}

void keys_free(struct keys *keys) {
    for (size_t i = 0; i < keys->bucket_count; i++) {
        for (struct key *key = keys->buckets[i], *next; key != NULL; key = next) {
            next = key->next_in_bucket;
            freelist_give(key, sizeof *key);
        }
    }
    free(keys->buckets);
    *keys = (struct keys){0};
}
