#include "kafka/offsets.h"

#include "kafka/convert.h"
#include "postgres/positions.h"

#define TIMEOUT_MS 5000

struct offset_source offset_source_open(const struct config *config, enum lane_id lane,
                                        rd_kafka_t *consumer) {
    bool in_database = config->commit_mode == COMMIT_POSTGRES;
    return (struct offset_source){consumer, config->lanes[lane].group,
                                  in_database ? positions_open(config->postgres_url) : NULL};
}

void offset_source_close(struct offset_source *source) {
    if (source->database != NULL) {
        positions_close(source->database);
    }
}

int offset_source_read(const struct offset_source *source, rd_kafka_topic_partition_list_t *list,
                       struct error *error) {
    if (source->database != NULL) {
        return positions_read(source->database, source->group, list, error) == POSITIONS_OK ? 0
                                                                                            : -1;
    }
    rd_kafka_resp_err_t code =
        positions_error(rd_kafka_committed(source->consumer, list, TIMEOUT_MS), list);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
        return error_set(error, "%s", rd_kafka_err2str(code));
    }
    return 0;
}
