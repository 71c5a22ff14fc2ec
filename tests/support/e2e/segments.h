/* Changes the files of the private broker's log, as a failing disk or an unclean election would. A
 * partition must have a single segment. */
#ifndef WEIR_TESTS_E2E_SEGMENTS_H
#define WEIR_TESTS_E2E_SEGMENTS_H

#include <stdint.h>

/* Drops the batch that starts at that offset, and all after it. The broker must have been killed,
 * and its next start has a higher leader epoch. */
void cut_log(const char *topic, int partition, int64_t offset);
/* Flips a bit in the last value of the batch that starts at that offset. Twice undoes it. */
void flip_bit(const char *topic, int partition, int64_t offset);

#endif
