/* A broker's policy says only that it refuses a request, in words of its own. So the setting at
 * fault is found by asking, with validate-only. */
#include "kafka/topics_create.h"

#include <inttypes.h>
#include <string.h>

#include "kafka/request.h"

static rd_kafka_resp_err_t read_answer(struct request *request, struct error *error) {
    if (request_wait(request, error) != 0) {
        return request->code;
    }
    size_t count = 0;
    const rd_kafka_topic_result_t **results = rd_kafka_CreateTopics_result_topics(
        rd_kafka_event_CreateTopics_result(request->answer), &count);
    if (count != 1) {
        error_set(error, "the broker's answer names %zu topics", count);
        return RD_KAFKA_RESP_ERR__BAD_MSG;
    }
    rd_kafka_resp_err_t code = rd_kafka_topic_result_error(results[0]);
    const char *cause = rd_kafka_topic_result_error_string(results[0]);
    error_set(error, "%s", cause != NULL ? cause : rd_kafka_err2str(code));
    return code;
}

/* Returns whether the cluster accepts what is chosen. */
static bool ask(struct creation *creation, bool validate_only, struct error *error) {
    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(creation->name, creation->plan->partitions, creation->replication,
                              error->text, sizeof error->text);
    if (topic == NULL) {
        creation->code = RD_KAFKA_RESP_ERR__INVALID_ARG;
        return false;
    }
    for (enum topic_setting setting = 0; setting < TOPIC_SETTING_COUNT; setting++) {
        if (creation->chosen[setting] != SETTING_UNSET) {
            rd_kafka_NewTopic_set_config(
                topic, topic_setting_name(setting),
                topic_setting_text(setting, creation->chosen[setting]).text);
        }
    }
    struct request request =
        request_begin(creation->client, RD_KAFKA_ADMIN_OP_CREATETOPICS, creation->timeout_ms);
    rd_kafka_AdminOptions_set_operation_timeout(request.options, creation->timeout_ms, NULL, 0);
    rd_kafka_AdminOptions_set_validate_only(request.options, validate_only, NULL, 0);
    rd_kafka_CreateTopics(creation->client, &topic, 1, request.options, request.queue);
    creation->code = read_answer(&request, error);
    request_end(&request);
    rd_kafka_NewTopic_destroy(topic);
    return creation->code == RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* Whether other settings might get another answer. */
static bool is_refused(const struct creation *creation) {
    return creation->code == RD_KAFKA_RESP_ERR_POLICY_VIOLATION ||
           creation->code == RD_KAFKA_RESP_ERR_INVALID_CONFIG ||
           creation->code == RD_KAFKA_RESP_ERR_INVALID_REQUEST;
}

/* A policy may demand settings as well as forbid them, so the sources' are tried before none. */
static bool find_accepted_settings(struct creation *creation, struct error *error) {
    const struct topic_plan *plan = creation->plan;
    const int32_t replications[] = {plan->replication, -1};
    for (size_t i = 0; i < COUNT_OF(replications); i++) {
        creation->replication = replications[i];
        for (int bare = 0; bare < 2 && is_refused(creation); bare++) {
            for (enum topic_setting setting = 0; setting < TOPIC_SETTING_COUNT; setting++) {
                creation->chosen[setting] = bare ? SETTING_UNSET : plan->fallback[setting];
            }
            struct error cause;
            if (ask(creation, true, &cause)) {
                return true;
            }
            if (!is_refused(creation)) {
                *error = cause;
            }
        }
    }
    return false;
}

/* From settings that are accepted, moves one to the best of its values that is accepted too. */
static int improve(struct creation *creation, enum topic_setting setting, struct error *error) {
    const struct topic_plan *plan = creation->plan;
    int64_t accepted = creation->chosen[setting];
    int64_t fallback = plan->fallback[setting];
    bool is_limit = setting == TOPIC_RETENTION_MS || setting == TOPIC_RETENTION_BYTES ||
                    setting == TOPIC_MESSAGE_BYTES;
    const int64_t candidates[] = {
        plan->wanted[setting],
        is_limit && plan->defaults[setting] > fallback ? SETTING_UNSET : fallback,
    };
    for (size_t i = 0; i < COUNT_OF(candidates) && candidates[i] != accepted; i++) {
        creation->chosen[setting] = candidates[i];
        if (ask(creation, true, error)) {
            return 0;
        }
        if (!is_refused(creation)) {
            return -1;
        }
    }
    creation->chosen[setting] = accepted;
    return 0;
}

static void describe_refused(struct creation *creation, const char *cause) {
    char list[512] = "";
    size_t length = 0;
    for (enum topic_setting setting = 0; setting < TOPIC_SETTING_COUNT; setting++) {
        int64_t wanted = creation->plan->wanted[setting];
        int64_t chosen = creation->chosen[setting];
        if (chosen != wanted && wanted != SETTING_UNSET && length < sizeof list) {
            length += (size_t)snprintf(
                list + length, sizeof list - length, ", %s=%s (it gets %s)",
                topic_setting_name(setting), topic_setting_text(setting, wanted).text,
                chosen != SETTING_UNSET ? topic_setting_text(setting, chosen).text : "the default");
        }
    }
    if (creation->replication < 0 && length < sizeof list) {
        snprintf(list + length, sizeof list - length,
                 ", replication %" PRId32 " (it gets the default)", creation->plan->replication);
    }
    error_set(&creation->refused_settings, "for topic %s the cluster refuses %s: %s",
              creation->name,
              list[0] != '\0' ? list + strlen(", ") : "weir's first choice of settings", cause);
}

static bool create_with_fallbacks(struct creation *creation, struct error *error) {
    struct error refusal = *error;
    if (!find_accepted_settings(creation, error)) {
        return false;
    }
    struct topic_plan *plan = creation->plan;
    plan->knows_retention =
        plan->knows_retention ||
        broker_read_retention(creation->client, plan->broker, &plan->defaults[TOPIC_RETENTION_MS],
                              creation->timeout_ms);
    for (enum topic_setting setting = 0; setting < TOPIC_SETTING_COUNT; setting++) {
        if (improve(creation, setting, error) != 0) {
            return false;
        }
    }
    describe_refused(creation, refusal.text);
    return ask(creation, creation->validate_only, error);
}

int topic_create(struct creation *creation, struct error *error) {
    creation->replication = creation->plan->replication;
    memcpy(creation->chosen, creation->plan->wanted, sizeof creation->chosen);
    if (!ask(creation, creation->validate_only, error) &&
        !(is_refused(creation) && create_with_fallbacks(creation, error))) {
        return creation->code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS ? 0 : -1;
    }
    if (!creation->validate_only) {
        log_info(NULL, "created topic %s (partitions %" PRId32 ", replication %" PRId32 ")",
                 creation->name, creation->plan->partitions, creation->replication);
        if (creation->refused_settings.text[0] != '\0') {
            log_warn(NULL, "%s", creation->refused_settings.text);
        }
    }
    return 0;
}

struct topic_info creation_outcome(const struct creation *creation) {
    const struct topic_plan *plan = creation->plan;
    struct topic_info topic = {.name = (char *)creation->name,
                               .partitions = plan->partitions,
                               .replication = plan->replication,
                               .settings.known = true};
    for (enum topic_setting setting = 0; setting < TOPIC_SETTING_COUNT; setting++) {
        int64_t chosen = creation->chosen[setting];
        topic.settings.values[setting] = chosen != SETTING_UNSET ? chosen : plan->defaults[setting];
    }
    return topic;
}

int creation_explain(const struct creation *creation, const char *section, struct error *error) {
    if (creation->code == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION || is_refused(creation)) {
        return error_set(error, "cannot create topic %s: %s; give [%s] topic another name%s",
                         creation->name, error->text, section,
                         is_refused(creation) ? ", or have the cluster's owner create it" : "");
    }
    return error_set(error,
                     "cannot create topic %s: %s; create it by hand, or see the ACLs that "
                     "`weir check` lists",
                     creation->name, error->text);
}

static bool should_create(const struct output_config *output, const struct topic_info *topic) {
    return output->topic != NULL && output->create && topic_is_missing(topic);
}

int topics_create_missing(rd_kafka_t *client, const struct config *config, struct topics *topics,
                          int timeout_ms, struct error *error) {
    const bool missing[] = {
        [FOR_RETRIES] = should_create(&config->retry, &topics->retry),
        [FOR_DEAD_LETTERS] = should_create(&config->dlq, &topics->dlq),
    };
    if (missing[FOR_RETRIES] || missing[FOR_DEAD_LETTERS]) {
        topics_read_settings(client, topics, timeout_ms);
    }
    int created = 0;
    bool failed = false;
    /* A refusal of one does not stop the other. */
    for (enum topic_purpose purpose = FOR_RETRIES; purpose <= FOR_DEAD_LETTERS; purpose++) {
        if (!missing[purpose]) {
            continue;
        }
        struct topic_plan plan;
        struct creation creation = {
            .client = client,
            .name = purpose == FOR_RETRIES ? config->retry.topic : config->dlq.topic,
            .plan = &plan,
            .timeout_ms = timeout_ms,
        };
        struct error cause;
        if (topics_plan(config, topics, purpose, &plan, &cause) == 0 &&
            (plan.partitions == 0 || topic_create(&creation, &cause) == 0)) {
            created += plan.partitions > 0;
        } else if (!failed) {
            failed = true;
            *error = cause;
            creation_explain(&creation, purpose == FOR_RETRIES ? "retry" : "dlq", error);
        }
    }
    return failed ? -1 : created;
}
