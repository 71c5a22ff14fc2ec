/* What `weir check` and `weir run` both find wrong with the topics, in sentences with a remedy. */
#ifndef WEIR_KAFKA_HAZARDS_H
#define WEIR_KAFKA_HAZARDS_H

#include <stdbool.h>

#include "base/util.h"

enum gravity {
    HAZARD_ADVICE,  /* only for `check` */
    HAZARD_RISK,    /* records could be lost */
    HAZARD_REFUSAL, /* they would be, so weir does not start */
};

/* It starts zeroed. */
struct hazards {
    struct hazard {
        enum gravity gravity;
        char *text;
    } * items;
    size_t count;
};

void hazards_add(struct hazards *hazards, enum gravity gravity, const char *format, ...)
    PRINTF_LIKE(3);
void hazards_clear(struct hazards *hazards);

#endif
