/* Input: what a client sends to the admin socket. The instance behind it has one lane with no pool
 * and no broker, which holds three records of orders[0]. */
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "admin/socket.h"
#include "lane/claim.h"
#include "server/control.h"
#include "server/server.h"
#include "tests/fuzz/fuzz.h"

static char socket_path[64];
static struct config config = {.admin_socket = socket_path};
static struct lane lane = {.name = "main", .config = &config, .settings = config.lanes};
static struct instance instance = {.commons.config = &config, .lanes = {&lane}, .lane_count = 1};

static void close_instance(void) {
    admin_close(instance.admin);
}

static void open_instance(void) {
    struct error error;
    snprintf(socket_path, sizeof socket_path, "/tmp/weir-fuzz-%d.sock", getpid());
    log_configure(LOG_LEVEL_ERROR, LOG_FORMAT_TEXT);
    instance.commons.loop = ev_default_loop(0);
    instance.admin = admin_open(instance.commons.loop, &config, &error);
    INVARIANT(instance.admin != NULL);
    atexit(close_instance);
    control_register(&instance);

    lane.commons = &instance.commons;
    lane.consumer = rd_kafka_new(RD_KAFKA_CONSUMER, NULL, error.text, sizeof error.text);
    lane.paused_partitions = rd_kafka_topic_partition_list_new(0);
    wakeup_start(&instance.commons.wakeup, instance.commons.loop);
    scheduler_init(&lane.scheduler, &(struct scheduler_settings){.buffer = {10, 10000}});
    router_init(&lane.router, &(struct router_settings){.group = "g"}, &lane.scheduler,
                &lane.metrics);
    list_init(&lane.reading.line);
    prefetch_init(&lane);
}

static struct claim *claim_three_records(void) {
    struct claim *claim = claim_open(&lane, "orders", 0);
    claim->stage = CLAIM_RUNNING;
    for (int64_t offset = 0; offset < 3; offset++) {
        struct arrival arrival = {.record = {.topic = "orders", .offset = offset, .key = {"k", 1}}};
        router_admit(&lane.router, &claim->partition, &arrival, 0);
    }
    return claim;
}

static size_t receive(void *buffer, size_t size, void *client) {
    ssize_t count;
    while ((count = recv(*(int *)client, buffer, size, MSG_DONTWAIT)) < 0) {
        ev_run(instance.commons.loop, EVRUN_NOWAIT);
    }
    return (size_t)count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (instance.admin == NULL) {
        open_instance();
    }
    struct claim *claim = claim_three_records();
    struct sockaddr_un address;
    socket_address(&config, &address, &(struct error){0});
    int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    INVARIANT(connect(client, (struct sockaddr *)&address, sizeof address) == 0);
    send(client, data, size, MSG_NOSIGNAL);
    shutdown(client, SHUT_WR);

    json_t *reply = json_load_callback(receive, &client, JSON_DISABLE_EOF_CHECK, NULL);
    INVARIANT(size == 0 || json_is_object(reply));
    json_decref(reply);
    close(client);
    claim_close(claim);
    return 0;
}
