#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "tests/support/config_text.h"
#include "tests/support/e2e.h"

static const struct log_about record = {
    .lane = "main", .topic = "orders", .partition = 2, .offset = 41};

static void capture(enum log_level level, enum log_format format) {
    ck_assert_ptr_nonnull(freopen(in_folder("captured"), "w", stderr));
    log_configure(level, format);
}

static char *captured(void) {
    return keep(file_contents(in_folder("captured"), 0));
}

static int count_in(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)) != NULL; text++) {
        count++;
    }
    return count;
}

START_TEST(an_event_is_one_line_with_its_position) {
    capture(LOG_LEVEL_INFO, LOG_FORMAT_TEXT);
    errno = EDOM;
    log_debug(&record, "too fine");
    log_warn(&record, "%s", "two\nlines \x1b[2J");
    ck_assert_int_eq(errno, EDOM);
    ck_assert_str_eq(strchr(captured(), 'Z'),
                     "Z warn  main orders[2]@41: two\\x0alines \\x1b[2J\n");
}
END_TEST

START_TEST(json_stays_valid_whatever_the_message) {
    capture(LOG_LEVEL_INFO, LOG_FORMAT_JSON);
    log_error(&record, "%s%-9000s", "\"\n\xff", "long");
    ck_assert_int_eq(count_in(captured(), "\n"), 1);
    json_t *event = json_loads(captured(), 0, NULL);
    ck_assert_str_eq(text_in(event, "level"), "error");
    ck_assert_str_eq(text_in(event, "topic"), "orders");
    ck_assert_int_eq(number_in(event, "offset"), 41);
    ASSERT_HAS(text_in(event, "message"), "\"\\x0a\\xfflong ");
    ASSERT_HAS(text_in(event, "message"), " ...");
    json_decref(event);
}
END_TEST

START_TEST(a_repeating_warning_leaves_room_for_a_different_one) {
    capture(LOG_LEVEL_INFO, LOG_FORMAT_TEXT);
    for (int i = 1; i <= 100; i++) {
        log_warn(NULL, "record %d: %s", i, i == 50 ? "rare" : "common");
        log_info(NULL, "routine");
    }
    log_flush();
    ck_assert_int_eq(count_in(captured(), "warn  record"), 5 + 1);
    ASSERT_HAS(captured(), "record 50: rare");
    ASSERT_HAS(captured(), "held back 94 similar lines, the last: record 100: common");
    ck_assert_int_eq(count_in(captured(), "routine"), 100);
}
END_TEST

static bool has_read(int file, const char *part) {
    static char text[4 << 20];
    static size_t size;
    for (ssize_t count; (count = read(file, text + size, sizeof text - 1 - size)) > 0;) {
        size += (size_t)count;
    }
    return strstr(text, part) != NULL;
}

START_TEST(a_stalled_reader_loses_lines_and_blocks_nobody) {
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    ck_assert_int_eq(fcntl(ends[0], F_SETFL, O_NONBLOCK), 0);
    dup2(ends[1], STDERR_FILENO);
    log_start_writer();
    for (int i = 0; i < 3000; i++) {
        log_info(NULL, "%1000d", i);
    }
    log_flush();
    fcntl(ends[0], F_SETPIPE_SZ, 1 << 20); /* only so that catching up is quick */
    WAIT_UNTIL(has_read(ends[0], "log lines: standard error is not being read"));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("log");
    add_scenario(suite, an_event_is_one_line_with_its_position, "");
    add_scenario(suite, json_stays_valid_whatever_the_message, "");
    add_scenario(suite, a_repeating_warning_leaves_room_for_a_different_one, "");
    add_scenario(suite, a_stalled_reader_loses_lines_and_blocks_nobody, "");
    return suite;
}
