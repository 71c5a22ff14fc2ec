/* Sums up a partition's progress as a checkpoint, which has 4 KB for any number of records.
 *
 * Unfinished records are the gaps between its ranges, unless a lag covers them: a flow that is
 * behind, or a key with many stubs, is named once in place of all its records. What still does not
 * fit is called unfinished, and so at worst repeats. */
#ifndef WEIR_CORE_SUMMARY_H
#define WEIR_CORE_SUMMARY_H

#include "core/progress.h"

/* What to commit now. The caller clears it. */
struct checkpoint progress_checkpoint(const struct progress *progress, int64_t now_ms);
/* For a transaction, which finishes the staged tasks below the checkpoint's offset: it stops at the
 * first task that is not staged or not due, and has no finished ranges. */
struct checkpoint progress_staged_checkpoint(const struct progress *progress, int64_t now_ms);

#endif
