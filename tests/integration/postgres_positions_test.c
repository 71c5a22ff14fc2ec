/* Positions in the database, and the pruning that goes by them. */
#include "base/alloc.h"
#include "kafka/compat.h"
#include "kafka/postgres_positions.h"
#include "postgres/prune.h"
#include "server/pruner.h"
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"
#include "tests/support/e2e/postgres.h"

#define HOUR_MS INT64_C(3600000)

static struct error error;
static struct position_table *positions;
static rd_kafka_topic_partition_list_t *list; /* orders[0] and orders[1] */

static void tear_down(void) {
    position_table_close(positions);
    rd_kafka_topic_partition_list_destroy(list);
}

static void set_up(void) {
    use_postgres();
    positions = position_table_open(postgres_url());
    list = rd_kafka_topic_partition_list_new(2);
    rd_kafka_topic_partition_list_add_range(list, "orders", 0, 1);
    when_done(tear_down);
}

static enum position_table_status move(int64_t from_0, int64_t to_0, int64_t from_1, int64_t to_1) {
    list->elems[0].offset = to_0;
    list->elems[1].offset = to_1;
    return position_table_write(positions, "g", list, (int64_t[]){from_0, from_1}, &error);
}

static const char *stored(void) {
    return sql_text("SELECT array_agg(next_offset ORDER BY partition) FROM weir.positions"
                    " WHERE group_name = 'g'");
}

START_TEST(what_is_written_is_read_back_for_that_group_alone) {
    set_up();
    const char *metadata = "w1 \"{a,b}\" \\ NULL";
    list->elems[1].metadata = xstrdup(metadata);
    list->elems[1].metadata_size = strlen(metadata);
    compat_set_position_epoch(&list->elems[1], 7);
    int32_t epoch = compat_position_epoch(&list->elems[1]);
    ck_assert_int_eq(move(-1, RD_KAFKA_OFFSET_INVALID, -1, INT64_MAX - 1), POSITIONS_OK);

    ck_assert_int_eq(position_table_read(positions, "other", list, &error), POSITIONS_OK);
    ck_assert_int_eq(list->elems[1].offset, RD_KAFKA_OFFSET_INVALID);
    ck_assert_ptr_null(list->elems[1].metadata);
    ck_assert_int_eq(compat_position_epoch(&list->elems[1]), -1);

    ck_assert_int_eq(position_table_read(positions, "g", list, &error), POSITIONS_OK);
    ck_assert_int_eq(list->elems[0].offset, RD_KAFKA_OFFSET_INVALID);
    ck_assert_int_eq(list->elems[1].offset, INT64_MAX - 1);
    ck_assert_uint_eq(list->elems[1].metadata_size, strlen(metadata));
    ck_assert_str_eq(list->elems[1].metadata, metadata);
    ck_assert_int_eq(compat_position_epoch(&list->elems[1]), epoch);

    rd_kafka_topic_partition_list_t *none = rd_kafka_topic_partition_list_new(0);
    ck_assert_int_eq(position_table_read(positions, "g", none, &error), POSITIONS_OK);
    ck_assert_int_eq(position_table_write(positions, "g", none, NULL, &error), POSITIONS_OK);
    rd_kafka_topic_partition_list_destroy(none);
}

START_TEST(only_a_deliberate_rewind_goes_backwards) {
    set_up();
    ck_assert_int_eq(move(-1, 100, -1, 100), POSITIONS_OK);
    ck_assert_int_eq(move(40, 50, 40, 150), POSITIONS_OK);
    ck_assert_str_eq(stored(), "{100,150}");
    ck_assert_int_eq(move(-1, 0, 140, 140), POSITIONS_OK);
    ck_assert_str_eq(stored(), "{100,150}");
    ck_assert_int_eq(move(100, 3, 140, 145), POSITIONS_OK);
    ck_assert_str_eq(stored(), "{3,150}");
}

START_TEST(a_rewind_whose_answer_was_lost_can_be_repeated) {
    set_up();
    ck_assert_int_eq(move(-1, 100, -1, 100), POSITIONS_OK);
    ck_assert_int_eq(move(100, 50, 100, 100), POSITIONS_OK);
    ck_assert_int_eq(move(100, 50, 100, 110), POSITIONS_OK);
    ck_assert_str_eq(stored(), "{50,110}");
}

START_TEST(a_database_that_went_back_in_time_is_noticed_and_left_alone) {
    set_up();
    ck_assert_int_eq(move(-1, 100, -1, 100), POSITIONS_OK);
    sql("UPDATE weir.positions SET next_offset = 60 WHERE partition = 1");
    ck_assert_int_eq(move(100, 110, 100, 110), POSITIONS_RESTORED);
    ASSERT_HAS(error.text, "orders[1] in Postgres was 100 and is now 60");
    ck_assert_str_eq(stored(), "{100,60}");
    sql("DELETE FROM weir.positions WHERE partition = 1");
    ck_assert_int_eq(move(100, 110, 0, 110), POSITIONS_RESTORED);
    ck_assert_str_eq(stored(), "{100}");
}

START_TEST(a_group_can_be_reset_listed_and_deleted) {
    set_up();
    ck_assert_int_eq(move(-1, 100, -1, 100), POSITIONS_OK);
    list->elems[0].offset = 5;
    ck_assert_int_eq(position_table_set(positions, "g", list, &error), POSITIONS_OK);
    ck_assert_int_eq(position_table_set(positions, "other", list, &error), POSITIONS_OK);
    rd_kafka_topic_partition_list_t *all = NULL;
    ck_assert_int_eq(position_table_list(positions, "g", &all, &error), POSITIONS_OK);
    ck_assert_int_eq(all->cnt, 2);
    ck_assert_int_eq(all->elems[0].offset, 5);
    ck_assert_int_eq(rd_kafka_topic_partition_list_find(all, "orders", 1)->offset, 100);
    rd_kafka_topic_partition_list_destroy(all);
    ck_assert_int_eq(position_table_delete(positions, "g", &error), POSITIONS_OK);
    ck_assert_str_eq(sql_text("SELECT array_agg(group_name) FROM weir.positions"), "{other,other}");
}

START_TEST(it_reconnects_by_itself_and_names_a_dropped_table) {
    set_up();
    ck_assert_int_eq(move(-1, 1, -1, 1), POSITIONS_OK);
    restart_postgres();
    ck_assert_int_eq(move(1, 2, 1, 2), POSITIONS_OK);
    stop_postgres();
    ck_assert_int_eq(move(2, 3, 2, 3), POSITIONS_OUTAGE);
    restart_postgres();
    ck_assert_int_eq(move(2, 3, 2, 3), POSITIONS_OK);
    sql("DROP SCHEMA weir CASCADE");
    ck_assert_int_eq(move(3, 4, 3, 4), POSITIONS_MISCONFIGURED);
    ASSERT_HAS(error.text, "`weir migrate`");
}

START_TEST(a_locked_table_or_a_frozen_server_is_an_outage) {
    set_up();
    sql("BEGIN; LOCK weir.positions");
    ck_assert_int_eq(move(-1, 1, -1, 1), POSITIONS_OUTAGE);
    sql("COMMIT");
    freeze_postgres();
    ck_assert_int_eq(move(-1, 1, -1, 1), POSITIONS_OUTAGE);
    thaw_postgres();
    ck_assert_int_eq(move(-1, 1, -1, 1), POSITIONS_OK);
}

/* Pruning. */

/* Rows for offsets 0 to count - 1 of one partition. Each thousand and a half has the same time. */
static void add_rows(const char *group, int partition, int count, int hours_old) {
    sql("INSERT INTO weir.handled (id, group_name, topic, partition, record_offset, handled_at)"
        " SELECT gen_random_uuid(), '%s', 'orders', %d, n,"
        "        now() - interval '%d hours' + n / 1500 * interval '1 microsecond'"
        " FROM generate_series(0, %d) n",
        group, partition, hours_old, count - 1);
}

static const char *rows_by_partition(void) {
    return sql_text("SELECT string_agg(concat(group_name, partition, ':', count), ' ')"
                    " FROM (SELECT group_name, partition, count(*) FROM weir.handled"
                    "       GROUP BY 1, 2 ORDER BY 1, 2) counts");
}

/* Below the offsets in `list`. Returns how many rows went. */
static int64_t prune_older_than_an_hour(size_t unknown_topics) {
    _Atomic bool is_stopped = false;
    struct prune_start starts[3];
    for (int i = 0; i < list->cnt; i++) {
        starts[i] = (struct prune_start){list->elems[i].topic, list->elems[i].partition,
                                         list->elems[i].offset};
    }
    struct prune prune = {.url = postgres_url(),
                          .group = "g",
                          .starts = starts,
                          .start_count = (size_t)list->cnt,
                          .is_stopped = &is_stopped};
    ck_assert_int_eq(prune_find_cutoff(prune.url, "g", HOUR_MS, &prune.cutoff, &error), 0);
    ck_assert(prune.cutoff.has_rows);
    ck_assert_msg(prune_rows(&prune, &error) == 0, "%s", error.text);
    ck_assert_uint_eq(prune.unknown_topics.count, unknown_topics);
    strings_clear(&prune.unknown_topics);
    return prune.deleted;
}

START_TEST(one_pass_prunes_all_the_groups_old_rows_in_small_batches) {
    set_up();
    sql("CREATE TABLE batches (size bigint);"
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS"
        " 'BEGIN INSERT INTO batches SELECT count(*) FROM gone; RETURN NULL; END';"
        "CREATE TRIGGER note AFTER DELETE ON weir.handled REFERENCING OLD TABLE AS gone"
        " EXECUTE FUNCTION note()");
    add_rows("g", 0, 20000, 2);
    add_rows("g", 1, 10, 0);
    add_rows("h", 0, 10, 2);
    rd_kafka_topic_partition_list_add(list, "orders", OTHER_PARTITIONS)->offset = INT64_MAX;
    list->elems[0].offset = list->elems[1].offset = 20000;
    sql("SELECT pg_advisory_lock(2003134835, hashtext('g'))"); /* another instance's turn */
    ck_assert_int_eq(prune_older_than_an_hour(0), 0);
    sql("SELECT pg_advisory_unlock_all()");
    ck_assert_int_eq(prune_older_than_an_hour(0), 20000);
    WAIT_FOR_VALUE(sql_number("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), 0);
    ck_assert_str_eq(rows_by_partition(), "g1:10 h0:10");
    ck_assert_int_eq(sql_number("SELECT max(size) FROM batches"), 1500);
}

START_TEST(rows_at_or_above_the_stored_position_stay) {
    set_up();
    add_rows("g", 2, 3000, 4); /* with no position, and in the way of the rest */
    add_rows("g", 0, 3000, 3);
    add_rows("g", 1, 3000, 2);
    list->elems[0].offset = 2990;
    list->elems[1].offset = 3000;
    ck_assert_int_eq(prune_older_than_an_hour(1), 5990);
    ck_assert_str_eq(rows_by_partition(), "g0:10 g2:3000");
}

START_TEST(the_pruner_outlasts_an_outage_and_can_be_stopped_mid_pass) {
    use_postgres();
    const struct config config = {.dedup_store = STORE_POSTGRES,
                                  .postgres_url = keep(xstrdup(postgres_url())),
                                  .dedup_keep_ms = 1000,
                                  .lanes = {{.group = "g"}}};
    stop_postgres();
    struct ev_loop *loop = ev_loop_new(0);
    struct pruner *pruner = pruner_start(loop, &config);
    ev_run(loop, EVRUN_ONCE);
    WAIT_UNTIL((ev_run(loop, EVRUN_NOWAIT), !pruner_is_busy(pruner)));
    restart_postgres();
    sql("BEGIN; LOCK weir.handled");
    WAIT_UNTIL((ev_run(loop, EVRUN_NOWAIT),
                sql_number("SELECT count(*) FROM pg_locks WHERE NOT granted") == 1));

    ck_assert(!pruner_stop(pruner));
    sql("COMMIT");
    ck_assert_msg(!ev_run(loop, 0), "it leaves nothing on the loop");
    ev_loop_destroy(loop);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("postgres positions");
    add_scenario(suite, what_is_written_is_read_back_for_that_group_alone, "");
    add_scenario(suite, only_a_deliberate_rewind_goes_backwards, "");
    add_scenario(suite, a_rewind_whose_answer_was_lost_can_be_repeated, "");
    add_scenario(suite, a_database_that_went_back_in_time_is_noticed_and_left_alone, "");
    add_scenario(suite, a_group_can_be_reset_listed_and_deleted, "");
    add_scenario(suite, it_reconnects_by_itself_and_names_a_dropped_table, "");
    add_scenario(suite, a_locked_table_or_a_frozen_server_is_an_outage, "slow");
    add_scenario(suite, one_pass_prunes_all_the_groups_old_rows_in_small_batches, "");
    add_scenario(suite, rows_at_or_above_the_stored_position_stay, "");
    add_scenario(suite, the_pruner_outlasts_an_outage_and_can_be_stopped_mid_pass, "");
    return suite;
}
