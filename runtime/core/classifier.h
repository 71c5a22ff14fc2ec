/* What a config makes of a record's fields: its key for ordering, its route and its identity. Pure,
 * and never changed once it is built, so any thread may use it. */
#ifndef WEIR_CORE_CLASSIFIER_H
#define WEIR_CORE_CLASSIFIER_H

#include "core/condition.h"
#include "core/flow.h"

struct route_rule {
    char *name;
    struct condition when;
    struct field_list id; /* empty without a `[dedup] id` */
    bool id_is_own;       /* so its ids never equal another route's */
};

struct classifier {
    struct field_table fields;
    enum ordering ordering;
    struct field_list order;   /* empty unless ORDERING_KEY goes by fields */
    struct field_list tenant;  /* empty without [tenant] */
    uint32_t order_stamp;      /* names the fields of both */
    struct route_rule *routes; /* the last takes any record */
    size_t route_count;
    uint64_t digest; /* equal for two that treat every record alike */
};

struct classifier *classifier_new(void);
void classifier_free(struct classifier *classifier);
int classifier_set_ordering(struct classifier *classifier, const char *text, struct error *error);
/* After the ordering, and before the routes. */
int classifier_set_tenant(struct classifier *classifier, const char *text, struct error *error);
/* `when` is NULL for the last. */
int classifier_add_route(struct classifier *classifier, const char *name, const char *when,
                         bool ignores, struct error *error);
/* Of the route that was added last. */
int classifier_set_id(struct classifier *classifier, const char *text, bool is_own,
                      struct error *error);

/* After each of these, `reader->has_lacked` means that the answer is not known yet. */

/* Returns NULL, or why the record is ordered by its Kafka key in place of that `field`. */
const char *classify_order(const struct classifier *classifier, struct field_reader *reader,
                           struct order_key *key, const struct field **field);
/* NULL without [tenant]. Otherwise `tenant`, filled in. */
const struct tenant *classify_tenant(const struct classifier *classifier,
                                     struct field_reader *reader, struct tenant *tenant);
size_t classify_route(const struct classifier *classifier, struct field_reader *reader);
/* As identity_of does. The route has an id. */
bool classify_identity(const struct classifier *classifier, size_t route,
                       struct field_reader *reader, struct identity *identity, struct error *why);

#endif
