#include "kafka/transactor.h"

#include <inttypes.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/invariant.h"

#define TIMEOUT_MS 5000
#define AGAIN_AFTER_US 100000

/* Offsets are fenced by the group's generation, so the id only has to be this process's own. One
 * that survives a restart has the merit of aborting a predecessor's transaction at once. */
void transactor_init(struct transactor *transactor, const struct config *config,
                     report_fn *report) {
    const char *group = config->lanes[LANE_MAIN].group;
    const char *member = properties_find(&config->kafka, "group.instance.id");
    uint64_t chance;
    INVARIANT(getrandom(&chance, sizeof chance, 0) == sizeof chance);
    *transactor = (struct transactor){
        .config = config,
        .report = report,
        .id = member != NULL ? xasprintf("%s.%s", group, member)
                             : xasprintf("%s.%016" PRIx64, group, chance),
    };
}

/* Takes the result of a call. If that is to be made again, it pauses and says so; if not, it leaves
 * the cause of any failure in `error`. */
static bool must_repeat(rd_kafka_error_t *result, int *status, struct error *error) {
    bool repeat = result != NULL && rd_kafka_error_is_retriable(result);
    *status = result == NULL ? 0 : error_set(error, "%s", rd_kafka_error_string(result));
    rd_kafka_error_destroy(result);
    if (repeat) {
        usleep(AGAIN_AFTER_US);
    }
    return repeat;
}

static int persist(rd_kafka_error_t *(*call)(rd_kafka_t *, int), rd_kafka_t *producer,
                   struct error *error) {
    int status;
    while (must_repeat(call(producer, TIMEOUT_MS), &status, error)) {
    }
    return status;
}

static int begin(struct transactor *transactor, struct error *error) {
    int status;
    must_repeat(rd_kafka_begin_transaction(transactor->producer), &status, error);
    return status;
}

static void close_producer(struct transactor *transactor) {
    if (transactor->producer != NULL) {
        rd_kafka_purge(transactor->producer, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
        rd_kafka_poll(transactor->producer, 0);
        rd_kafka_destroy(transactor->producer);
        transactor->producer = NULL;
    }
}

/* This also settles whatever transaction an earlier producer of the same id has left. */
int transactor_start(struct transactor *transactor, struct error *error) {
    close_producer(transactor);
    transactor->producer =
        client_open_transactor(transactor->config, transactor->id, transactor->report, error);
    if (transactor->producer == NULL) {
        return -1;
    }
    if (persist(rd_kafka_init_transactions, transactor->producer, error) != 0 ||
        begin(transactor, error) != 0) {
        close_producer(transactor);
        return error_wrap(error, "cannot start transactions as %s", transactor->id);
    }
    return 0;
}

void transactor_free(struct transactor *transactor) {
    close_producer(transactor);
    free(transactor->id);
}

/* A transaction that outlasts its timeout, in an outage say, costs the producer its epoch. A new
 * one gets the next. */
void transactor_abort(struct transactor *transactor, struct error *error) {
    struct error second;
    if ((persist(rd_kafka_abort_transaction, transactor->producer, &second) != 0 ||
         begin(transactor, &second) != 0) &&
        transactor_start(transactor, &second) != 0) {
        *error = second;
    }
}

int transactor_commit(struct transactor *transactor,
                      const rd_kafka_topic_partition_list_t *positions,
                      const rd_kafka_consumer_group_metadata_t *member, struct error *error) {
    rd_kafka_t *producer = transactor->producer;
    int status;
    while (
        must_repeat(rd_kafka_send_offsets_to_transaction(producer, positions, member, TIMEOUT_MS),
                    &status, error)) {
    }
    if (status == 0 && persist(rd_kafka_commit_transaction, producer, error) == 0 &&
        begin(transactor, error) == 0) {
        return 0;
    }
    transactor_abort(transactor, error);
    return -1;
}
