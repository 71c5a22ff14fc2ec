#include "tests/support/e2e/broker.h"

#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "tests/support/e2e/cluster.h"
#include "tests/support/e2e/messages.h"
#include "tests/support/e2e/scenario.h"
#include "tests/support/e2e/waiting.h"

static struct child broker;
static rd_kafka_t *mock_owner;
static rd_kafka_mock_cluster_t *mock;

static bool broker_is_ready(void) {
    ck_assert_msg(!child_has_ended(&broker), "the broker did not start: see broker.log");
    return strstr(keep(file_contents(in_folder("broker.log"), 0)), "Kafka Server started") != NULL;
}

void restart_broker(void) {
    broker = child_start((struct child_options){
        .arguments = WORDS("scripts/broker", in_folder("broker")),
        .output = in_folder("broker.log"),
    });
    WAIT_LONG_UNTIL(180, broker_is_ready());
}

void use_private_broker(void) {
    restart_broker();
    when_done(kill_broker);
    char *address = keep(file_contents(in_folder("broker/address"), 0));
    address[strcspn(address, "\n")] = '\0';
    the.bootstrap = address;
}

static void signal_broker(int signal) {
    ck_assert_msg(broker.pid != 0, "call use_private_broker first");
    flush_produced();
    child_signal(&broker, signal);
}

void kill_broker(void) {
    signal_broker(SIGKILL);
    child_wait(&broker);
}

void freeze_broker(void) {
    signal_broker(SIGSTOP);
}

void thaw_broker(void) {
    signal_broker(SIGCONT);
}

static void destroy_mock(void) {
    rd_kafka_mock_cluster_destroy(mock);
    rd_kafka_destroy(mock_owner);
}

void use_mock_cluster(void) {
    the.bootstrap = "";
    mock_owner = new_client(RD_KAFKA_PRODUCER, NULL);
    mock = rd_kafka_mock_cluster_new(mock_owner, 1);
    ck_assert_ptr_nonnull(mock);
    when_done(destroy_mock);
    the.bootstrap = rd_kafka_mock_cluster_bootstraps(mock);
}

rd_kafka_mock_cluster_t *mock_cluster(void) {
    return mock;
}

static struct child start_tool(const char *const *arguments, const char *input,
                               const char *output) {
    const char *line[32] = {"scripts/kafka-tool"};
    for (size_t i = 0; arguments[i] != NULL; i++) {
        ck_assert_uint_lt(i, COUNT_OF(line) - 2);
        line[i + 1] = arguments[i];
    }
    flush_produced();
    return child_start((struct child_options){
        .arguments = line,
        .environment = WORDS(formatted("TEST_BROKER=%s", bootstrap_servers())),
        .input = input,
        .output = output,
        .errors = formatted("%s.log", in_folder(arguments[0])),
    });
}

const char *kafka_tool(const char *const *arguments, const char *input) {
    const char *output = in_folder("tool.out");
    struct child tool = start_tool(arguments, input, output);
    ck_assert_msg(child_wait(&tool) == 0, "the tool failed: see %s.log", arguments[0]);
    return keep(file_contents(output, 0));
}

struct child start_kafka_tool(const char *const *arguments) {
    return start_tool(arguments, NULL, formatted("%s.log", in_folder(arguments[0])));
}
