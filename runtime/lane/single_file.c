#include "lane/single_file.h"

#include "kafka/client.h"
#include "lane/delivery.h"
#include "lane/forward.h"
#include "lane/lane.h"

/* Each record takes a round trip, so the line is kept short: for a skip, which joins it at any
 * length, and more so for those that have not failed yet. */
#define LONGEST_LINE 64
#define LONGEST_LINE_TO_REJOIN 8
/* The usual culprit has no key. Once those go apart, the rest get through in batches. */
#define MOST_DOUBTS_WITH_A_KEY 2

/* Each refusal would cost an idempotent producer one of its 32,767 epochs. One request at a time
 * keeps the order without that. */
static void open_producer(void *context) {
    static const char *const settings[] = {
        "batch.num.messages", "1", "enable.idempotence", "false", "max.in.flight", "1", NULL};
    struct lane *lane = context;
    struct single_file *file = &lane->single_file;
    file->opened =
        client_open_with(lane->commons->first_config, CLIENT_PRODUCER, settings, &file->error);
}

static void on_opened(void *context) {
    struct lane *lane = context;
    struct single_file *file = &lane->single_file;
    file->producer = file->opened;
    if (file->producer == NULL) {
        commons_fail(lane->commons, &lane->about, file->error.text);
        return;
    }
    inbox_open(&file->reports, rd_kafka_queue_get_main(file->producer), &lane->commons->doorbell);
}

bool single_file_is_for(const struct lane *lane, const struct task *task) {
    return task->suspect ||
           (lane->single_file.demands_keys[task->destination] && delivery_lacks_key(task));
}

void single_file_note_refusal(struct lane *lane, struct task *task, bool too_big) {
    bool keyless = !too_big && delivery_lacks_key(task);
    lane->single_file.demands_keys[task->destination] |= keyless;
    task->suspect = too_big || keyless || ++task->doubts > MOST_DOUBTS_WITH_A_KEY;
}

void single_file_note_success(struct lane *lane, const struct task *task) {
    if (!task->as_pointer && delivery_lacks_key(task)) {
        lane->single_file.demands_keys[task->destination] = false;
    }
}

rd_kafka_t *single_file_producer(struct lane *lane, const struct task *task) {
    struct single_file *file = &lane->single_file;
    if (file->producer == NULL && !file->background.is_busy && !lane->commons->failed) {
        background_start(&file->background, lane->commons->loop, open_producer, on_opened, lane);
    }
    if (file->producer == NULL || (task->skipped && task->obstacle == NULL)) {
        return file->producer;
    }
    int longest = task->obstacle != NULL ? LONGEST_LINE_TO_REJOIN : LONGEST_LINE;
    return rd_kafka_outq_len(file->producer) < longest ? file->producer : NULL;
}

void single_file_turn(struct lane *lane) {
    struct single_file *file = &lane->single_file;
    if (file->producer == NULL || !inbox_is_stirred(&file->reports)) {
        return;
    }
    for (rd_kafka_event_t *event; (event = inbox_next_event(&file->reports)) != NULL;) {
        struct error explanation;
        if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR) {
            forward_note_reports(event);
            lane_wake_at(lane, lane_now_ms(lane)); /* for the keys that may go on */
        } else if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_ERROR) {
            commons_note_error(lane->commons, file->producer, NULL, rd_kafka_event_error(event),
                               rd_kafka_event_error_string(event), &explanation);
        }
        rd_kafka_event_destroy(event);
    }
}

bool single_file_is_idle(const struct lane *lane) {
    const struct single_file *file = &lane->single_file;
    return !file->background.is_busy &&
           (file->producer == NULL || rd_kafka_outq_len(file->producer) == 0);
}

void single_file_close(struct lane *lane) {
    if (lane->single_file.producer != NULL) {
        inbox_close(&lane->single_file.reports);
        rd_kafka_destroy(lane->single_file.producer);
    }
}
