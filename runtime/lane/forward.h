/* Writes forwards and emitted records outside any transaction, and reports each result to its
 * router. */
#ifndef WEIR_LANE_FORWARD_H
#define WEIR_LANE_FORWARD_H

#include <librdkafka/rdkafka.h>

struct lane;
struct task;

void forward_turn(struct lane *lane);
/* Takes a delivery report event of either producer. */
void forward_note_reports(rd_kafka_event_t *event);
/* The task is not running, and about to go: any reports on it will be ignored. */
void forward_abandon(struct task *task);

#endif
