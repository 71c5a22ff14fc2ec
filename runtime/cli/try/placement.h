/* What a running weir would make of a line before any call: its decoded form, route, order and
 * identity. */
#ifndef WEIR_CLI_TRY_PLACEMENT_H
#define WEIR_CLI_TRY_PLACEMENT_H

#include "cli/try/input.h"
#include "schema/schemas.h"

struct placement {
    /* OUTCOME_OK if the handler is to run; or else ignored, rejected, or an outage of the registry.
     */
    enum outcome outcome;
    struct error error;
    const struct config *route; /* NULL if the record cannot be decoded */
    size_t route_index;

    struct builder decoded[PART_COUNT]; /* empty for a part that no schema decoded */
    struct decoded delivered;
    struct order_key order;
    bool has_tenant;
    struct tenant tenant;
    /* Each is empty unless the setting finds nothing in the record. */
    struct error why_no_order, why_no_id;
    bool has_id;        /* by a `[dedup] id` */
    bool id_is_made_up; /* it rests on a position that the line does not give in full */
};

/* Sets the record's identity and `decoded`, which points into the placement. `schemas` is NULL
 * without a registry. It may wait for one. */
struct placement *place_line(const struct config *config, struct schemas *schemas,
                             struct record_json *parsed);
/* Takes NULL. */
void placement_free(struct placement *placement);

#endif
