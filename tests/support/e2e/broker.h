/* Tests share the broker of scripts/with-broker. One that would disturb it starts another, before
 * anything else that it does. */
#ifndef WEIR_TESTS_E2E_BROKER_H
#define WEIR_TESTS_E2E_BROKER_H

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include "tests/support/e2e/child.h"

/* A real broker of the test's own. It takes several seconds to start. */
void use_private_broker(void);
/* kill -9. */
void kill_broker(void);
/* With the address and data that it had. Returns once it is ready. */
void restart_broker(void);
/* SIGSTOP: connections stay open and nothing is answered. */
void freeze_broker(void);
void thaw_broker(void);

/* librdkafka's mock cluster, in this process, for quick suites. It can create a topic but knows no
 * other admin request. */
void use_mock_cluster(void);
/* NULL on a real broker. */
rd_kafka_mock_cluster_t *mock_cluster(void);

/* Runs scripts/kafka-tool to its end and returns its output. `input` is a path, or NULL. */
const char *kafka_tool(const char *const *arguments, const char *input);
/* Leaves the tool running, with its output in the folder's TOOL.log. */
struct child start_kafka_tool(const char *const *arguments);

#endif
