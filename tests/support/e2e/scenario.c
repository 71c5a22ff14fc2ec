/* Check runs each test in a process of its own, which simply stops at a failure. So a test that
 * passes removes its folder, and the parent reports on the folders that are left. */
#include "tests/support/e2e/scenario.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

enum {
    TIMEOUT_S = 600,
};

struct scenario the;

static char *case_folder;
static void **kept;
static size_t kept_count, kept_capacity;
static void (*finishers[16])(void);
static size_t finisher_count;

void *keep(void *memory) {
    if (kept_count == kept_capacity) {
        kept_capacity = MAX(64, 2 * kept_capacity);
        kept = xreallocarray(kept, kept_capacity, sizeof *kept);
    }
    kept[kept_count++] = memory;
    return memory;
}

void when_done(void (*function)(void)) {
    ck_assert_uint_lt(finisher_count, COUNT_OF(finishers));
    finishers[finisher_count++] = function;
}

/* scripts/run-tests counts these lines. */
bool test_needs(bool available, const char *what) {
    if (!available) {
        dprintf(STDOUT_FILENO, "SKIPPED %s: it needs %s\n", tcase_name(), what);
    }
    return available;
}

const char *formatted(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0) {
        ck_abort_msg("out of memory");
    }
    return keep(text);
}

const char *in_folder(const char *name) {
    return formatted("%s/%s", the.folder, name);
}

char *file_contents(const char *path, size_t start) {
    struct stat about;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return xstrdup("");
    }
    ck_assert_int_eq(fstat(file, &about), 0);
    size_t size = MAX((size_t)about.st_size, start) - start;
    char *text = xcalloc(size + 1, 1);
    ck_assert_int_ge(pread(file, text, size, (off_t)start), 0);
    close(file);
    return text;
}

void raise_flag(const char *name) {
    int file = open(in_folder(name), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    ck_assert_int_ge(file, 0);
    close(file);
}

void lower_flag(const char *name) {
    ck_assert_msg(unlink(in_folder(name)) == 0, "the flag %s is not raised", name);
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *place) {
    (void)about, (void)type, (void)place;
    remove(path);
    return 0;
}

static void remove_folder(const char *path) {
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* In the test's process. */

void name_group(const char *group) {
    the.group = group;
    the.retry_group = formatted("%s.retry", group);
    the.retry_topic = formatted("%s.retry", group);
    the.dlq_topic = formatted("%s.dlq", group);
}

static void begin_scenario(void) {
    char *folder = keep(xasprintf("%s/XXXXXX", case_folder));
    ck_assert_ptr_nonnull(mkdtemp(folder));
    const char *unique = strrchr(folder, '/') + 1;
    the.folder = folder;
    the.bootstrap = getenv("TEST_BROKER");
    the.topic = formatted("orders-%s", unique);
    name_group(formatted("shop-%s", unique));
}

static void end_scenario(void) {
    while (finisher_count > 0) {
        finishers[--finisher_count]();
    }
    remove_folder(the.folder);
    while (kept_count > 0) {
        free(kept[--kept_count]);
    }
}

/* In the parent. */

static void begin_case(void) {
    const char *temporary = getenv("TMPDIR");
    case_folder = xasprintf("%s/e2e.XXXXXX", temporary != NULL ? temporary : "/tmp");
    ck_assert_ptr_nonnull(mkdtemp(case_folder));
}

static void report_failure(const char *folder) {
    char *command = xasprintf("cd '%s' && to=\"$OLDPWD/" BUILD_DIR "/failed/%s\" && "
                              "rm -rf \"$to\" && mkdir -p \"$to\" && "
                              "find . -maxdepth 1 -type f -exec cp -t \"$to\" {} + ; "
                              "echo \"---- a test failed; its files are in $to\"; "
                              "tail -v -n 25 *.log 2>/dev/null | cut -c 1-400",
                              folder, strrchr(folder, '/') + 1);
    fflush(stdout);
    if (system(command) != 0) {
        printf("cannot show the logs in %s\n", folder);
    }
    free(command);
}

static void end_case(void) {
    glob_t left;
    char *pattern = xasprintf("%s/*", case_folder);
    if (glob(pattern, 0, NULL, &left) == 0) {
        for (size_t i = 0; i < left.gl_pathc; i++) {
            report_failure(left.gl_pathv[i]);
        }
        globfree(&left);
    }
    remove_folder(case_folder);
    free(pattern);
    free(case_folder);
}

TCase *add_scenario_loop(Suite *suite, const TTest *test, const char *tags, int count) {
    TCase *tcase = tcase_create(test->name);
    tcase_set_tags(tcase, tags);
    tcase_set_timeout(tcase, TIMEOUT_S);
    tcase_add_unchecked_fixture(tcase, begin_case, end_case);
    tcase_add_checked_fixture(tcase, begin_scenario, end_scenario);
    tcase_add_loop_test(tcase, test, 0, count);
    suite_add_tcase(suite, tcase);
    return tcase;
}

void add_scenario(Suite *suite, const TTest *test, const char *tags) {
    add_scenario_loop(suite, test, tags, 1);
}
