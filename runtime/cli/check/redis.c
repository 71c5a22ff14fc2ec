/* Runs each of weir's commands on an id that no record has, and then removes it. */
#include <inttypes.h>
#include <sys/random.h>

#include "base/invariant.h"
#include "cli/check/check.h"
#include "config/units.h"
#include "redis/audit.h"
#include "redis/commands.h"

/* Should weir be killed half-way, the probe expires. */
#define PROBE_MS "60000"
#define PROBE_TOKEN "check"
/* What MEMORY USAGE leaves out: the key's entry in the table of expiry times, and its buckets. */
#define UNREPORTED_BYTES 48
#define MILLION 1000000

static void report_memory(struct check *check, struct wire *wire, const char *key) {
    struct error error = {"it gives no figure"};
    wire_queue(wire, COMMAND("MEMORY", "USAGE", key));
    redisReply *reply = wire_await(wire, &error);
    if (reply != NULL && reply->type == REDIS_REPLY_INTEGER) {
        check_report(check, FINDING_OK,
                     "Redis needs about %" PRId64 "MB of memory per million ids, each kept for %s",
                     ((int64_t)reply->integer + UNREPORTED_BYTES) * MILLION / MEGABYTE,
                     amount_format(MEASURE_TIME, check->config->dedup_keep_ms).text);
    } else {
        check_report(check, FINDING_WARNING,
                     "cannot measure the memory per million ids, which needs MEMORY USAGE: %s",
                     error.text);
    }
    freeReplyObject(reply);
}

static int probe(struct check *check, struct wire *wire, const char *key, struct error *error) {
    if (wire_run(wire, CLAIM_COMMAND(key, PROBE_TOKEN, PROBE_MS), error) != 0) {
        return -1;
    }
    bool works = wire_run(wire, READ_COMMAND(key), error) == 0 &&
                 wire_run(wire, RENEW_COMMAND(key, PROBE_TOKEN, PROBE_MS), error) == 0 &&
                 wire_run(wire, RELEASE_COMMAND(key, PROBE_TOKEN), error) == 0 &&
                 wire_run(wire, MARK_COMMAND(key, PROBE_MS), error) == 0;
    if (works) {
        report_memory(check, wire, key);
    }
    /* This needs no permission that the claim did not. */
    struct error ignored;
    wire_run(wire, MARK_COMMAND(key, "1"), &ignored);
    wire_run(wire, COMMAND("DEL", key), &ignored);
    return works ? 0 : -1;
}

static void check_server(struct check *check, struct wire *wire) {
    json_t *risks = audit_redis(wire);
    for (size_t i = 0; i < json_array_size(risks); i++) {
        check_report(check, FINDING_WARNING, "%s", json_string_value(json_array_get(risks, i)));
    }
    json_decref(risks);
}

void check_redis(struct check *check) {
    struct error error;
    struct identity identity;
    struct endpoint *endpoint = endpoint_new(&check->config->redis, &error);
    INVARIANT(endpoint != NULL && getentropy(&identity, sizeof identity) == 0);
    struct dedup_key key = dedup_key_new(check->config->lanes[LANE_MAIN].group);

    struct wire *wire = wire_open(endpoint, &error);
    if (wire != NULL && probe(check, wire, dedup_key_set(&key, &identity), &error) == 0) {
        check_report(check, FINDING_OK, "Redis at %s takes claims and marks", endpoint->address);
        check_server(check, wire);
    } else {
        check_report(check, FINDING_ERROR, "Redis at %s is unavailable: %s", endpoint->address,
                     error.text);
    }
    wire_close(wire);
    dedup_key_free(&key);
    endpoint_free(endpoint);
}
