/* The library reports no dropped broker, but each broker has a thread, and those can be counted. */
#include "kafka/rebootstrap.h"

#include <poll.h>
#include <pthread.h>

#include "base/alloc.h"
#include "base/list.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/threads.h"

#define INTERCEPTOR "weir-rebootstrap"
/* The broker that was just asked would give the same answer at once. */
#define PAUSE_MS 1000

struct counted {
    struct list link;
    rd_kafka_t *client;
    int brokers;
    bool has_lost_all; /* unlike a new one, whose first thread has yet to start */
};

static struct {
    pthread_mutex_t lock;
    struct list clients;
    bool is_mending;
} all = {.lock = PTHREAD_MUTEX_INITIALIZER, .clients = {&all.clients, &all.clients}};

/* The lock is held. NULL once the client is being destroyed, when its threads have yet to end. */
static struct counted *find(const rd_kafka_t *client) {
    LIST_EACH (link, &all.clients) {
        struct counted *each = CONTAINER_OF(link, struct counted, link);
        if (each->client == client) {
            return each;
        }
    }
    return NULL;
}

static void add_bootstrap_servers(rd_kafka_t *client) {
    size_t size = 0;
    if (rd_kafka_conf_get(rd_kafka_conf(client), "bootstrap.servers", NULL, &size) !=
        RD_KAFKA_CONF_OK) {
        return;
    }
    char *servers = xmalloc(size);
    rd_kafka_conf_get(rd_kafka_conf(client), "bootstrap.servers", servers, &size);
    log_warn(NULL, "the cluster named no broker to %s, which goes back to bootstrap.servers",
             rd_kafka_name(client));
    rd_kafka_brokers_add(client, servers);
    free(servers);
}

/* Looks again after each try, since the system may refuse a broker its thread. */
static void mend(void *unused) {
    (void)unused;
    for (bool has_tried = true; has_tried;) {
        poll(NULL, 0, PAUSE_MS);
        has_tried = false;
        pthread_mutex_lock(&all.lock);
        LIST_EACH (link, &all.clients) {
            struct counted *each = CONTAINER_OF(link, struct counted, link);
            if (each->has_lost_all) {
                add_bootstrap_servers(each->client);
                has_tried = true;
            }
        }
        all.is_mending = has_tried;
        pthread_mutex_unlock(&all.lock);
    }
}

/* The library's own stand-ins have such threads too, and ask nobody for metadata. */
static bool serves_a_broker(rd_kafka_thread_type_t type, const char *name) {
    return type == RD_KAFKA_THREAD_BROKER && !ends_with(name, "/internal") &&
           !starts_with(name, "GroupCoordinator") && !starts_with(name, "TxnCoordinator");
}

static void count(const rd_kafka_t *client, int change) {
    pthread_mutex_lock(&all.lock);
    struct counted *counted = find(client);
    if (counted != NULL) {
        counted->brokers += change;
        counted->has_lost_all = counted->brokers == 0;
        if (counted->has_lost_all && !all.is_mending) {
            all.is_mending = true;
            threads_run(mend, NULL);
        }
    }
    pthread_mutex_unlock(&all.lock);
}

static rd_kafka_resp_err_t on_thread_start(rd_kafka_t *client, rd_kafka_thread_type_t type,
                                           const char *name, void *unused) {
    (void)unused;
    if (serves_a_broker(type, name)) {
        count(client, 1);
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_thread_exit(rd_kafka_t *client, rd_kafka_thread_type_t type,
                                          const char *name, void *unused) {
    (void)unused;
    if (serves_a_broker(type, name)) {
        count(client, -1);
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_destroy(rd_kafka_t *client, void *context) {
    (void)client;
    struct counted *counted = context;
    pthread_mutex_lock(&all.lock);
    list_remove(&counted->link);
    pthread_mutex_unlock(&all.lock);
    free(counted);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the library fixes the signature */
static rd_kafka_resp_err_t on_new(rd_kafka_t *client, const rd_kafka_conf_t *conf, void *unused,
                                  char *error, size_t error_size) {
    (void)conf, (void)unused, (void)error, (void)error_size;
    struct counted *counted = xmalloc(sizeof *counted);
    *counted = (struct counted){.client = client};
    pthread_mutex_lock(&all.lock);
    list_append(&all.clients, &counted->link);
    pthread_mutex_unlock(&all.lock);
    rd_kafka_interceptor_add_on_thread_start(client, INTERCEPTOR, on_thread_start, NULL);
    rd_kafka_interceptor_add_on_thread_exit(client, INTERCEPTOR, on_thread_exit, NULL);
    return rd_kafka_interceptor_add_on_destroy(client, INTERCEPTOR, on_destroy, counted);
}

void rebootstrap_when_needed(rd_kafka_conf_t *conf) {
    rd_kafka_conf_interceptor_add_on_new(conf, INTERCEPTOR, on_new, NULL);
}
