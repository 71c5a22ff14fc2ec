#include "kafka/cluster.h"

#include "kafka/client.h"
#include "kafka/errors.h"

int cluster_open(struct cluster *cluster, struct error *error) {
    wakeup_start(&cluster->wakeup, cluster->loop);
    cluster->producer = client_open(cluster->config, CLIENT_PRODUCER, error);
    if (cluster->producer == NULL) {
        return -1;
    }
    watched_queue_open(&cluster->reports, rd_kafka_queue_get_main(cluster->producer),
                       &cluster->wakeup);
    return 0;
}

void cluster_close(struct cluster *cluster) {
    watched_queue_close(&cluster->reports);
    rd_kafka_destroy(cluster->producer);
}

bool cluster_note_error(struct cluster *cluster, rd_kafka_t *client, const struct log_about *about,
                        rd_kafka_resp_err_t code, const char *detail, struct error *explanation) {
    cluster->health->topics_in_doubt = true;
    switch (kafka_error_explain(client, code, detail, explanation)) {
    case ERROR_IS_NETWORK:
        /* Every client reports every attempt. The topic watch says once whether it is an outage. */
        log_debug(about, "%s", explanation->text);
        if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
            cluster->network_error = *explanation;
        }
        return false;
    case ERROR_IS_PASSING:
        log_warn(about, "Kafka reports: %s", explanation->text);
        if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL ||
            code == RD_KAFKA_RESP_ERR__TRANSPORT) {
            cluster->network_error = *explanation;
        }
        return true;
    default:
        health_fail(cluster->health, about, explanation->text);
        return true;
    }
}
