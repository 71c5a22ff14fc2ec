/* Notices when `[dedup] id` finds nothing in nearly any record, as with a misspelt name. Such
 * records are told apart by position, so a producer's copies all run. */
#ifndef WEIR_LANE_ID_WATCH_H
#define WEIR_LANE_ID_WATCH_H

#include "base/error.h"
#include "lane/commons.h"

/* The two counts race each other, and the first to reach its limit gives the verdict. */
struct id_watch {
    int found, missed;
    bool has_verdict;
    bool at_risk;
};

/* `why` is NULL if the record has an id. */
void id_watch_note(struct id_watch *watch, struct commons *commons, const struct error *why);

#endif
