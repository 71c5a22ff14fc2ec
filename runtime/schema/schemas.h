/* Turns framed keys and values into JSON, with schemas that it fetches from a registry and keeps.
 * One thread decodes. Fetches run on threads of their own. */
#ifndef WEIR_SCHEMA_SCHEMAS_H
#define WEIR_SCHEMA_SCHEMAS_H

#include "base/builder.h"
#include "base/error.h"
#include "config/config.h"
#include "core/record.h"

enum decoding {
    DECODING_PLAIN,    /* it has no framing, or its topic has none */
    DECODING_DONE,     /* the JSON has been added */
    DECODING_BAD,      /* it can never be decoded; the error says why, and quotes no data */
    DECODING_FETCHING, /* the registry is being asked for its schema */
    DECODING_OUTAGE,   /* that has failed, as the error says, and will be tried again */
};

struct schemas;

/* Makes no request. The config must outlast it. */
struct schemas *schemas_open(const struct config *config, struct error *error);
void schemas_close(struct schemas *schemas);

/* Never waits for the network. Only DECODING_DONE changes the size of `json`. */
enum decoding schemas_decode(struct schemas *schemas, const struct record *record,
                             enum record_part part, struct builder *json, struct error *error);

/* An eventfd that is readable once a fetch has ended, well or badly, or once one that failed may be
 * made again. Read it, and then decode again what was fetching or met an outage. */
int schemas_news_fd(const struct schemas *schemas);

/* For commands: waits for one fetch, and so never returns DECODING_FETCHING. */
enum decoding schemas_decode_waiting(struct schemas *schemas, const struct record *record,
                                     enum record_part part, struct builder *json,
                                     struct error *error);

#endif
