/* What Java clients call things, and what weir has in their place. */
#include "config/kafka_java.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/strings.h"

#define JAVA_PACKAGE "org.apache.kafka.clients.consumer."

/* Names and values are shell patterns. The first match counts. */
static const struct {
    const char *name, *value, *advice;
} java_only[] = {
    {"max.poll.records", "*", "use [main] buffer.records to bound the records held"},
    {"*serializer", "*", "remove it: the handler gets the bytes as they are"},
    {"schema.registry.*", "*", "move it to [handler]: the handler decodes the bytes"},
    {"sasl.jaas.config", "*", "use sasl.username and sasl.password, or sasl.kerberos.*"},
    {"sasl.*.class", "*", "use sasl.mechanism, with sasl.oauthbearer.method = oidc for tokens"},
    {"ssl.truststore.*", "*", "export the certificates as PEM and use ssl.ca.location"},
    {"ssl.keystore.type", "*", "remove it: ssl.keystore.location takes a PKCS#12 file"},
    {"ssl.keystore.key", "*", "use ssl.key.pem"},
    {"ssl.keystore.certificate.chain", "*", "use ssl.certificate.pem"},
    {"ssl.protocol", "*", "remove it: OpenSSL chooses the version"},
    {"ssl.enabled.protocols", "*", "remove it: OpenSSL chooses the version"},
    {"ssl.endpoint.identification.algorithm", "", "use none"},
    {"auto.offset.reset", "none", "use error"},
    {"auto.offset.reset", "by_duration*", "use earliest or latest"},
    {"fetch.max.wait.ms", "*", "use fetch.wait.max.ms"},
    {"receive.buffer.bytes", "*", "use socket.receive.buffer.bytes"},
    {"send.buffer.bytes", "*", "use socket.send.buffer.bytes"},
    {"default.api.timeout.ms", "*", "use socket.timeout.ms"},
    {"max.request.size", "*", "use message.max.bytes"},
    {"buffer.memory", "*", "use [main] buffer.bytes"},
    {"max.block.ms", "*", "remove it: weir never blocks on the producer"},
    {"exclude.internal.topics", "*", "write patterns that do not match internal topics"},
    {"interceptor.classes", "*", "remove it: Java classes cannot be loaded"},
    {"metric.reporters", "*", "remove it: weir status shows the counters"},
    {"metrics.*", "*", "remove it: weir status shows the counters"},
};

static const struct assignor {
    const char *name, *java_class;
    bool cooperative;
} assignors[] = {
    {"range", "RangeAssignor", false},
    {"roundrobin", "RoundRobinAssignor", false},
    {"cooperative-sticky", "CooperativeStickyAssignor", true},
};

const char *java_advice(const char *name, const char *value) {
    for (size_t i = 0; i < COUNT_OF(java_only); i++) {
        if (fnmatch(java_only[i].name, name, 0) == 0 &&
            fnmatch(java_only[i].value, value, 0) == 0) {
            return java_only[i].advice;
        }
    }
    return NULL;
}

static const struct assignor *find_assignor(const char *word, struct error *error) {
    const char *name = starts_with(word, JAVA_PACKAGE) ? word + strlen(JAVA_PACKAGE) : word;
    for (size_t i = 0; i < COUNT_OF(assignors); i++) {
        if (strcasecmp(name, assignors[i].name) == 0 ||
            strcasecmp(name, assignors[i].java_class) == 0) {
            return &assignors[i];
        }
    }
    if (strcasecmp(name, "sticky") == 0 || strcasecmp(name, "StickyAssignor") == 0) {
        error_set(error, "librdkafka has no eager sticky assignor; use cooperative-sticky, or "
                         "range to share a group with eager members");
    } else {
        error_set(error, "expected cooperative-sticky, range or roundrobin, or their Java classes");
    }
    return NULL;
}

static int translate(char *words, char **result, struct error *error) {
    const struct assignor *previous = NULL;
    char *rest = NULL;
    for (char *word = strtok_r(words, ", \t", &rest); word; word = strtok_r(NULL, ", \t", &rest)) {
        const struct assignor *assignor = find_assignor(word, error);
        if (assignor == NULL) {
            return -1;
        }
        if (previous != NULL && previous->cooperative != assignor->cooperative) {
            return error_set(error, "librdkafka cannot mix eager and cooperative assignors; keep "
                                    "the one that the group uses now (range, for Java's default)");
        }
        if (strstr(*result, assignor->name) == NULL) {
            char *longer = xasprintf("%s%s%s", *result, previous ? "," : "", assignor->name);
            free(*result);
            *result = longer;
        }
        previous = assignor;
    }
    return 0;
}

char *assignors_translate(const char *list, struct error *error) {
    char *words = xstrdup(list);
    char *result = xstrdup("");
    if (translate(words, &result, error) != 0) {
        free(result);
        result = NULL;
    }
    free(words);
    return result;
}
