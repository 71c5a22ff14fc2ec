/* Deleting a group's old dedup rows. Each call has a connection of its own, and blocks. */
#ifndef WEIR_POSTGRES_PRUNE_H
#define WEIR_POSTGRES_PRUNE_H

#include <librdkafka/rdkafka.h>
#include <stdbool.h>

#include "base/error.h"

/* A time on the server's clock. */
struct cutoff {
    char text[64];
    bool has_rows; /* that are older */
};

int prune_find_cutoff(const char *url, const char *group, int64_t keep_ms, struct cutoff *cutoff,
                      struct error *error);

struct prune {
    const char *url, *group;
    struct cutoff cutoff;
    /* An old row goes if it lies below its partition's offset here. The entry for the partition
     * RD_KAFKA_PARTITION_UA serves for those of its topic that have none. */
    const rd_kafka_topic_partition_list_t *starts;
    const _Atomic bool *is_stopped;

    /* What it adds to. */
    int64_t deleted;
    rd_kafka_topic_partition_list_t *unknown_topics; /* of old rows; each as that partition */
};

/* Does nothing while another instance is pruning that group. */
int prune_rows(struct prune *prune, struct error *error);

#endif
