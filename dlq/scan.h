/* One pass over a dead-letter topic, up to the end that it had when the scan was opened. */
#ifndef WEIR_DLQ_SCAN_H
#define WEIR_DLQ_SCAN_H

#include "dlq/filter.h"
#include "dlq/journal.h"
#include "dlq/sequence.h"

struct query {
    const char *topic;
    const char *group; /* NULL for all letters but those that weir wrote for another group */
    struct filter filter;
    bool with_replayed;
    int64_t limit;
    int timeout_ms;
};

struct dlq_scan {
    const struct config *config;
    struct query query;
    struct topic_bounds bounds;
    struct topic_reader reader;
    struct topic_reader side_reader; /* for the audit, and for what pointers point to */
    struct journal journal;          /* the topic's own, which no change of config can lose */
    /* The journal of [dlq] topic, which is only read. It may list letters of another topic too. */
    struct journal configured;
    struct letter letter; /* the latest */
    bool keeps_key_order; /* may be set before the start */
    struct sequence sequence;

    int64_t found;    /* letters that were given out */
    int64_t replayed; /* that match, and were sent before */
    int64_t discarded;
    int64_t of_other_groups;
    char other_group[GROUP_NAME_SIZE]; /* the first of them */
};

/* Fixes the end and reads the journal. Close the scan also after a failure. */
int dlq_scan_open(struct dlq_scan *scan, const struct config *config, const struct query *query,
                  struct error *error);
/* Moves the end to where it is now. Only before the start. */
int dlq_scan_extend(struct dlq_scan *scan, struct error *error);
/* Audits the replay state, and starts to read. */
int dlq_scan_start(struct dlq_scan *scan, struct error *error);
/* Looks at one record. READ_RECORD means that `letter` is one that was asked for. */
enum reading dlq_scan_poll(struct dlq_scan *scan, struct error *error);
/* From 0 to 1. */
double dlq_scan_progress(const struct dlq_scan *scan);
void dlq_scan_close(struct dlq_scan *scan);

/* Gives the latest letter, a pointer, the bytes of the record that it stands for. Fails, saying
 * why, if that cannot be read or is gone. */
int dlq_scan_follow_pointer(struct dlq_scan *scan, struct error *error);

#endif
