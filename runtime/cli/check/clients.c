/* Whether librdkafka takes the settings for every kind of client that an instance opens, and the
 * cluster lets it start transactions. None of these clients joins a group. */
#include "base/alloc.h"
#include "cli/check/check.h"
#include "kafka/client.h"

static void ignore_report(rd_kafka_t *producer, const rd_kafka_message_t *report, void *opaque) {
    (void)producer, (void)report, (void)opaque;
}

/* Uses a transactional id of its own, since using an instance's id would fence that instance. */
static rd_kafka_t *open_transactor(const struct config *config, struct error *error) {
    char *id = xasprintf("%s-check", config->lanes[LANE_MAIN].group);
    rd_kafka_t *client = client_open_transactor(config, id, ignore_report, NULL, error);
    free(id);
    return client;
}

static int close_if_open(rd_kafka_t *client) {
    if (client == NULL) {
        return -1;
    }
    rd_kafka_destroy_flags(client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    return 0;
}

int check_clients_open(const struct config *config, struct error *error) {
    if (close_if_open(client_open(config, CLIENT_MAIN, error)) != 0) {
        return error_wrap(error, "the main lane's consumer");
    }
    if (close_if_open(client_open(config, CLIENT_RETRY_READER, error)) != 0 ||
        (config->retry.topic != NULL &&
         close_if_open(client_open(config, CLIENT_RETRY, error)) != 0)) {
        return error_wrap(error, "the consumer of the retry topic");
    }
    if (config->commit_mode == COMMIT_TRANSACTION &&
        close_if_open(open_transactor(config, error)) != 0) {
        return error_wrap(error, "the producer of [commit] mode = transaction");
    }
    return 0;
}

void check_transactions(struct check *check) {
    struct error error;
    rd_kafka_t *client = open_transactor(check->config, &error);
    if (client == NULL) {
        check_report(check, FINDING_ERROR, "%s", error.text);
        return;
    }
    rd_kafka_error_t *failure = rd_kafka_init_transactions(client, check->timeout_ms);
    if (failure == NULL) {
        check_report(check, FINDING_OK, "the cluster lets weir start transactions");
    } else {
        rd_kafka_resp_err_t code = rd_kafka_error_code(failure);
        check_report(check, FINDING_ERROR, "cannot start transactions: %s; %s",
                     rd_kafka_error_string(failure),
                     code == RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT
                         ? "lower [kafka] transaction.timeout.ms"
                         : "check the ACLs above, and that the cluster has the brokers that its "
                           "transaction.state.log.replication.factor needs");
        rd_kafka_error_destroy(failure);
    }
    rd_kafka_destroy(client);
}
