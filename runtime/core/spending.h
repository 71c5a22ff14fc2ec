/* The rules of at-most-once delivery. A commit spends a record before it starts, and with it those
 * below, which may be waiting for their key. A later commit gives back the ones that never started,
 * by listing all the others as finished ranges. */
#ifndef WEIR_CORE_SPENDING_H
#define WEIR_CORE_SPENDING_H

#include "core/progress.h"

/* Calls finished every task below `spent`, and every one that has started. It spends more if the
 * ranges would not fit the metadata, since a range that was left out would run twice. */
struct checkpoint spending_checkpoint(const struct progress *progress, int64_t spent,
                                      size_t metadata_size);

/* Whether one more record may be read: whichever of the `tasks` unfinished ones come to start, the
 * rest can be given back. */
bool spending_has_room(const struct progress *progress, int64_t tasks, size_t metadata_size);

struct losses {
    int64_t unstarted;
    int64_t unwritten; /* have run, but Kafka lacks their dead letter or emitted records */
};

/* What is lost if the partition is given up while its commit stands at `committed`. */
struct losses spending_losses(const struct progress *progress, int64_t committed);

#endif
