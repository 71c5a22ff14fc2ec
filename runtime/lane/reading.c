#include "lane/reading.h"

#include "lane/damage.h"
#include "lane/log_changes.h"

static void note_foreign_topic(struct reading *reading, const char *topic) {
    if (!strings_have(&reading->foreign_topics, topic)) {
        strings_add(&reading->foreign_topics, topic);
        log_warn(
            &reading->context->about,
            "passing over weir's retries, dead letters or journal entries in %s, which a "
            "pattern matches; narrow the pattern, or name the topic in [main] topics to get them",
            topic);
    }
}

static bool believes(struct reading *reading, struct owned_partition *owned, int64_t offset,
                     int32_t leader_epoch, bool at_end) {
    if (owned->damage.state != DAMAGE_NONE && !damage_note_read(owned)) {
        return false;
    }
    if (owned->problem != NULL) {
        task_set_text(&owned->problem, NULL);
    }
    return log_accepts(reading->round, owned, offset, leader_epoch, at_end);
}

bool reading_take_record(struct reading *reading, struct owned_partition *owned,
                         struct arrival *arrival, size_t size) {
    struct lane_context *context = reading->context;
    if (!believes(reading, owned, arrival->record.offset, arrival->leader_epoch, false)) {
        return false;
    }
    int64_t foreign = context->metrics.records_foreign_total;
    struct task *task =
        router_admit(&context->router, &owned->partition, arrival, context->wall_ms);
    if (task == NULL) {
        if (owned->partition.by_pattern && context->metrics.records_foreign_total > foreign) {
            note_foreign_topic(reading, owned->name.topic);
        }
        return true;
    }
    if (size > LARGE_RECORD_BYTES) {
        struct log_about about = about_task(context, task);
        log_warn(&about,
                 "a record of %zu bytes; those over 100 KB crowd the buffer, and are better "
                 "sent as a reference",
                 size);
        context->metrics.records_large_total++;
    }
    inspection_begin(reading->inspections, task);
    return true;
}

bool reading_take_end(struct reading *reading, struct owned_partition *owned, int64_t offset,
                      int32_t leader_epoch) {
    if (!believes(reading, owned, offset, leader_epoch, true)) {
        return false;
    }
    /* This carries the watermark over trailing transaction markers and aborted records. */
    progress_seek(&owned->partition.progress, offset);
    return true;
}
