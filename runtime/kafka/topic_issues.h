/* What `weir check` and `weir run` both find wrong with the topics, in sentences with a remedy. */
#ifndef WEIR_KAFKA_TOPIC_ISSUES_H
#define WEIR_KAFKA_TOPIC_ISSUES_H

#include <stdbool.h>

#include "base/util.h"

enum severity {
    SEVERITY_ADVICE,  /* only for `check` */
    SEVERITY_RISK,    /* records could be lost */
    SEVERITY_REFUSAL, /* they would be, so weir does not start */
};

/* It starts zeroed. */
struct topic_issues {
    struct topic_issue {
        enum severity severity;
        char *text;
    } * items;
    size_t count;
};

void topic_issues_add(struct topic_issues *issues, enum severity severity, const char *format, ...)
    PRINTF_LIKE(3);
void topic_issues_clear(struct topic_issues *issues);

#endif
