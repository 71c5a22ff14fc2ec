#include "server/topic_audit.h"

#include "base/clock.h"
#include "kafka/topics_audit.h"
#include "server/status.h"

#define PERIOD_MS 60000
/* Then the topics count as unchecked, so that a cluster that never tells can still be used. */
#define MOST_FAILED_AUDITS 5

void vetting_free(struct vetting *vetting) {
    hazards_clear(&vetting->of_settings);
    hazards_clear(&vetting->of_retries);
    hazards_clear(&vetting->search.hazards);
}

bool vetting_is_done(const struct vetting *vetting) {
    return vetting->audited && vetting->searched;
}

void vetting_ask(struct vetting *vetting, const struct commons *commons, struct topics *topics,
                 int timeout_ms) {
    vetting->has_settings = clock_now_ms() >= vetting->next_at_ms ||
                            vetting->had_retry != (topics->retry.partitions > 0) ||
                            vetting->had_dlq != (topics->dlq.partitions > 0);
    if (vetting->has_settings) {
        topics_read_settings(commons->producer, topics, timeout_ms);
    }
    bool retry_topic_is_new = topics->retry.partitions > 0 && !vetting->had_retry;
    vetting->has_search = !vetting->searched || retry_topic_is_new ||
                          (vetting->has_settings && vetting->search_again);
    if (vetting->has_search) {
        hazards_clear(&vetting->search.hazards);
        vetting->search = (struct stranded_search){
            .client = commons->producer,
            .config = commons->first_config,
            .timeout_ms = timeout_ms,
            .leaves_trace = topics->retry.partitions > 0 && !vetting->retry_lane_only,
        };
        vetting->search_failed = stranded_find(&vetting->search, &vetting->error) != 0;
    }
}

static void refuse_any(struct commons *commons, const struct hazards *hazards) {
    for (size_t i = 0; i < hazards->count; i++) {
        if (hazards->items[i].gravity != HAZARD_REFUSAL) {
            continue;
        }
        if (commons->failed) {
            log_error(NULL, "%s", hazards->items[i].text);
        }
        commons_fail(commons, NULL, hazards->items[i].text);
    }
}

static bool may_tell_later(const struct topic_info *topic) {
    rd_kafka_resp_err_t error = topic->settings.error;
    return error != RD_KAFKA_RESP_ERR_NO_ERROR && error != RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE &&
           error != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
}

static void judge_settings(struct vetting *vetting, struct commons *commons,
                           const struct topics *topics, json_t *problems) {
    const struct topic_info *silent =
        may_tell_later(&topics->retry) ? &topics->retry : &topics->dlq;
    if (may_tell_later(silent) && ++vetting->failed_audits < MOST_FAILED_AUDITS) {
        if (!vetting->audited) {
            status_add_problem(problems, "cannot read the settings of topic %s (%s); trying again",
                               silent->name, rd_kafka_err2str(silent->settings.error));
        }
        return;
    }
    vetting->audited = true;
    vetting->failed_audits = 0;
    vetting->next_at_ms = clock_now_ms() + PERIOD_MS;
    vetting->had_retry = topics->retry.partitions > 0;
    vetting->had_dlq = topics->dlq.partitions > 0;

    struct hazards *hazards = &vetting->of_settings;
    hazards_clear(hazards);
    if (vetting->had_retry) {
        topics_audit(commons->config, topics, &topics->retry, FOR_RETRIES, hazards);
    }
    if (vetting->had_dlq) {
        topics_audit(commons->config, topics, &topics->dlq, FOR_DEAD_LETTERS, hazards);
    }
    if (!vetting->retry_topic_accepted) {
        refuse_any(commons, hazards);
        vetting->retry_topic_accepted = topics->retry.settings.known;
    }
}

static void judge_retries(struct vetting *vetting, struct commons *commons, json_t *problems) {
    if (vetting->search_failed) {
        vetting->search_again = true;
        if (!vetting->searched) {
            status_add_problem(problems, "%s; trying again", vetting->error.text);
        }
        return;
    }
    hazards_clear(&vetting->of_retries);
    vetting->of_retries = vetting->search.hazards;
    vetting->search.hazards = (struct hazards){0};
    if (!vetting->searched && !vetting->retry_lane_only) {
        refuse_any(commons, &vetting->of_retries);
    }
    vetting->searched = true;
    vetting->search_again = vetting->search.is_partial || vetting->of_retries.count > 0;
}

static void add_risks(json_t *risks, const struct hazards *hazards) {
    for (size_t i = 0; i < hazards->count; i++) {
        if (hazards->items[i].gravity != HAZARD_ADVICE) {
            status_add_problem(risks, "%s", hazards->items[i].text);
        }
    }
}

void vetting_judge(struct vetting *vetting, struct commons *commons, const struct topics *topics,
                   json_t *problems) {
    if (vetting->has_search) {
        judge_retries(vetting, commons, problems);
    }
    if (vetting->has_settings) {
        judge_settings(vetting, commons, topics, problems);
    }
    if ((vetting->has_settings || vetting->has_search) && !commons->failed) {
        json_t *risks = json_array();
        add_risks(risks, &vetting->of_settings);
        add_risks(risks, &vetting->of_retries);
        commons_set_risks(commons, RISKS_OF_TOPICS, risks);
    }
    vetting->has_settings = vetting->has_search = false;
}
