/* Maps a 64-bit hash to one word, in about 24 bytes an entry. It starts zeroed, and shrinks as it
 * empties. The hashes 0 and 1 count as the same. */
#ifndef WEIR_BASE_HASH_MAP_H
#define WEIR_BASE_HASH_MAP_H

#include <stdbool.h>

#include "base/util.h"

struct map_entry {
    uint64_t hash; /* 0 where there is none */
    union {
        int64_t number;
        void *pointer;
        struct {
            uint32_t first, end;
        } span;
    };
};

struct hash_map {
    struct map_entry *entries;
    size_t count, capacity;
};

/* An entry lasts until the map next changes. */
struct map_entry *map_find(const struct hash_map *map, uint64_t hash);
/* Adds it, zeroed, if it is new. */
struct map_entry *map_get(struct hash_map *map, uint64_t hash);
void map_remove(struct hash_map *map, struct map_entry *entry);
/* `is_over` may be asked twice about an entry that stays. */
void map_remove_if(struct hash_map *map, bool (*is_over)(struct map_entry *, void *context),
                   void *context);
void map_free(struct hash_map *map);

/* Declares `entry` and visits each. The body must not change the map. */
#define MAP_EACH(entry, map)                                                                       \
    for (struct map_entry *entry = map_next(map, 0); entry != NULL;                                \
         entry = map_next(map, (size_t)(entry - (map)->entries) + 1))

static inline struct map_entry *map_next(const struct hash_map *map, size_t from) {
    while (from < map->capacity && map->entries[from].hash == 0) {
        from++;
    }
    return from < map->capacity ? &map->entries[from] : NULL;
}

#endif
