/* A round of commits with `mode = postgres`. The positions go to the database, which is where they
 * are read from, and then to Kafka, for tools that watch the lag. */
#ifndef WEIR_LANE_DATABASE_COMMIT_H
#define WEIR_LANE_DATABASE_COMMIT_H

#include "postgres/positions.h"

struct lane;

/* The errand's, while that is out. */
struct database_commit {
    struct positions *store;
    int64_t *from; /* by position: what this lane knows the database to have held */
    int64_t settled_ms;
};

/* A claim's part. */
struct stored_position {
    int64_t offset; /* last read or written; negative if there was none */

    /* All that was written to the partition before `settled_ms` is finished. The same will hold
     * for `end_ms` once the watermark has reached `end_offset`. Wall times; 0 is unknown. */
    int64_t settled_ms;
    int64_t end_offset, end_ms;
};

void database_commit_open(struct lane *lane);
void database_commit_close(struct lane *lane);
void database_commit_begin_round(struct lane *lane);

#endif
