#include "lane/commons.h"

#include "kafka/errors.h"

void commons_fail(struct commons *commons, const struct log_about *about, const char *cause) {
    if (!commons->failed) {
        commons->failed = true;
        log_error(about, "cannot go on: %s", cause);
    }
}

bool commons_note_error(struct commons *commons, rd_kafka_t *client, const struct log_about *about,
                        rd_kafka_resp_err_t code, const char *detail, struct error *explanation) {
    commons->cluster_in_doubt = true;
    switch (trouble_explain(client, code, detail, explanation)) {
    case TROUBLE_NETWORK:
        /* Every client reports every attempt. The survey says once whether it is an outage. */
        log_debug(about, "%s", explanation->text);
        if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
            commons->network_error = *explanation;
        }
        return false;
    case TROUBLE_PASSING:
        log_warn(about, "Kafka reports: %s", explanation->text);
        if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL ||
            code == RD_KAFKA_RESP_ERR__TRANSPORT) {
            commons->network_error = *explanation;
        }
        return true;
    default:
        commons_fail(commons, about, explanation->text);
        return true;
    }
}

static bool array_has(const json_t *array, const json_t *wanted) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (json_equal(json_array_get(array, i), wanted)) {
            return true;
        }
    }
    return false;
}

void commons_set_risks(struct commons *commons, enum risk_source source, json_t *texts) {
    for (size_t i = 0; i < json_array_size(texts); i++) {
        if (!array_has(commons->risks[source], json_array_get(texts, i))) {
            log_warn(NULL, "%s", json_string_value(json_array_get(texts, i)));
        }
    }
    json_decref(commons->risks[source]);
    commons->risks[source] = texts;
}

void commons_free(struct commons *commons) {
    for (size_t source = 0; source < RISK_SOURCE_COUNT; source++) {
        json_decref(commons->risks[source]);
    }
}
