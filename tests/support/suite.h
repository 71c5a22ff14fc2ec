/* Each test program defines its suite; suite.c supplies main(). */
#ifndef WEIR_TESTS_SUITE_H
#define WEIR_TESTS_SUITE_H

#include <check.h>

Suite *test_suite(void);

#endif
