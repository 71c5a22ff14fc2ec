/* The properties that the loaded librdkafka says it has. Any thread. */
#ifndef WEIR_CONFIG_KAFKA_CATALOG_H
#define WEIR_CONFIG_KAFKA_CATALOG_H

#include <stdbool.h>

enum kafka_type {
    KAFKA_TEXT,
    KAFKA_INTEGER,
    KAFKA_FLOAT,
    KAFKA_CHOICE, /* a boolean, one word of several, or a list of flags */
};

struct kafka_property {
    const char *name;
    const char *canonical; /* the same for all names of one property */
    const char *range;     /* the bounds or the choices, in words; may be empty */
    enum kafka_type type;
    bool is_path;
    bool for_consumer, for_producer;
};

/* Ends with a row whose name is NULL. Callbacks and other pointers are left out. */
const struct kafka_property *kafka_catalog(void);
/* NULL for an unknown name, and for the few that the library takes but does not list. */
const struct kafka_property *kafka_catalog_find(const char *name);
/* `name` itself if the catalog lacks it. */
const char *kafka_canonical_name(const char *name);

/* Whether `group.protocol = consumer` (KIP-848) is fit for production. */
bool kafka_has_consumer_protocol(void);

#endif
