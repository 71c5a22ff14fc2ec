/* When the table is full its rarer half goes, so a flood that follows a thousand one-off errors is
 * still seen. */
#include "dlq/summary.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/invariant.h"

static struct error_kind **slot_for(struct summary *summary, uint64_t hash) {
    size_t i = hash % COUNT_OF(summary->index);
    while (summary->index[i] != NULL && summary->index[i]->hash != hash) {
        i = (i + 1) % COUNT_OF(summary->index);
    }
    return &summary->index[i];
}

static int compare_kinds(const void *left, const void *right) {
    const struct error_kind *a = left;
    const struct error_kind *b = right;
    if (a->count != b->count) {
        return a->count > b->count ? -1 : 1;
    }
    int order = strcmp(a->reason, b->reason);
    order = order != 0 ? order : strcmp(a->route, b->route);
    return order != 0 ? order : strcmp(a->pattern, b->pattern);
}

static int compare_reasons(const void *left, const void *right) {
    const struct reason_count *a = left;
    const struct reason_count *b = right;
    if (a->count != b->count) {
        return a->count > b->count ? -1 : 1;
    }
    return strcmp(a->reason, b->reason);
}

static void keep_most_frequent(struct summary *summary, size_t count) {
    qsort(summary->kinds, summary->kind_count, sizeof *summary->kinds, compare_kinds);
    while (summary->kind_count > count) {
        summary->ungrouped += summary->kinds[--summary->kind_count].count;
    }
    memset(summary->index, 0, sizeof summary->index);
    for (size_t i = 0; i < summary->kind_count; i++) {
        *slot_for(summary, summary->kinds[i].hash) = &summary->kinds[i];
    }
}

/* Returns the reason's place, which stays the same until the summary is sorted. */
static size_t count_reason(struct summary *summary, const char *reason) {
    size_t i = 0;
    while (i < summary->reason_count && strcmp(summary->reasons[i].reason, reason) != 0) {
        i++;
    }
    INVARIANT(i < SUMMARY_MAX_REASONS);
    summary->reason_count = MAX(summary->reason_count, i + 1);
    summary->reasons[i].reason = reason;
    summary->reasons[i].count++;
    return i;
}

static struct error_kind *add_kind(struct summary *summary, const struct letter *letter,
                                   uint64_t hash) {
    if (summary->kind_count == SUMMARY_MAX_KINDS) {
        keep_most_frequent(summary, SUMMARY_MAX_KINDS / 2);
    }
    struct error_kind *kind = &summary->kinds[summary->kind_count++];
    *kind = (struct error_kind){
        .reason = letter->reason, .hash = hash, .first_ms = INT64_MAX, .last_ms = INT64_MIN};
    pattern_of_error(kind->pattern, letter->error);
    memcpy(kind->route, letter->route, strlen(letter->route));
    memcpy(kind->example, letter->error, strlen(letter->error));
    *slot_for(summary, hash) = kind;
    return kind;
}

void summary_add(struct summary *summary, const struct letter *letter) {
    char pattern[PATTERN_SIZE];
    size_t length = pattern_of_error(pattern, letter->error);
    uint64_t hash = XXH3_64bits_withSeed(pattern, length, count_reason(summary, letter->reason));
    hash = XXH3_64bits_withSeed(letter->route, strlen(letter->route), hash);
    struct error_kind *kind = *slot_for(summary, hash);
    if (kind == NULL) {
        kind = add_kind(summary, letter, hash);
    }
    summary->count++;
    kind->count++;
    kind->first_ms = MIN(kind->first_ms, letter->stored.timestamp_ms);
    kind->last_ms = MAX(kind->last_ms, letter->stored.timestamp_ms);
}

void summary_sort(struct summary *summary) {
    keep_most_frequent(summary, SUMMARY_MAX_KINDS);
    qsort(summary->reasons, summary->reason_count, sizeof *summary->reasons, compare_reasons);
}
