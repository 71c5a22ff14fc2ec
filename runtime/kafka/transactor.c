#include "kafka/transactor.h"

#include <errno.h>
#include <inttypes.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "base/log.h"
#include "base/threads.h"
#include "kafka/errors.h"

#define TIMEOUT_MS 5000
#define AGAIN_AFTER_US 100000
/* A producer that gets no answer for this long is replaced. The library can wait for ever for a
 * coordinator that has left the cluster, while a new producer finds its successor. */
#define PATIENCE_MS 15000
#define NO_ANSWER (-2)
/* A new producer's own, and one each for a few brokers. */
#define PRODUCER_THREADS 8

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

/* Takes the result of a call. Returns 0, NO_ANSWER if it may be made again, or -1. */
static int status_of(rd_kafka_error_t *result, struct error *error) {
    if (result == NULL) {
        return 0;
    }
    error_set(error, "%s", rd_kafka_error_string(result));
    int status = rd_kafka_error_is_retriable(result) ? NO_ANSWER : -1;
    rd_kafka_error_destroy(result);
    return status;
}

static bool must_repeat(int status, int64_t began_ms) {
    if (status != NO_ANSWER || clock_now_ms() - began_ms >= PATIENCE_MS) {
        return false;
    }
    usleep(AGAIN_AFTER_US);
    return true;
}

static int persist(rd_kafka_error_t *(*call)(rd_kafka_t *, int), rd_kafka_t *producer,
                   struct error *error) {
    int64_t began_ms = clock_now_ms();
    int status;
    do {
        status = status_of(call(producer, TIMEOUT_MS), error);
    } while (must_repeat(status, began_ms));
    return status;
}

static void on_report(rd_kafka_t *producer, const rd_kafka_message_t *report, void *opaque) {
    struct transactor *transactor = opaque;
    transactor->has_unplaced |= kafka_report_error(report) == RD_KAFKA_RESP_ERR__NO_OFFSET;
    transactor->report(producer, report, NULL);
}

static int begin(struct transactor *transactor, struct error *error) {
    transactor->has_unplaced = false;
    return status_of(rd_kafka_begin_transaction(transactor->producer), error);
}

static void close_producer(struct transactor *transactor) {
    if (transactor->producer != NULL) {
        rd_kafka_purge(transactor->producer, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
        rd_kafka_poll(transactor->producer, 0);
        rd_kafka_destroy(transactor->producer);
        transactor->producer = NULL;
    }
}

/* The library aborts if it is refused a thread while it makes a producer. A host that has taken the
 * last ones is about to be replaced. */
static void await_threads(void) {
    for (bool told = false; threads_room(PRODUCER_THREADS, 0) < PRODUCER_THREADS; told = true) {
        if (!told) {
            log_warn(NULL, "waiting for threads for a new transactional producer; if this lasts, "
                           "raise the limit on processes");
        }
        usleep(AGAIN_AFTER_US);
    }
}

/* This also settles whatever transaction an earlier producer of the same id has left. */
int transactor_start(struct transactor *transactor, struct error *error) {
    int status;
    do {
        close_producer(transactor);
        await_threads();
        transactor->producer = client_open_transactor(transactor->config, transactor->id, on_report,
                                                      transactor, error);
        if (transactor->producer == NULL) {
            return -1;
        }
        status = persist(rd_kafka_init_transactions, transactor->producer, error);
    } while (status == NO_ANSWER);
    if (status != 0 || begin(transactor, error) != 0) {
        close_producer(transactor);
        return error_wrap(error, "cannot start transactions as %s", transactor->id);
    }
    return 0;
}

void transactor_free(struct transactor *transactor) {
    close_producer(transactor);
    free(transactor->id);
}

static void start_again(struct transactor *transactor, struct error *error) {
    struct error second;
    if (transactor_start(transactor, &second) != 0) {
        *error = second;
    }
}

/* A transaction that outlasts its timeout, in an outage say, costs the producer its epoch. A new
 * one gets the next. */
void transactor_abort(struct transactor *transactor, struct error *error) {
    struct error ignored;
    if (persist(rd_kafka_abort_transaction, transactor->producer, &ignored) != 0 ||
        begin(transactor, &ignored) != 0) {
        start_again(transactor, error);
    }
}

/* Sending offsets is the one call that can outlast its own timeout, so it has a thread that can be
 * left behind, with the producer. */
struct offer {
    rd_kafka_t *producer;
    rd_kafka_topic_partition_list_t *positions;
    rd_kafka_consumer_group_metadata_t *member;
    int status;
    struct error error;
    atomic_flag settled; /* of the thread and its starter, the second to set this frees the offer */
    sem_t answered;      /* posted by the thread if it was the first */
};

static void offer_free(struct offer *offer) {
    rd_kafka_topic_partition_list_destroy(offer->positions);
    rd_kafka_consumer_group_metadata_destroy(offer->member);
    sem_destroy(&offer->answered);
    free(offer);
}

static void make_offer(void *context) {
    struct offer *offer = context;
    int64_t began_ms = clock_now_ms();
    do {
        offer->status = status_of(rd_kafka_send_offsets_to_transaction(
                                      offer->producer, offer->positions, offer->member, TIMEOUT_MS),
                                  &offer->error);
    } while (must_repeat(offer->status, began_ms));
    if (atomic_flag_test_and_set(&offer->settled)) {
        rd_kafka_destroy(offer->producer);
        offer_free(offer);
    } else {
        sem_post(&offer->answered);
    }
}

static bool await_answer(struct offer *offer) {
    struct timespec until = {.tv_sec = (clock_wall_ms() + PATIENCE_MS) / 1000};
    while (sem_timedwait(&offer->answered, &until) != 0) {
        if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

static int send_offsets(struct transactor *transactor, struct offer *offer, struct error *error) {
    sem_init(&offer->answered, 0, 0);
    threads_run(make_offer, offer);
    if (!await_answer(offer)) {
        if (!atomic_flag_test_and_set(&offer->settled)) {
            transactor->producer = NULL;
            error_set(error, "no coordinator took the transaction's offsets in time");
            return NO_ANSWER;
        }
        while (sem_wait(&offer->answered) != 0) {
        }
    }
    int status = offer->status;
    *error = offer->error;
    offer_free(offer);
    return status;
}

/* A commit would wait for them too, but then go on without a record that may be missing. */
static int await_reports(struct transactor *transactor, struct error *error) {
    if (rd_kafka_flush(transactor->producer, PATIENCE_MS) != RD_KAFKA_RESP_ERR_NO_ERROR) {
        error_set(error, "the transaction's records were not acknowledged in time");
        return NO_ANSWER;
    }
    return transactor->has_unplaced
               ? error_set(error, "%s", kafka_write_error(RD_KAFKA_RESP_ERR__NO_OFFSET))
               : 0;
}

int transactor_commit(struct transactor *transactor,
                      const rd_kafka_topic_partition_list_t *positions,
                      rd_kafka_consumer_group_metadata_t *member, struct error *error) {
    struct offer *offer = xmalloc(sizeof *offer);
    *offer = (struct offer){.producer = transactor->producer,
                            .positions = rd_kafka_topic_partition_list_copy(positions),
                            .member = member,
                            .settled = ATOMIC_FLAG_INIT};
    int status = send_offsets(transactor, offer, error);
    if (status == 0) {
        status = await_reports(transactor, error);
    }
    if (status == 0) {
        status = persist(rd_kafka_commit_transaction, transactor->producer, error);
    }
    if (status == 0 && begin(transactor, error) == 0) {
        return 0;
    }
    (status == NO_ANSWER ? start_again : transactor_abort)(transactor, error);
    return -1;
}
