#include "kafka/errors.h"

#include <string.h>

#include "kafka/compat.h"

#define FENCED "another process runs with the same group.instance.id; give each its own"
/* UNRELEASED_INSTANCE_ID, which older libraries do not name. */
#define ERR_INSTANCE_ID_IN_USE ((rd_kafka_resp_err_t)111)
#define NEEDS_ACL "grant the ACLs that `weir check` lists"
#define WRONG_LOGIN                                                                                \
    "the broker refuses the user name or password; correct [kafka] sasl.username and "             \
    "sasl.password"
#define WANTS_CERTIFICATE                                                                          \
    "the broker wants a client certificate that it trusts; set [kafka] ssl.certificate.location "  \
    "and ssl.key.location"
#define ANY_CODE RD_KAFKA_RESP_ERR__BEGIN

/* The first that fits applies. The library gives one code to many failures of a handshake, and not
 * the same one in every version, so those are told apart by its words. */
static const struct known {
    rd_kafka_resp_err_t code;
    const char *words;
    enum error_class class;
    const char *remedy;
} known[] = {
    {ANY_CODE, "certificate verify failed", ERROR_IS_PASSING,
     "the broker's certificate is not trusted; set [kafka] ssl.ca.location to its issuer, and use "
     "host names that it lists"},
    {ANY_CODE, "alert bad certificate", ERROR_IS_PASSING, WANTS_CERTIFICATE},
    {ANY_CODE, "alert certificate", ERROR_IS_PASSING, WANTS_CERTIFICATE},
    {ANY_CODE, "alert unknown ca", ERROR_IS_PASSING, WANTS_CERTIFICATE},
    {RD_KAFKA_RESP_ERR__AUTHENTICATION, "Invalid username or password", ERROR_IS_PASSING,
     WRONG_LOGIN},
    {RD_KAFKA_RESP_ERR__AUTHENTICATION, "invalid credentials", ERROR_IS_PASSING, WRONG_LOGIN},
    {RD_KAFKA_RESP_ERR__AUTHENTICATION, "Failed to acquire SASL OAUTHBEARER", ERROR_IS_PASSING,
     NULL},
    {RD_KAFKA_RESP_ERR__AUTHENTICATION, "invalid_token", ERROR_IS_PASSING,
     "the broker refuses the token; check [login], and the token's issuer, audience and expiry"},
    {RD_KAFKA_RESP_ERR__AUTHENTICATION, "Access denied", ERROR_IS_PASSING,
     "with IAM, the role needs kafka-cluster:Connect, and [login] region must be the cluster's"},
    {RD_KAFKA_RESP_ERR__AUTHENTICATION, NULL, ERROR_IS_PASSING,
     "check [kafka] security.protocol and the sasl.* settings"},
    {RD_KAFKA_RESP_ERR__SSL, NULL, ERROR_IS_PASSING,
     "check [kafka] security.protocol and the ssl.* settings"},

    {RD_KAFKA_RESP_ERR__TRANSPORT, NULL, ERROR_IS_NETWORK, NULL},
    {RD_KAFKA_RESP_ERR__RESOLVE, NULL, ERROR_IS_NETWORK, NULL},
    {RD_KAFKA_RESP_ERR__TIMED_OUT, NULL, ERROR_IS_NETWORK, NULL},
    {RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN, NULL, ERROR_IS_NETWORK, NULL},

    {RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED, NULL, ERROR_IS_PASSING, NEEDS_ACL},
    {RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED, NULL, ERROR_IS_FATAL, NEEDS_ACL},
    {RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED, NULL, ERROR_IS_PASSING, NEEDS_ACL},
    {RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED, NULL, ERROR_IS_FATAL, NEEDS_ACL},

    {RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID, NULL, ERROR_IS_FATAL, FENCED},
    {ERR_INSTANCE_ID_IN_USE, NULL, ERROR_IS_FATAL,
     FENCED ". If that process was killed, start again once its session has timed out"},
    {RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL, NULL, ERROR_IS_FATAL,
     "the group's other members use another assignor; set [kafka] partition.assignment.strategy to "
     "theirs (range, for a Java consumer on its defaults), or stop them first"},
    {RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT, NULL, ERROR_IS_FATAL,
     "set [kafka] session.timeout.ms within the broker's group.min.session.timeout.ms and "
     "group.max.session.timeout.ms"},
    {RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET, NULL, ERROR_IS_FATAL,
     "[kafka] auto.offset.reset is error; reset the group's offsets, or set it to earliest"},

    {ANY_CODE, NULL, ERROR_IS_PASSING, NULL},
};

static const struct known *look_up(rd_kafka_resp_err_t code, const char *detail) {
    const struct known *row = known;
    while ((row->code != ANY_CODE && row->code != code) ||
           (row->words != NULL && strstr(detail, row->words) == NULL)) {
        row++;
    }
    return row;
}

rd_kafka_resp_err_t kafka_report_error(const rd_kafka_message_t *report) {
    return report->err == RD_KAFKA_RESP_ERR_NO_ERROR && report->offset < 0
               ? RD_KAFKA_RESP_ERR__NO_OFFSET
               : report->err;
}

const char *kafka_write_error(rd_kafka_resp_err_t code) {
    if (code == RD_KAFKA_RESP_ERR__NO_OFFSET) {
        return "a record was acknowledged without an offset";
    }
    return code == RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT ||
                   code == RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE
               ? "the broker refuses this format; set [kafka] compression.type = none"
               : rd_kafka_err2str(code);
}

/* The library's text does not say which of weir's groups it means. */
static void name_group(rd_kafka_t *client, struct error *explanation) {
    char group[256] = "";
    size_t size = sizeof group;
    if (rd_kafka_conf_get(rd_kafka_conf(client), "group.id", group, &size) == RD_KAFKA_CONF_OK) {
        error_wrap(explanation, "access to group %s is denied", group);
    }
}

enum error_class kafka_error_explain(rd_kafka_t *client, rd_kafka_resp_err_t code,
                                     const char *detail, struct error *explanation) {
    char fatal_detail[512];
    rd_kafka_resp_err_t fatal = rd_kafka_fatal_error(client, fatal_detail, sizeof fatal_detail);
    if (fatal != RD_KAFKA_RESP_ERR_NO_ERROR) {
        code = fatal;
        detail = fatal_detail;
    }

    const struct known *row = look_up(code, detail);
    const char *remedy = row->remedy;
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION && strstr(detail, "SCRAM") != NULL &&
        compat_scram_is_broken()) {
        remedy = "librdkafka before 2.6.1 cannot log in to Kafka 4 with SCRAM, so upgrade it; on "
                 "an older broker, correct [kafka] sasl.username and sasl.password";
    }
    error_set(explanation, "%s%s%s", detail, remedy != NULL ? ": " : "",
              remedy != NULL ? remedy : "");
    if (code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED) {
        name_group(client, explanation);
    }
    return fatal != RD_KAFKA_RESP_ERR_NO_ERROR ? ERROR_IS_FATAL : row->class;
}
