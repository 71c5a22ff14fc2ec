#include "kafka/trouble.h"

#define FENCED "another process runs with the same group.instance.id; give each its own"
/* UNRELEASED_INSTANCE_ID, which older libraries do not name. */
#define ERR_INSTANCE_ID_IN_USE ((rd_kafka_resp_err_t)111)
#define NEEDS_ACL "grant the ACLs that `weir check` lists"

static const struct {
    rd_kafka_resp_err_t code;
    enum trouble trouble;
    const char *remedy;
} known[] = {
    {RD_KAFKA_RESP_ERR__TRANSPORT, TROUBLE_NETWORK, NULL},
    {RD_KAFKA_RESP_ERR__RESOLVE, TROUBLE_NETWORK, NULL},
    {RD_KAFKA_RESP_ERR__TIMED_OUT, TROUBLE_NETWORK, NULL},
    {RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN, TROUBLE_NETWORK, NULL},
    {RD_KAFKA_RESP_ERR__AUTHENTICATION, TROUBLE_PASSING, "check the sasl.* settings in [kafka]"},
    {RD_KAFKA_RESP_ERR__SSL, TROUBLE_PASSING, "check the ssl.* settings in [kafka]"},
    {RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED, TROUBLE_PASSING, NEEDS_ACL},
    {RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED, TROUBLE_FATAL, NEEDS_ACL},
    {RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID, TROUBLE_FATAL, FENCED},
    {ERR_INSTANCE_ID_IN_USE, TROUBLE_FATAL,
     FENCED ". If that process was killed, start again once its session has timed out"},
    {RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL, TROUBLE_FATAL,
     "the group's other members use another assignor; set [kafka] partition.assignment.strategy to "
     "theirs (range, for a Java consumer on its defaults), or stop them first"},
    {RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT, TROUBLE_FATAL,
     "set [kafka] session.timeout.ms within the broker's group.min.session.timeout.ms and "
     "group.max.session.timeout.ms"},
    {RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET, TROUBLE_FATAL,
     "[kafka] auto.offset.reset is error; reset the group's offsets, or set it to earliest"},
};

enum trouble trouble_explain(rd_kafka_t *client, rd_kafka_resp_err_t code, const char *detail,
                             struct error *explanation) {
    char fatal_detail[512];
    rd_kafka_resp_err_t fatal = rd_kafka_fatal_error(client, fatal_detail, sizeof fatal_detail);
    if (fatal != RD_KAFKA_RESP_ERR_NO_ERROR) {
        code = fatal;
        detail = fatal_detail;
    }

    enum trouble trouble = TROUBLE_PASSING;
    error_set(explanation, "%s", detail);
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (known[i].code == code) {
            trouble = known[i].trouble;
            if (known[i].remedy != NULL) {
                error_set(explanation, "%s: %s", detail, known[i].remedy);
            }
        }
    }
    return fatal != RD_KAFKA_RESP_ERR_NO_ERROR ? TROUBLE_FATAL : trouble;
}
