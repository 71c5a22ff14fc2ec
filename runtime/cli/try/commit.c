#include "cli/try/commit.h"

#include <string.h>

#include "base/clock.h"
#include "kafka/client.h"
#include "kafka/convert.h"
#include "kafka/errors.h"
#include "redis/redis.h"

#define TIMEOUT_MS 30000
#define POLL_MS 100

static void on_answer(void *context, void *owner, enum outcome answer, const char *problem) {
    struct committer *committer = context;
    struct try_result *result = owner;
    committer->answered = true;
    result->outcome = answer;
    snprintf(result->error, sizeof result->error, "%s", problem != NULL ? problem : "");
}

void committer_open(struct committer *committer, const struct config *config) {
    *committer = (struct committer){.config = config};
    if (config->dedup_store == STORE_REDIS) {
        committer->redis = redis_open(EV_DEFAULT, config, on_answer, committer);
    }
}

void committer_close(struct committer *committer) {
    if (committer->redis != NULL) {
        redis_close(committer->redis);
    }
    if (committer->producer != NULL) {
        rd_kafka_destroy(committer->producer);
    }
}

int committer_check_identity(const struct committer *committer, const struct placement *placement,
                             struct error *error) {
    if (committer->config->dedup_store == STORE_NONE || !placement->id_is_made_up) {
        return 0;
    }
    return error_set(
        error,
        "this record is identified by its position (%.500s), which is made up, so "
        "--commit cannot deduplicate it; give its own \"topic\", \"partition\" and \"offset\"",
        placement->has_id ? "see [dedup] id" : placement->why_no_id.text);
}

bool committer_claim(struct committer *committer, const struct record *record, struct lease **lease,
                     struct try_result *result) {
    if (committer->redis == NULL) {
        return true;
    }
    committer->answered = false;
    struct lease *asked = redis_claim(committer->redis, &record->identity, 2 * TIMEOUT_MS, result);
    while (!committer->answered) {
        ev_run(EV_DEFAULT, EVRUN_ONCE);
    }
    *lease = result->outcome == OUTCOME_OK ? asked : NULL;
    return *lease != NULL;
}

static rd_kafka_resp_err_t produce(rd_kafka_t *producer, const struct emit *emit) {
    rd_kafka_headers_t *headers = rd_kafka_headers_new(emit->header_count);
    headers_append(headers, emit->headers, emit->header_count);
    rd_kafka_resp_err_t code = rd_kafka_producev(
        producer, RD_KAFKA_V_TOPIC(emit->topic), RD_KAFKA_V_KEY(emit->key.data, emit->key.size),
        RD_KAFKA_V_VALUE((void *)emit->value.data, emit->value.size), RD_KAFKA_V_HEADERS(headers),
        RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_END);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        rd_kafka_headers_destroy(headers);
    }
    return code;
}

static rd_kafka_resp_err_t await_delivery(rd_kafka_t *producer) {
    rd_kafka_queue_t *queue = rd_kafka_queue_get_main(producer);
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR__TIMED_OUT;
    bool reported = false;
    for (int64_t limit_ms = clock_now_ms() + TIMEOUT_MS; !reported && clock_now_ms() < limit_ms;) {
        rd_kafka_event_t *event = rd_kafka_queue_poll(queue, POLL_MS);
        reported = rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR;
        if (reported) {
            code = kafka_report_error(rd_kafka_event_message_next(event));
        }
        rd_kafka_event_destroy(event);
    }
    rd_kafka_queue_destroy(queue);
    return code;
}

static int deliver(struct committer *committer, const struct emit *emit, struct error *error) {
    if (committer->producer == NULL) {
        committer->producer = client_open(committer->config, CLIENT_PRODUCER, error);
        if (committer->producer == NULL) {
            return -1;
        }
    }
    rd_kafka_resp_err_t code = produce(committer->producer, emit);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        code = await_delivery(committer->producer);
    }
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        return error_set(error,
                         "the handler succeeded, but what it emitted was not written to %s (%s); "
                         "check that topic and its brokers, and run this line again",
                         emit->topic, kafka_write_error(code));
    }
    return 0;
}

static int end_lease(struct committer *committer, struct lease *lease, bool done,
                     struct error *error) {
    (done ? lease_done : lease_release)(lease);
    for (int64_t limit_ms = clock_now_ms() + TIMEOUT_MS; !redis_is_quiet(committer->redis);) {
        if (clock_now_ms() >= limit_ms) {
            return error_set(error, "the handler ran, but Redis has not noted it; check Redis");
        }
        ev_run(EV_DEFAULT, EVRUN_ONCE);
    }
    return 0;
}

int committer_finish(struct committer *committer, struct lease *lease,
                     const struct try_result *result, struct error *error) {
    int status = 0;
    struct emits_reader reader;
    emits_open(&reader, emits_bytes(&result->emits));
    for (struct emit emit; status == 0 && emits_next(&reader, &emit);) {
        status = deliver(committer, &emit, error);
    }
    emits_close(&reader);
    if (lease != NULL &&
        end_lease(committer, lease, status == 0 && result->outcome == OUTCOME_OK, error) != 0) {
        return -1;
    }
    return status;
}
