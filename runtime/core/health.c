#include "core/health.h"

void health_fail(struct health *health, const struct log_about *about, const char *cause) {
    if (!health->failed) {
        health->failed = true;
        log_error(about, "cannot go on: %s", cause);
    }
}

void health_set_risks(struct health *health, enum risk_source source, struct strings risks) {
    for (size_t i = 0; i < risks.count; i++) {
        if (!strings_have(&health->risks[source], risks.items[i])) {
            log_warn(NULL, "%s", risks.items[i]);
        }
    }
    strings_clear(&health->risks[source]);
    health->risks[source] = risks;
}

void health_free(struct health *health) {
    for (size_t source = 0; source < RISK_SOURCE_COUNT; source++) {
        strings_clear(&health->risks[source]);
    }
}
