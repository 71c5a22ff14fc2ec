#include "dlq/replay.h"

#include <poll.h>

#include "base/clock.h"
#include "core/rate_limit.h"
#include "dlq/sender.h"
#include "kafka/topics_audit.h"

#define PROGRESS_EVERY_MS 100

struct replay_loop {
    struct replay *replay;
    struct sender *sender; /* NULL in a dry run */
    struct rate_limit rate_limit;
    int64_t shown_at_ms;
};

static int tick(struct replay_loop *loop, struct error *error) {
    struct replay *replay = loop->replay;
    if (loop->sender != NULL) {
        if (sender_tick(loop->sender, error) != 0) {
            return -1;
        }
        replay->sent = loop->sender->sent;
    }
    if (replay->show_progress != NULL && clock_now_ms() - loop->shown_at_ms >= PROGRESS_EVERY_MS) {
        loop->shown_at_ms = clock_now_ms();
        replay->show_progress(replay, replay->context);
    }
    return 0;
}

static int send_at_rate(struct replay_loop *loop, struct error *error) {
    for (int64_t wait_ms; (wait_ms = rate_limit_next_ms(&loop->rate_limit) - clock_now_ms()) > 0;) {
        poll(NULL, 0, (int)MIN(wait_ms, PROGRESS_EVERY_MS));
        if (tick(loop, error) != 0) {
            return -1;
        }
    }
    rate_limit_spend(&loop->rate_limit, clock_now_ms());
    return sender_send(loop->sender, error);
}

static int take_letter(struct replay_loop *loop, struct error *error) {
    struct replay *replay = loop->replay;
    const struct letter *letter = &replay->scan->letter;
    if (letter->is_pointer && dlq_scan_follow_pointer(replay->scan, error) != 0) {
        const struct record *at = &letter->stored;
        struct log_about about = {
            .topic = at->topic, .partition = at->partition, .offset = at->offset};
        log_warn(&about, "not replayed: %s", error->text);
        replay->unsent++;
        return 0;
    }
    if (loop->sender == NULL) {
        replay->sent++;
        return 0;
    }
    return send_at_rate(loop, error);
}

static int take_letters(struct replay *replay, struct sender *sender, struct error *error) {
    struct replay_loop loop = {
        .replay = replay, .sender = sender, .rate_limit = {.rate = replay->rate}};
    while (!*replay->interrupted && !replay->complete) {
        enum reading reading = dlq_scan_poll(replay->scan, error);
        if (reading == READ_FAILED || (reading == READ_RECORD && take_letter(&loop, error) != 0) ||
            tick(&loop, error) != 0) {
            return -1;
        }
        replay->complete = reading == READ_END;
    }
    return 0;
}

static int count_letters(struct replay *replay, struct error *error) {
    return dlq_scan_start(replay->scan, error) == 0 ? take_letters(replay, NULL, error) : -1;
}

static int send_letters(struct replay *replay, const struct topic_bounds *retry,
                        struct error *error) {
    struct sender sender = {
        .scan = replay->scan, .retry = retry, .interrupted = replay->interrupted};
    int result = sender_start(&sender, error);
    if (result == 0) {
        result = take_letters(replay, &sender, error);
    }
    struct error later;
    if (sender_finish(&sender, result == 0 ? error : &later) != 0) {
        result = -1;
    }
    replay->sent = sender.sent;
    replay->unsent += sender.refused;
    replay->complete &= result == 0;
    return result;
}

/* A letter that the retry topic dropped would still count as replayed. */
static int audit_retry_topic(const struct topic_reader *reader, struct error *error) {
    struct topics *topics = topics_read(reader->client, reader->config, reader->timeout_ms, error);
    if (topics == NULL) {
        return -1;
    }
    topics_read_settings(reader->client, topics, reader->timeout_ms);
    struct topic_issues issues = {0};
    topics_audit(reader->config, topics, &topics->retry, FOR_RETRIES, &issues);
    int result = 0;
    for (size_t i = 0; result == 0 && i < issues.count; i++) {
        if (issues.items[i].severity == SEVERITY_REFUSAL) {
            result = error_set(error, "%s", issues.items[i].text);
        }
    }
    topic_issues_clear(&issues);
    topics_free(topics);
    return result;
}

int replay_run(struct replay *replay, struct error *error) {
    struct dlq_scan *scan = replay->scan;
    struct topic_bounds retry;
    int result = topic_reader_measure(&scan->side_reader, scan->config->retry.topic, &retry, error);
    if (result == 0 && retry.partitions == 0) {
        result = error_set(error,
                           "the retry topic %s, which replays go through, does not exist; "
                           "create it, or start `weir run`, which does",
                           retry.topic);
    }
    if (result == 0) {
        result = audit_retry_topic(&scan->side_reader, error);
    }
    if (result == 0) {
        result =
            replay->dry_run ? count_letters(replay, error) : send_letters(replay, &retry, error);
    }
    topic_bounds_free(&retry);
    return result;
}
