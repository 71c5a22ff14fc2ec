#include "lane/id_watch.h"

/* So 95% of the records must lack an id. */
#define FOUND_LIMIT 10
#define MISSED_LIMIT 190
/* While no record has had one. */
#define FIRST_MISSED_LIMIT 5

static void give_verdict(struct id_watch *watch, struct commons *commons, const struct error *why) {
    bool at_risk = why != NULL;
    if (at_risk && !watch->at_risk) {
        commons_set_risks(commons, RISKS_OF_IDS,
                          json_pack("[s++]", "[dedup] id finds nothing in nearly any record (",
                                    why->text,
                                    "), so a producer's copies are not recognised. `weir try` "
                                    "shows the id of a sample record."));
    } else if (!at_risk && watch->at_risk) {
        commons_set_risks(commons, RISKS_OF_IDS, NULL);
    }
    *watch = (struct id_watch){.has_verdict = true, .at_risk = at_risk};
}

void id_watch_note(struct id_watch *watch, struct commons *commons, const struct error *why) {
    int missed_limit = watch->has_verdict || watch->found > 0 ? MISSED_LIMIT : FIRST_MISSED_LIMIT;
    if (why == NULL ? ++watch->found >= FOUND_LIMIT : ++watch->missed >= missed_limit) {
        give_verdict(watch, commons, why);
    }
}
