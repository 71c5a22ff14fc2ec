/* What a snapshot means, in plain words. Pure functions. */
#ifndef WEIR_ADMIN_DIAGNOSIS_H
#define WEIR_ADMIN_DIAGNOSIS_H

#include "admin/snapshot.h"

/* A partition lags when its oldest record has been due for this long, or its buffer is full. */
#define LAGGING_AFTER_MS 3000
#define STALLED_AFTER_MS 10000
#define MOST_CONCLUSIONS 16

enum partition_verdict {
    PARTITION_RUNNING,
    PARTITION_LAGGING,
    PARTITION_STALLED,
    PARTITION_PAUSED,
    PARTITION_ERROR,
};

enum partition_verdict judge_partition(const struct snapshot *snapshot,
                                       const struct lane_view *lane,
                                       const struct partition_view *partition);
const char *partition_verdict_name(enum partition_verdict verdict);

/* `cause` and `advice` are made of names and numbers alone. The details point into the snapshot. */
struct conclusion {
    const char *code;  /* stable, for scripts */
    const char *lane;  /* NULL for the instance */
    const char *route; /* NULL unless it is about one of several */
    char cause[768], advice[768];
    const struct tenant *tenant;   /* or NULL */
    const struct key_excerpt *key; /* detail, or NULL */
    const char *error;             /* detail, or NULL */
};

struct diagnosis {
    struct conclusion items[MOST_CONCLUSIONS]; /* the most severe of each lane first */
    size_t count;
};

/* Empty if all is well. */
void diagnose(const struct snapshot *snapshot, struct diagnosis *diagnosis);

#endif
