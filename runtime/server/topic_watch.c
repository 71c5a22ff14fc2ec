#include "server/topic_watch.h"

#include <string.h>

#include "base/clock.h"
#include "kafka/stale_assignment.h"
#include "kafka/topics_create.h"
#include "server/status.h"

#define TIMEOUT_MS 3000
#define PERIOD_MS 10000
#define TROUBLED_PERIOD_MS 1000
/* A new topic takes a moment to show in metadata. */
#define AFTER_CREATION_MS 50
#define MOST_CREATION_WAITS 100

void survey_init(struct survey *survey, struct commons *commons, survey_fn *notify, void *context) {
    *survey = (struct survey){
        .commons = commons, .notify = notify, .context = context, .problems = json_array()};
}

void survey_free(struct survey *survey) {
    topics_free(survey->topics);
    json_decref(survey->problems);
    vetting_free(&survey->vetting);
}

static void ask(void *context) {
    struct survey *survey = context;
    rd_kafka_t *client = survey->commons->producer;
    const struct config *config = survey->commons->first_config;
    survey->created = 0;
    survey->answer = topics_survey(client, config, TIMEOUT_MS, &survey->error);
    if (survey->answer != NULL) {
        survey->created =
            topics_create_missing(client, config, survey->answer, TIMEOUT_MS, &survey->error);
    }
    bool has_joined = survey->settled && vetting_is_done(&survey->vetting);
    if (survey->answer != NULL &&
        (survey->created <= 0 || survey->creation_waits >= MOST_CREATION_WAITS)) {
        vetting_ask(&survey->vetting, survey->commons, survey->answer, TIMEOUT_MS);
    }
    for (enum lane_id id = 0; survey->answer != NULL && !has_joined && id < LANE_COUNT; id++) {
        survey->share_is_stale[id] =
            old_share_is_stale(client, config, id, survey->answer, TIMEOUT_MS);
    }
}

static bool has_source(const struct topics *topics) {
    for (size_t i = 0; i < topics->source_count; i++) {
        if (topics->sources[i].partitions > 0) {
            return true;
        }
    }
    return false;
}

bool survey_found_input(const struct survey *survey, enum lane_id lane) {
    const struct topics *topics = survey->topics;
    /* Waiting for topics that are about to exist spares the first failures an error. */
    return topics != NULL && survey->settled && vetting_is_done(&survey->vetting) &&
           (lane == LANE_MAIN ? has_source(topics) : topics->retry.partitions > 0);
}

static bool is_awaited(const struct topic_info *topic, const struct output_config *output) {
    return output->topic != NULL && output->create && topic->partitions == 0;
}

static void note_doubt(json_t *problems, const struct topic_info *topic) {
    status_add_problem(problems, "the cluster cannot describe topic %s (%s); asking again",
                       topic->name, rd_kafka_err2str(topic->error));
}

static void note_denial(json_t *problems, const struct topic_info *topic) {
    status_add_problem(problems,
                       "topic %s is forbidden (%s); grant the ACLs that `weir check` lists",
                       topic->name, rd_kafka_err2str(topic->error));
}

static void check_output(const struct survey *survey, json_t *problems,
                         const struct topic_info *topic, const struct output_config *output,
                         const char *section) {
    if (topic_is_in_doubt(topic)) {
        if (!is_awaited(topic, output) || survey->settled) {
            note_doubt(problems, topic);
        }
    } else if (topic->error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED && !output->create) {
        note_denial(problems, topic);
    } else if (output->topic != NULL && !output->create && topic->partitions == 0) {
        status_add_problem(problems,
                           "topic %s is missing (%s), so records bound for it hold their "
                           "watermarks; create it, or set [%s] create = true",
                           output->topic, rd_kafka_err2str(topic->error), section);
    } else if (is_awaited(topic, output) && survey->creation_waits > MOST_CREATION_WAITS) {
        status_add_problem(problems,
                           "topic %s exists but is hidden, so records bound for it hold their "
                           "watermarks; grant the ACLs that `weir check` lists",
                           output->topic);
    }
}

static void check_topics(const struct survey *survey, json_t *problems) {
    const struct config *config = survey->commons->config;
    const struct topics *topics = survey->answer;
    if (topics->source_count == 0) {
        status_add_problem(problems, "no topic matches [main] topics; waiting for one");
    }
    for (size_t i = 0; i < topics->source_count; i++) {
        const struct topic_info *source = &topics->sources[i];
        if (source->error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) {
            note_denial(problems, source);
        } else if (topic_is_in_doubt(source)) {
            note_doubt(problems, source);
        } else if (source->partitions == 0) {
            status_add_problem(problems, "topic %s is missing (%s); waiting for it", source->name,
                               rd_kafka_err2str(source->error));
        }
    }
    check_output(survey, problems, &topics->retry, &config->retry, "retry");
    check_output(survey, problems, &topics->dlq, &config->dlq, "dlq");
    if (survey->created < 0) {
        status_add_problem(problems, "%s", survey->error.text);
    }
}

static void warn_of_growth(const struct survey *survey) {
    for (size_t i = 0; survey->topics != NULL && i < survey->answer->source_count; i++) {
        const struct topic_info *now = &survey->answer->sources[i];
        const struct topic_info *before = topics_find(survey->topics, now->name);
        if (before != NULL && before->partitions > 0 && now->partitions > before->partitions) {
            log_warn(NULL,
                     "topic %s grew from %d to %d partitions; keys may move to another partition "
                     "and lose their order",
                     now->name, before->partitions, now->partitions);
        }
    }
}

/* A passing error must not make the lanes take a topic for gone. */
static void keep_what_was_known(struct survey *survey) {
    for (size_t i = 0; survey->topics != NULL && i < topics_count(survey->answer); i++) {
        struct topic_info *now = topics_at(survey->answer, i);
        const struct topic_info *before =
            topic_is_in_doubt(now) ? topics_find(survey->topics, now->name) : NULL;
        if (before != NULL) {
            now->partitions = before->partitions;
            now->replication = before->replication;
            memcpy(now->id, before->id, sizeof now->id);
        }
    }
}

static void log_new_problems(const json_t *problems, const json_t *old) {
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const json_t *problem = json_array_get(problems, i);
        if (!json_equal(problem, json_array_get(old, i))) {
            log_warn(NULL, "%s", json_string_value(problem));
        }
    }
}

static void note_silence(struct survey *survey, json_t *problems) {
    const struct commons *commons = survey->commons;
    const char *cause =
        commons->network_error.text[0] != '\0' ? commons->network_error.text : survey->error.text;
    status_add_problem(problems,
                       "cannot reach a broker at %s (%s); waiting for one. If it is up, check "
                       "[kafka] security.protocol",
                       properties_find(&commons->config->kafka, "bootstrap.servers"), cause);
    if (!survey->unreachable) {
        log_error(NULL, "%s", json_string_value(json_array_get(problems, 0)));
    }
    survey->unreachable = true;
}

static void note_answer(struct survey *survey, json_t *problems) {
    if (survey->unreachable) {
        log_info(NULL, "the brokers are reachable again");
    }
    survey->unreachable = false;
    survey->commons->network_error.text[0] = '\0';
    check_topics(survey, problems);
    vetting_judge(&survey->vetting, survey->commons, survey->answer, problems);
    log_new_problems(problems, survey->problems);
    keep_what_was_known(survey);
    warn_of_growth(survey);

    topics_free(survey->topics);
    survey->topics = survey->answer;
    if (!survey->commons->failed) {
        survey->notify(survey->context, survey->topics, survey->asked_at_ms);
    }
}

static void on_asked(void *context) {
    struct survey *survey = context;
    json_t *problems = json_array();
    bool creating = false;
    if (survey->answer == NULL) {
        note_silence(survey, problems);
    } else {
        const struct config *config = survey->commons->config;
        creating = survey->created >= 0 && has_source(survey->answer) &&
                   (is_awaited(&survey->answer->retry, &config->retry) ||
                    is_awaited(&survey->answer->dlq, &config->dlq));
        survey->creation_waits = creating ? survey->creation_waits + 1 : 0;
        creating &= survey->creation_waits <= MOST_CREATION_WAITS;
        note_answer(survey, problems);
        survey->settled = !creating;
    }
    json_decref(survey->problems);
    survey->problems = problems;

    int64_t period_ms = json_array_size(problems) > 0 ? TROUBLED_PERIOD_MS : PERIOD_MS;
    survey->next_at_ms = clock_now_ms() + (creating ? AFTER_CREATION_MS : period_ms);
}

int64_t survey_turn(struct survey *survey, int64_t now_ms) {
    struct commons *commons = survey->commons;
    if (survey->background.is_busy) {
        return NEVER;
    }
    if (commons->cluster_in_doubt) {
        commons->cluster_in_doubt = false;
        survey->next_at_ms = MIN(survey->next_at_ms, survey->asked_at_ms + TROUBLED_PERIOD_MS);
    }
    if (now_ms < survey->next_at_ms) {
        return survey->next_at_ms;
    }
    survey->asked_at_ms = now_ms;
    background_start(&survey->background, commons->loop, ask, on_asked, survey);
    return NEVER;
}
