/* Claims and their answers, against a real server. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "tests/support/dedup_rig.h"

START_TEST(a_copy_is_busy_until_its_twin_ends_and_a_duplicate_only_after_a_commit) {
    use_dedup_table();
    struct dedup_entry first = entry_for(1, INT64_C(1) << 40);
    struct dedup_session *session = begin_session(&first, 1);
    ck_assert(run_sql(session, EFFECT));
    ck_assert_int_eq(claim_of_id(1), DEDUP_BUSY);
    ck_assert_int_eq(dedup_rollback(session, &dedup_error), OUTCOME_OK);
    ck_assert_int_eq(claim_of_id(1), DEDUP_NEW);
    ck_assert_int_eq(effect_rows(), 0);

    ck_assert_int_eq(dedup_begin(session, &first, 1, &dedup_error), POSTGRES_OK);
    ck_assert(run_sql(session, EFFECT));
    ck_assert_int_eq(commit_session(session, &first, 1), OUTCOME_OK);
    ck_assert_int_eq(claim_of_id(1), DEDUP_DUPLICATE);
    ck_assert_int_eq(effect_rows(), 1);
    ck_assert_str_eq(
        sql_text("SELECT concat_ws(' ', id, group_name, topic, partition,"
                 " record_offset, emits IS NULL) FROM weir.handled"),
        formatted("01000000-0000-0000-0000-000000000000 %s orders 3 1099511627776 t", the.group));
}

START_TEST(groups_do_not_share_ids) {
    use_dedup_table();
    ck_assert_int_eq(handle_with(1, EFFECT), OUTCOME_OK);
    struct dedup_entry held = entry_for(2, 2);
    struct dedup_session *holder = begin_session(&held, 1);

    struct dedup_options other_options = dedup_defaults();
    other_options.group = "it's \"another\", {group}";
    struct dedup_table *other = dedup_table_open(&other_options);
    struct dedup_session *session = dedup_acquire(other);
    struct dedup_entry both[] = {entry_for(1, 1), entry_for(2, 2)};
    both[0].topic = "not \xff UTF-8, \"quoted\"";
    ck_assert_int_eq(dedup_begin(session, both, 2, &dedup_error), POSTGRES_OK);
    ck_assert(both[0].claim == DEDUP_NEW && both[1].claim == DEDUP_NEW);
    ck_assert_int_eq(commit_session(session, both, 2), OUTCOME_OK);
    dedup_table_close(other);
    dedup_release(holder);
}

START_TEST(a_batch_gets_an_answer_for_each_record) {
    use_dedup_table();
    ck_assert_int_eq(handle_with(1, EFFECT), OUTCOME_OK);
    struct dedup_entry held = entry_for(2, 2);
    struct dedup_session *holder = begin_session(&held, 1);

    struct dedup_entry batch[] = {entry_for(9, 10), entry_for(1, 11), entry_for(2, 12),
                                  entry_for(9, 13), entry_for(1, 14), entry_for(2, 15),
                                  entry_for(3, 16)};
    const enum dedup_claim expected[] = {DEDUP_NEW,       DEDUP_DUPLICATE, DEDUP_BUSY, DEDUP_BUSY,
                                         DEDUP_DUPLICATE, DEDUP_BUSY,      DEDUP_NEW};
    struct dedup_session *session = begin_session(batch, COUNT_OF(batch));
    for (size_t i = 0; i < COUNT_OF(batch); i++) {
        ck_assert_msg(batch[i].claim == expected[i], "record %zu is %d", i, batch[i].claim);
    }
    ck_assert_int_eq(commit_session(session, batch, COUNT_OF(batch)), OUTCOME_OK);
    dedup_release(holder);
    ck_assert_str_eq(
        sql_text("SELECT array_agg(record_offset ORDER BY record_offset) FROM weir.handled"),
        "{1,10,16}");
}

START_TEST(the_largest_batch_takes_few_locks_and_is_still_exclusive) {
    enum {
        SIZE = 10000
    };
    use_dedup_table();
    struct dedup_entry *batch = keep(xcalloc(SIZE, sizeof *batch));
    for (uint32_t i = 0; i < SIZE; i++) {
        batch[i] = entry_for(i, i);
    }
    struct dedup_session *session = begin_session(batch, SIZE);
    ck_assert_int_eq(sql_number("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), 128);
    ck_assert_int_eq(claim_of_id(SIZE - 1), DEDUP_BUSY);
    ck_assert_int_eq(commit_session(session, batch, SIZE), OUTCOME_OK);
    dedup_release(begin_session(batch, SIZE));
    int duplicates = 0;
    for (uint32_t i = 0; i < SIZE; i++) {
        duplicates += batch[i].claim == DEDUP_DUPLICATE;
    }
    ck_assert_int_eq(duplicates, SIZE);
}

START_TEST(emits_come_back_only_for_the_same_position) {
    use_dedup_table();
    struct dedup_entry batch[] = {entry_for(1, 10), entry_for(2, 11)};
    struct dedup_session *session = begin_session(batch, 2);
    batch[0].emits = (struct bytes){"a\0\xff\\", 4};
    ck_assert_int_eq(commit_session(session, batch, 2), OUTCOME_OK);

    struct dedup_entry again[] = {entry_for(1, 10), entry_for(2, 11), entry_for(1, 12),
                                  entry_for(1, 10), entry_for(1, 10)};
    again[3].partition++;
    again[4].topic = "other";
    session = begin_session(again, COUNT_OF(again));
    ck_assert_int_eq(dedup_rollback(session, &dedup_error), OUTCOME_OK);
    ck_assert_uint_eq(again[0].emits.size, 4);
    ck_assert_mem_eq(again[0].emits.data, "a\0\xff\\", 4);
    for (size_t i = 1; i < COUNT_OF(again); i++) {
        ck_assert_int_eq(again[i].claim, DEDUP_DUPLICATE);
        ck_assert_ptr_null(again[i].emits.data);
    }
    dedup_release(session);
}

START_TEST(an_idle_connection_is_lent_before_another_is_opened) {
    use_dedup_table();
    struct dedup_entry one = entry_for(1, 1);
    struct dedup_session *connected = begin_session(&one, 1);
    struct dedup_session *unused = dedup_acquire(dedup_table);
    dedup_release(connected);
    dedup_release(unused);
    ck_assert_int_eq(claim_of_id(1), DEDUP_NEW);
    ck_assert_int_eq(handler_backends("true"), 1);
}

enum {
    RACERS = 8,
    RACED_IDS = 600,
};

static _Atomic int race_failures;
static sem_t free_sessions;

/* Offers every id, in batches of its own size and order, until each is done. */
static void *race(void *argument) {
    uint32_t racer = *(uint32_t *)argument;
    uint32_t size = racer < 4 ? 10 + 10 * racer : 300;
    struct dedup_entry batch[300];
    struct error own;
    for (uint32_t first = 0; first < RACED_IDS && race_failures == 0;) {
        for (uint32_t i = 0; i < size; i++) {
            batch[i] = entry_for(racer % 2 == 0 ? first + i : RACED_IDS - 1 - first - i, 0);
        }
        sem_wait(&free_sessions);
        struct dedup_session *session = dedup_acquire(dedup_table);
        race_failures += dedup_begin(session, batch, size, &own) != POSTGRES_OK;
        bool any_busy = false;
        for (uint32_t i = 0; i < size; i++) {
            any_busy |= batch[i].claim == DEDUP_BUSY;
            race_failures += batch[i].claim == DEDUP_NEW && !run_sql(session, EFFECT);
        }
        race_failures += dedup_commit(session, batch, size, &own) != OUTCOME_OK;
        dedup_release(session);
        sem_post(&free_sessions);
        first += any_busy ? 0 : size;
    }
    return NULL;
}

START_TEST(racing_batches_apply_each_id_once_on_few_connections) {
    use_dedup_table();
    sql("ALTER DATABASE postgres SET deadlock_timeout = '10ms';"
        "ALTER DATABASE postgres SET default_transaction_isolation = '%s'",
        _i == 0 ? "read committed" : "repeatable read");
    sem_init(&free_sessions, 0, (unsigned)dedup_defaults().connections);
    pthread_t threads[RACERS];
    uint32_t racers[RACERS];
    for (uint32_t i = 0; i < RACERS; i++) {
        racers[i] = i;
        pthread_create(&threads[i], NULL, race, &racers[i]);
    }
    for (int i = 0; i < RACERS; i++) {
        pthread_join(threads[i], NULL);
    }
    ck_assert_int_eq(race_failures, 0);
    ck_assert_int_eq(effect_rows(), RACED_IDS);
    ck_assert_int_le(handler_backends("true"), dedup_defaults().connections);
    ASSERT_LACKS((char *)keep(file_contents(in_folder("postgres.log"), 0)), "deadlock detected");
}

START_TEST(without_claims_it_needs_no_schema_and_finds_no_duplicates) {
    use_empty_postgres(NULL);
    struct dedup_options trying = dedup_defaults();
    trying.without_claims = true;
    open_dedup_table(trying);
    ck_assert_int_eq(handle_with(1, EFFECT "COMMIT"), OUTCOME_FAILED);
    ck_assert_int_eq(handle_with(1, EFFECT), OUTCOME_OK);
    struct dedup_entry one = entry_for(1, 1);
    struct dedup_session *session = begin_session(&one, 1);
    ck_assert_int_eq(one.claim, DEDUP_NEW);
    ck_assert(run_sql(session, EFFECT));
    one.emits = (struct bytes){"emitted", 7};
    ck_assert_int_eq(commit_session(session, &one, 1), OUTCOME_OK);
    ck_assert_int_eq(handle_with(1, "SELECT 1 / (count(*) = 2)::int FROM effects"), OUTCOME_OK);
    ck_assert_int_eq(effect_rows(), 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("postgres dedup");
    add_scenario(suite, a_copy_is_busy_until_its_twin_ends_and_a_duplicate_only_after_a_commit, "");
    add_scenario(suite, groups_do_not_share_ids, "");
    add_scenario(suite, a_batch_gets_an_answer_for_each_record, "");
    add_scenario(suite, the_largest_batch_takes_few_locks_and_is_still_exclusive, "");
    add_scenario(suite, emits_come_back_only_for_the_same_position, "");
    add_scenario(suite, an_idle_connection_is_lent_before_another_is_opened, "");
    add_scenario_loop(suite, racing_batches_apply_each_id_once_on_few_connections, "", 2);
    add_scenario(suite, without_claims_it_needs_no_schema_and_finds_no_duplicates, "");
    return suite;
}
