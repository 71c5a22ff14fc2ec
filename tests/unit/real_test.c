/* Floating-point numbers as text. */
#include "base/real.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "tests/support/suite.h"

static struct builder text;

static const char *of_double(double value) {
    text.size = 0;
    real_add(&text, value);
    return builder_text(&text);
}

static const char *of_float(float value) {
    text.size = 0;
    real_add_float(&text, value);
    return builder_text(&text);
}

START_TEST(no_digit_is_spare) {
    ck_assert_str_eq(of_double(0), "0");
    ck_assert_str_eq(of_double(-0.0), "-0");
    ck_assert_str_eq(of_double(-19.99), "-19.99");
    ck_assert_str_eq(of_double(0.00012), "0.00012");
    ck_assert_str_eq(of_double(1200), "1200");
    ck_assert_str_eq(of_double(0.1 + 0.2), "0.30000000000000004");
    ck_assert_str_eq(of_double(0.3), "0.3");
    ck_assert_str_eq(of_double(-1.5258789062500003e-5), "-0.000015258789062500003");
    ck_assert_str_eq(of_double(1e300), "1e+300");
    ck_assert_str_eq(of_double(-DBL_MIN), "-2.2250738585072014e-308");
    ck_assert_str_eq(of_float(0.1F), "0.1");
    ck_assert_str_eq(of_float(FLT_MAX), "3.4028235e+38");
}
END_TEST

START_TEST(the_text_reads_back_as_the_same_number) {
    srandom(1);
    for (int i = 0; i < 20000; i++) {
        double value = (double)(random() >> random() % 31) / pow(10, (double)(random() % 40 - 15));
        if (strtod(of_double(value), NULL) != value ||
            strtof(of_float((float)value), NULL) != (float)value) {
            ck_abort_msg("%a became %s", value, text.data);
        }
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("real");
    TCase *cases = tcase_create("real");
    tcase_add_test(cases, no_digit_is_spare);
    tcase_add_test(cases, the_text_reads_back_as_the_same_number);
    suite_add_tcase(suite, cases);
    return suite;
}
