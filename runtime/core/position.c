#include "core/position.h"

#include <stdio.h>

#include "base/alloc.h"
#include "core/partition_set.h"

struct position *positions_add(struct positions *positions, struct topic_partition name) {
    if (positions->count == positions->capacity) {
        positions->capacity = 2 * positions->capacity + 4;
        positions->items =
            xreallocarray(positions->items, positions->capacity, sizeof *positions->items);
    }
    struct position *position = &positions->items[positions->count++];
    *position =
        (struct position){{xstrdup(name.topic), name.partition}, .checkpoint = NO_CHECKPOINT};
    position->checkpoint.offset = OFFSET_NONE;
    return position;
}

void positions_clear(struct positions *positions) {
    for (size_t i = 0; i < positions->count; i++) {
        free((char *)positions->items[i].name.topic);
        checkpoint_clear(&positions->items[i].checkpoint);
    }
    free(positions->items);
    *positions = (struct positions){0};
}

void positions_sort(struct positions *positions) {
    if (positions->count > 0) {
        qsort(positions->items, positions->count, sizeof(struct position), topic_partition_compare);
    }
}

struct position *positions_find(const struct positions *positions, struct topic_partition name) {
    return positions->count == 0 ? NULL
                                 : bsearch(&name, positions->items, positions->count,
                                           sizeof(struct position), topic_partition_compare);
}

char *positions_describe(const struct positions *positions) {
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    for (size_t i = 0; i < positions->count; i++) {
        const struct position *at = &positions->items[i];
        int32_t number = at->name.partition;
        bool opens = i == 0 || strcmp(at[-1].name.topic, at->name.topic) != 0;
        bool closes = i + 1 == positions->count || strcmp(at[1].name.topic, at->name.topic) != 0;
        if (opens) {
            fprintf(stream, "%s%s[%d", i > 0 ? " " : "", at->name.topic, number);
        } else if (at[-1].name.partition + 1 != number) {
            fprintf(stream, ",%d", number);
        } else if (closes || at[1].name.partition != number + 1) {
            fprintf(stream, "-%d", number);
        }
        fputs(closes ? "]" : "", stream);
    }
    fputs(positions->count == 0 ? "nothing" : "", stream);
    fclose(stream);
    return text;
}
