/* Held keys: the dead-letter topic and its journal, an operator who replays and discards, and
 * the lanes' looks at them. A replay's letters land one by one, and are noted some time later. */
#include <inttypes.h>

#include "base/alloc.h"
#include "tests/support/sim/model.h"

#define MOST_REPLAYS 150
#define STEP_MS 40
#define CALM_RUNS 3

void sim_choose_holding(struct sim *sim, unsigned seed) {
    if (seed % 4 == 3 || sim->lane_count == 1 || sim->logs_change ||
        sim->ordering == SIM_BY_NOTHING || sim->trouble != SIM_NO_TROUBLE) {
        return;
    }
    sim->settings.routing.holds_keys = seed % 2 == 0;
    if (sim->settings.routing.holds_keys) {
        sim->allows[SIM_RETRY_TOPIC_GROWTHS] = sim->allows[SIM_NEW_ORDERINGS] = false;
        sim->allows[SIM_EXPIRED_STUBS] = false;
    }
    sim->counts[SIM_HOLDING_SEEDS] += sim->settings.routing.holds_keys;
    sim->letters = xcalloc(1, sizeof *sim->letters);
}

static struct arrival open_letter(const struct sim_letter *letter,
                                  struct header headers[SIM_HEADERS]) {
    struct arrival arrival = {letter->bytes->record, headers, -1};
    memcpy(headers, arrival.record.headers, arrival.record.header_count * sizeof *headers);
    return arrival;
}

void sim_add_letter(struct sim *sim, struct sim_record *record, struct task *bytes) {
    struct sim_letters *letters = sim->letters;
    SIM_EXPECT(letters->count < SIM_LETTERS, "dead letters never end");
    letters->items[letters->count++] =
        (struct sim_letter){record, bytes, .closed_at_ms = NEVER, .replayed_at = NOT_REPLAYED};
}

void sim_free_letters(struct sim *sim) {
    for (int i = 0; sim->letters != NULL && i < sim->letters->count; i++) {
        task_free(sim->letters->items[i].bytes);
    }
    free(sim->letters);
}

/* The checks. */

bool sim_may_have_other_key(const struct sim_record *record) {
    return record->is_skipped && record->schema >= 0;
}

bool sim_holds_key(const struct sim *sim, const struct sim_record *record) {
    return sim->settings.routing.holds_keys && record->dead_letters > 0 &&
           !sim_has_delivered(record) && !record->is_duplicate && !record->may_be_ignored &&
           !record->is_discarded && !record->is_in_skipped_batch && !record->is_excused &&
           !sim_may_have_other_key(record);
}

/* A letter that names no key is given one by what can be read of it without the registry. */
static bool may_hold(const struct sim *sim, const struct sim_record *letter,
                     const struct sim_record *record) {
    return sim_are_ordered(sim, letter, record) || sim_may_have_other_key(letter) ||
           sim_may_have_other_key(record) ||
           (letter->is_undecodable && letter->order >= 0 && letter->order == record->order);
}

void sim_check_follower(const struct partition_reader *reader, const struct task *task) {
    const struct sim *sim = reader->member->sim;
    struct sim_record *record = sim_entry_of(reader, task)->record;
    bool is_retry = reader->member->settings.id == LANE_RETRY;
    bool is_held = false;
    for (int i = 0; sim->letters != NULL && i < sim->letters->count; i++) {
        const struct sim_letter *letter = &sim->letters->items[i];
        is_held |= letter->record < record && may_hold(sim, letter->record, record) &&
                   (letter->closed_at_ms >= task->read_at_ms ||
                    (is_retry && letter->replayed_at.offset > task->offset));
    }
    log_debug(NULL, "record %td, read at %" PRId64 ", follows: %s", record - sim->records,
              task->read_at_ms, task->error);
    SIM_EXPECT(is_held, "a record followed a letter that was closed before it was read");
    record->has_followed = true;
    sim->counts[is_retry ? SIM_RETRIES_BEHIND_LETTERS : SIM_RECORDS_BEHIND_LETTERS]++;
}

/* A look. */

void sim_look_at_letters(struct sim_member *member) {
    struct sim *sim = member->sim;
    const struct sim_letters *letters = sim->letters;
    struct sim_look *look = &member->retries.look;
    bool starts_over = sim_fault(sim, SIM_LOOKS_FROM_THE_START, 50);
    look->opened = starts_over ? 0 : look->opened;
    look->closed = starts_over ? 0 : look->closed;
    struct letter_news *news = &look->news;
    size_t most = (size_t)letters->count + 1;
    *news = (struct letter_news){starts_over, letters->is_changing,
                                 .opened = xreallocarray(news->opened, most, sizeof *news->opened),
                                 .closed = xreallocarray(news->closed, most, sizeof *news->closed)};
    for (; look->opened < letters->count; look->opened++) {
        struct header headers[SIM_HEADERS];
        struct arrival arrival = open_letter(&letters->items[look->opened], headers);
        struct envelope envelope;
        uint64_t hash;
        if (router_parks(sim->settings.group, member->config->classifier, &arrival, &envelope,
                         &hash)) {
            news->opened[news->opened_count++] =
                (struct opened_letter){letter_place(0, look->opened),
                                       hash,
                                       {sim->topics[LANE_MAIN].name, arrival.record.partition},
                                       arrival.record.offset};
        }
    }
    for (; look->closed < letters->closed_count; look->closed++) {
        int index = letters->journal[look->closed];
        news->closed[news->closed_count++] =
            (struct closed_letter){letter_place(0, index), letters->items[index].replayed_at};
    }
    member->retries.report.letters = news;
}

/* The operator. */

static void send(struct sim *sim, struct sim_letter *letter) {
    struct header headers[SIM_HEADERS];
    struct arrival arrival = open_letter(letter, headers);
    struct envelope envelope;
    envelope_take(&envelope, &arrival.record, headers);
    envelope_restore(&envelope, &arrival.record);
    struct sim_record *record = letter->record;
    struct task task = {.record = arrival.record, .reason = REASON_REPLAY, .destination = TO_RETRY};
    struct stamp_facts facts = {sim->settings.group, .due_wall_ms = sim_now_ms(sim)};
    if (envelope_order(&envelope, sim->config->classifier->order_stamp, &task.order)) {
        facts.order_stamp = sim->config->classifier->order_stamp;
    }
    struct stamp stamp;
    envelope_stamp(&stamp, &task, facts);
    /* These are a pointer's bytes too. */
    arrival = sim_arrival(record->entry, headers);
    memcpy(headers + arrival.record.header_count, stamp.headers, stamp.count * sizeof *headers);
    arrival.record.header_count += stamp.count;
    if (!sim_one_in(sim, 3)) { /* the handler was mended */
        record->is_rejected = false;
        record->failures = 0;
    }
    struct sim_topic *topic = &sim->topics[LANE_RETRY];
    struct sim_log *log = &topic->logs[arrival.record.partition % topic->partition_count];
    letter->replayed_at = (struct retry_position){
        log->partition, sim_append(sim, log, record, &arrival.record)->offset};
    log_debug(NULL, "record %td is replayed", record - sim->records);
    sim->letters->replays++;
    sim->recovery.replayed_at_ms = sim_now_ms(sim);
    sim->counts[SIM_REPLAYED_LETTERS]++;
}

/* The oldest record's. A careless filter can leave out an earlier letter of the same key. */
static struct sim_letter *next_picked(struct sim_letters *letters) {
    struct sim_letter *next = NULL;
    for (struct sim_letter *letter = letters->items; letter < letters->items + letters->count;
         letter++) {
        next = letter->is_picked && (next == NULL || letter->record < next->record) ? letter : next;
    }
    return next;
}

static void write_journal(struct sim *sim) {
    struct sim_letters *letters = sim->letters;
    for (; letters->closed_count < letters->taken_count; letters->closed_count++) {
        struct sim_letter *letter = &letters->items[letters->journal[letters->closed_count]];
        letter->closed_at_ms = sim_now_ms(sim);
        letter->record->is_discarded |= letters->discards;
        sim->counts[SIM_DISCARDED_LETTERS] += letters->discards;
    }
}

static void take_step(void *subject) {
    struct sim *sim = subject;
    struct sim_letters *letters = sim->letters;
    if (sim_one_in(sim, 5)) {
        write_journal(sim);
    }
    struct sim_letter *letter = next_picked(letters);
    if (letter == NULL) {
        write_journal(sim);
        letters->is_changing = false;
        sim->unlanded--;
        sim_start_replays(sim);
        return;
    }
    letter->is_picked = false;
    letters->journal[letters->taken_count++] = (int)(letter - letters->items);
    if (!letters->discards) {
        send(sim, letter);
    }
    sim_after(sim, sim_below(sim, sim_one_in(sim, 10) ? 20 * STEP_MS : STEP_MS), take_step, sim);
}

static void begin_run(void *subject) {
    struct sim *sim = subject;
    struct sim_letters *letters = sim->letters;
    letters->calm_runs += sim->is_calm;
    if (letters->calm_runs > CALM_RUNS) {
        sim->unlanded--;
        return;
    }
    bool has_filter = sim_one_in(sim, 3);
    letters->discards = letters->replays > MOST_REPLAYS || sim_one_in(sim, 5);
    for (struct sim_letter *letter = letters->items; letter < letters->items + letters->count;
         letter++) {
        letter->is_picked = letter->closed_at_ms == NEVER && (!has_filter || sim_one_in(sim, 2));
    }
    letters->is_changing = true;
    sim_after(sim, sim_below(sim, STEP_MS), take_step, sim);
}

/* A run that is to come counts as a write on its way, so that the seed does not end before it. */
void sim_start_replays(struct sim *sim) {
    sim->unlanded++;
    sim_after(sim, sim_below(sim, SIM_STORM_MS / 3), begin_run, sim);
}
