#include "base/freelist.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/support/suite.h"

START_TEST(blocks_are_large_enough_and_never_shared) {
    static unsigned char *blocks[4096];
    static size_t sizes[COUNT_OF(blocks)];
    unsigned seed = 1;
    for (int round = 0; round < 100000; round++) {
        size_t i = (size_t)rand_r(&seed) % COUNT_OF(blocks);
        if (blocks[i] != NULL) {
            ck_assert(blocks[i][0] == (unsigned char)i && blocks[i][sizes[i] - 1] == blocks[i][0]);
            freelist_give(blocks[i], sizes[i]);
        }
        sizes[i] = 1 + (size_t)rand_r(&seed) % 2200;
        blocks[i] = freelist_take(sizes[i]);
        ck_assert_uint_ge(malloc_usable_size(blocks[i]), sizes[i]);
        memset(blocks[i], (unsigned char)i, sizes[i]);
    }
}

START_TEST(a_drained_backlog_is_not_kept) {
    static void *blocks[20000];
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i] = freelist_take(1000);
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        freelist_give(blocks[i], 1000);
    }
    ck_assert_uint_le(mallinfo2().uordblks, 2000000);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("freelist");
    TCase *tests = tcase_create("freelist");
    tcase_set_timeout(tests, 60);
    tcase_add_test(tests, blocks_are_large_enough_and_never_shared);
    tcase_add_test(tests, a_drained_backlog_is_not_kept);
    suite_add_tcase(suite, tests);
    return suite;
}
