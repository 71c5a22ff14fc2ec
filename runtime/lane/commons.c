#include "lane/commons.h"

#include "kafka/trouble.h"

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
