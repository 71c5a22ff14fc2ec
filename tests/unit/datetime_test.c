/* Dates and times as people type them. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "cli/datetime.h"
#include "tests/support/suite.h"

/* Central Europe, spelt out so that no zone database is needed. */
#define ZONE "CET-1CEST,M3.5.0,M10.5.0/3"
#define NOW_MS INT64_C(1772373900000) /* 2026-03-01T14:05:00Z */

static const struct {
    const char *typed, *means;
} accepted[] = {
    {"2026-03-01T14:05:09Z", "2026-03-01T14:05:09Z"},
    {"2026-03-01t14:05z", "2026-03-01T14:05:00Z"},
    {" 2026-03-01 14:05:09 UTC\r\n", "2026-03-01T14:05:09Z"},
    {"2026-03-01T14:05:09.250+02:00", "2026-03-01T12:05:09Z"},
    {"2026-03-01 14:05:09,250 -0530", "2026-03-01T19:35:09Z"},
    {"2026-03-01 14:05+02", "2026-03-01T12:05:00Z"},
    {"2026-03-01 14:05 UTC+02:00", "2026-03-01T12:05:00Z"},
    {"2026-03-01 14:05", "2026-03-01T13:05:00Z"},
    {"2026-07-01T14:05:09.000", "2026-07-01T12:05:09Z"},
    {"2026-03-01", "2026-02-28T23:00:00Z"},
    {"2026-03-01Z", "2026-03-01T00:00:00Z"},
    {"2026-03-01 UTC", "2026-03-01T00:00:00Z"},
    {"2026/3/1 9:05", "2026-03-01T08:05:00Z"},
    {"1 Mar 2026 2:05 pm", "2026-03-01T13:05:00Z"},
    {"March 1, 2026, 12am", "2026-02-28T23:00:00Z"},
    {"2026-03-29 01:59", "2026-03-29T00:59:00Z"},
    {"2026-03-29 03:00", "2026-03-29T01:00:00Z"},
    {"2026-10-25 02:30+02:00", "2026-10-25T00:30:00Z"},
    {"today 09:00", "2026-03-01T08:00:00Z"},
    {"Yesterday", "2026-02-27T23:00:00Z"},
    {"now", "2026-03-01T14:05:00Z"},
    {"90m", "2026-03-01T12:35:00Z"},
    {"2h ago", "2026-03-01T12:05:00Z"},
    {"@1772373900", "2026-03-01T14:05:00Z"},
    {"1772373900000", "2026-03-01T14:05:00Z"},
};

static const struct {
    const char *typed, *says;
} refused[] = {
    {"03/04/2026", "either way round"},
    {"3.4.2026 14:00", "either way round"},
    {"26-03-01", "either way round"},
    {"14:05", "needs its day"},
    {"2026-03-01 14:05 CST", "ambiguous"},
    {"2026-03-01 14:05 Europe/Berlin", "set TZ"},
    {"2026-10-25 02:30", "comes twice"},
    {"2026-03-29 02:30", "never comes"},
    {"2026-02-30", "no day 30"},
    {"2026-13-01", "not a date"},
    {"2026-03-01 25:00", "neither a time"},
    {"2026-03-01 14", "neither a time"},
    {"2026-03-01 14:05:99", "neither a time"},
    {"2026-03-01 14:05 +99", "neither a time"},
    {"2026-03-01-14:05", "a time of day or a zone"},
    {"1969-12-31", "not a date"},
    {"202611", "not a date"},
    {"", "not a date"},
};

static int parse(struct datetime *datetime, const char *typed, struct error *error) {
    setenv("TZ", ZONE, 1);
    return datetime_parse(datetime, typed, NOW_MS, error);
}

START_TEST(usual_forms_are_understood) {
    struct datetime datetime;
    struct error error;
    ck_assert_msg(parse(&datetime, accepted[_i].typed, &error) == 0, "%s", error.text);
    struct phrase shown = datetime_format(datetime.ms);
    ck_assert_str_eq(shown.text, accepted[_i].means);
}
END_TEST

START_TEST(doubtful_forms_get_a_reason) {
    struct datetime datetime;
    struct error error;
    ck_assert_msg(parse(&datetime, refused[_i].typed, &error) != 0, "took %s", refused[_i].typed);
    ck_assert_msg(strstr(error.text, refused[_i].says) != NULL, "%s", error.text);
}
END_TEST

START_TEST(the_explanation_names_the_zone_and_fractions_count) {
    struct datetime datetime;
    struct error error;
    ck_assert_int_eq(parse(&datetime, "2026-03-01 15:05:00.123456", &error), 0);
    ck_assert_int_eq(datetime.ms, NOW_MS + 123);
    ck_assert_ptr_nonnull(strstr(datetime.explanation, "2026-03-01 15:05:00 CET (+0100)"));
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("datetimes");
    tcase_set_timeout(cases, 60);
    tcase_add_loop_test(cases, usual_forms_are_understood, 0, COUNT_OF(accepted));
    tcase_add_loop_test(cases, doubtful_forms_get_a_reason, 0, COUNT_OF(refused));
    tcase_add_test(cases, the_explanation_names_the_zone_and_fractions_count);
    Suite *suite = suite_create("datetime");
    suite_add_tcase(suite, cases);
    return suite;
}
