/* A second producer, which gives each record a batch of its own. The broker refuses a whole batch
 * for one record, so those of a refused batch are written again through this one, where each gets
 * its own answer and none disturbs the first producer. It starts when it is first needed. */
#ifndef WEIR_LANE_SINGLE_FILE_H
#define WEIR_LANE_SINGLE_FILE_H

#include "base/background.h"
#include "base/error.h"
#include "core/task.h"
#include "kafka/inbox.h"

struct lane;

struct single_file {
    rd_kafka_t *producer;
    struct inbox reports;
    /* By destination: a record without a key was refused, and none has been taken since. */
    bool demands_keys[TO_OUTPUT + 1];

    struct background background;
    rd_kafka_t *opened; /* the errand's result */
    struct error error;
};

/* Whether the task's next write must go this way. */
bool single_file_is_for(const struct lane *lane, const struct task *task);
/* NULL until it has started, and while the task must leave room for others. */
rd_kafka_t *single_file_producer(struct lane *lane, const struct task *task);

/* The task's write was in a refused batch, or went alone and was acknowledged. */
void single_file_note_refusal(struct lane *lane, struct task *task, bool too_big);
void single_file_note_success(struct lane *lane, const struct task *task);

/* Hands its reports to forward_note_reports. */
void single_file_turn(struct lane *lane);
/* Whether it has no errand out, and the broker owes it nothing. */
bool single_file_is_idle(const struct lane *lane);
void single_file_close(struct lane *lane);

#endif
