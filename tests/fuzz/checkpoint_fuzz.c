/* Input: a line with the committed offset, and one with its metadata. */
#include "core/progress.h"
#include "core/summary.h"
#include "tests/fuzz/fuzz.h"

static void assert_well_formed(const struct checkpoint *checkpoint) {
    int64_t floor = checkpoint->offset;
    for (size_t i = 0; i < checkpoint->finished_count; i++) {
        struct range range = checkpoint->finished[i];
        INVARIANT(range.start >= floor && range.end > range.start);
        floor = range.end;
    }
    for (size_t i = 0; i < checkpoint->note_count; i++) {
        const struct attempt_note *note = &checkpoint->notes[i];
        INVARIANT(note->offset >= checkpoint->offset && note->attempts >= 0 && note->wait_ms >= 0);
    }
}

/* A new owner passes on no more than it was told, however little room it has. */
static void pass_on(struct checkpoint *inherited, size_t room) {
    struct progress progress;
    progress_init(&progress);
    progress.lag_rules = room % 3 != 0 ? inherited->lag_rules : 0;
    progress_start(&progress, inherited);
    struct checkpoint own = progress_checkpoint(&progress, 0);
    char text[CHECKPOINT_TEXT_SIZE];
    checkpoint_write(&own, text, room);
    INVARIANT(strlen(text) < room);

    struct checkpoint next = checkpoint_read(own.offset, text, strlen(text));
    assert_well_formed(&next);
    for (size_t i = 0; i < next.finished_count; i++) {
        INVARIANT(checkpoint_in_range(&progress.inherited, next.finished[i].start) &&
                  checkpoint_in_range(&progress.inherited, next.finished[i].end - 1));
    }
    for (size_t i = 0; i < progress.inherited.lag_count && next.finished_count > 0; i++) {
        struct lag lag = progress.inherited.lags[i];
        INVARIANT(checkpoint_lag_of(&next, lag.id) <= lag.from ||
                  next.finished[next.finished_count - 1].end <= lag.from);
    }
    checkpoint_clear(&next);
    checkpoint_clear(&own);
    progress_free(&progress);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct bytes input = {data, size};
    char *number = take_text(&input);
    struct bytes metadata = take_line(&input);
    struct checkpoint checkpoint =
        checkpoint_read(strtoll(number, NULL, 10), metadata.data, metadata.size);
    assert_well_formed(&checkpoint);
    pass_on(&checkpoint, input.size > 0 && input.size < 100 ? input.size : CHECKPOINT_TEXT_SIZE);
    free((void *)metadata.data);
    free(number);
    return 0;
}
