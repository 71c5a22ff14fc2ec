/* Writes records to the retry and dead-letter topics, and reports each result to its router. */
#ifndef WEIR_LANE_FORWARD_H
#define WEIR_LANE_FORWARD_H

#include <librdkafka/rdkafka.h>

struct lane;
struct partition;

void forward_turn(struct lane *lane);
/* Takes a delivery report event of the producer. */
void forward_note_reports(rd_kafka_event_t *event);
/* The partition is about to go: the reports on its forwards will be ignored. */
void forward_abandon_all(struct partition *partition);

#endif
