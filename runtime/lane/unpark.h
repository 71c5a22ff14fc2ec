/* Keeps the main lane's parked keys true to the retry topic: rebuilds them for new claims by a
 * scan, and releases them as the retry lane's commits come in. */
#ifndef WEIR_LANE_UNPARK_H
#define WEIR_LANE_UNPARK_H

#include "base/background.h"
#include "kafka/retry_reader.h"
#include "kafka/topics.h"

struct lane;

enum scan_state {
    SCAN_NONE,
    SCAN_BEGINNING,
    SCAN_READING,
};

struct unparker {
    bool in_use; /* only the main lane parks keys, and only with key order and a retry topic */
    struct background background;
    int64_t asked_at_ms, next_at_ms;
    bool scan_wanted;
    char *problem;
    char topic_id[TOPIC_ID_SIZE];

    /* The errand's. */
    struct retry_reader reader;
    enum scan_state scan;
    int32_t partition_count;
    bool failed;
    struct error error;
};

int unpark_open(struct lane *lane, struct error *error);
void unpark_close(struct lane *lane);

/* Some claims are unscanned. They move on to announcing once their parked keys are known. */
void unpark_scan_soon(struct lane *lane);
void unpark_turn(struct lane *lane);
void unpark_check_topic_id(struct lane *lane, const char *topic_id);

#endif
