/* A round of commits with `mode = postgres`. The positions go to the database, which is where they
 * are read from, and then a marked copy goes to Kafka, for tools that watch the lag. */
#ifndef WEIR_LANE_DATABASE_COMMIT_H
#define WEIR_LANE_DATABASE_COMMIT_H

#include "kafka/postgres_positions.h"

struct lane;

/* The errand's, while that is out. */
struct database_commit {
    struct position_table *store;
    int64_t *from; /* by position: what this lane knows the database to have held */
};

/* A claim's part. */
struct stored_position {
    int64_t offset; /* last read or written; negative if there was none */
};

void database_commit_open(struct lane *lane);
void database_commit_close(struct lane *lane);
void database_commit_begin_round(struct lane *lane);

#endif
