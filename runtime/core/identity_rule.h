/* A parsed `[dedup] id`. Private to this folder. */
#ifndef WEIR_CORE_IDENTITY_RULE_H
#define WEIR_CORE_IDENTITY_RULE_H

#include "core/identity.h"

enum part_kind {
    PART_POSITION,
    PART_TOPIC,
    PART_KEY,
    PART_HEADER,
    PART_JSON,
};

struct part {
    enum part_kind kind;
    char *name;           /* "key", "header:NAME" and so on, with the kind in lower case */
    const char *argument; /* within the name: what follows the colon */
    char **steps;         /* of a JSON pointer, unescaped */
    size_t step_count;
};

struct identity_rule {
    struct part parts[IDENTITY_MAX_PARTS];
    size_t count;
};

#endif
