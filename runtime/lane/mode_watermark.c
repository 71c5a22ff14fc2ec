/* `mode = watermark`: Kafka gets the oldest unfinished offset, and the finished ranges above it. */
#include "lane/round.h"

const struct commit_rules watermark_rules = {
    .also_waits_for = "",
    .checkpoint = round_watermark,
    .send = round_send_to_kafka,
    .take_answer = round_take_kafka_answer,
};
