/* Topic patterns, in the dialects that people bring. */
#include "config/subscription.h"
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"

static struct error error;

static const struct {
    const char *written, *translated;
    bool open_ended;
} patterns[] = {
    {"^orders-[\\w-]+$", "^orders-[0-9A-Z_a-z-]+$", false},
    {"^a\\d{2}\\D\\W$", "^a[0-9]{2}[.A-Z_a-z-][.-]$", false},
    {"^a[\\d.\\-x]{,3}$", "^a[.0-9x-]{0,3}$", false},
    {"^a[^.][[:upper:]ab]", "^a[0-9A-Z_a-z-][A-Zab]", true},
    {"^a[]b][--9]", "^a[b][.0-9-]", true},
    {"^a\\-b\\_c\\.d.+?", "^a-b_c\\.d.+", false},
    {"^(?:eu|us)\\.(orders|)$", "^(eu|us)\\.(orders|)$", false},
    {"^a$|b$", "^a$|^b$", false},
    {"^a|^b$", "^a|^b$", true},
    {"^a(b$|c.*)", "^a(b$|c.*)", false},
    {"^a(-.*)?", "^a(-.*)?", true},
    {"^a.{2,}", "^a.{2,}", false},
    {"^a.{2,9}", "^a.{2,9}", true},
    {"^a\\.*", "^a\\.*", true},
    {"^([a-z]{1,63}\\.){1,3}x$", "^([a-z]{1,63}\\.){1,3}x$", false},
    {"^.{1,249}$", "^.{1,249}$", false},
};

START_TEST(a_pattern_is_put_in_the_syntax_that_every_matcher_shares) {
    char *translated = keep(pattern_translate(patterns[_i].written, &error));
    ck_assert_msg(translated != NULL, "%s", error.text);
    ck_assert_str_eq(translated, patterns[_i].translated);
    ck_assert_str_eq(keep(pattern_translate(translated, &error)), translated);
    ck_assert(pattern_is_open_ended(translated) == patterns[_i].open_ended);
}

static const char *const refusals[][2] = {
    {"^((a{255}){255}){255}$", "above 249"},
    {"^((a{200}){200}){200}$", "too large"},
    {"^(a{40}){40}$", "too large"},
    {"^(a{0,200}b){0,4}$", "too large"},
    {"^((((((((((((((a+)+)+)+)+)+)+)+)+)+)+)+)+)+)+$", "too large"},
    {"^(^|$)(^|$)(^|$)(^|$)(^|$)(^|$)(^|$)(^|$)(^|$)(^|$)", "too large"},
    {"^a{99999999999999999999}", "above 249"},
    {"^(a?){40}$", "can itself be empty"},
    {"^(((((((((((((((((((((a)))))))))))))))))))))", "nest"},
    {"^orders(?!-test).*", "(?:...)"},
    {"^(?i)orders", "[Oo]rders"},
    {"^(a)\\1", "write the characters out"},
    {"^\\Qa.b\\E", "write the characters out"},
    {"^a\\>", "would match none"},
    {"^a/b", "would match none"},
    {"^a.*;^b.*", "commas"},
    {"^a.* ^b.*", "commas"},
    {"^*orders", "write .*"},
    {"^a++", "write .*"},
    {"^a{x}", "{1,3}"},
    {"^a{3,1}", "{1,3}"},
    {"^a[:digit:]", "[[:digit:]]"},
    {"^[a-z&&[^x]]", "intersected"},
    {"^[a-z_-.]", "last"},
    {"^a\\s", "no character"},
    {"^[a", "ends inside"},
    {"^a\\", "after a \\"},
    {"^a)", "no opening"},
};

START_TEST(any_other_is_refused_with_the_spelling_to_use) {
    ck_assert_ptr_null(pattern_translate(refusals[_i][0], &error));
    ASSERT_HAS(error.text, refusals[_i][1]);
}

START_TEST(each_alternative_matches_from_the_start_of_a_name) {
    const struct config *config =
        config_from("[kafka]\nbootstrap.servers = b\ngroup.id = shop\n[main]\nhandler = h.so\n"
                    "topics = ^orders-[\\w-]+$|refunds");
    ck_assert_ptr_nonnull(subscription_find(&config->topics, "orders-eu-west"));
    ck_assert_ptr_nonnull(subscription_find(&config->topics, "refunds-eu"));
    ck_assert_ptr_null(subscription_find(&config->topics, "old-refunds"));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("config patterns");
    add_scenario_loop(suite, a_pattern_is_put_in_the_syntax_that_every_matcher_shares, "sanitize",
                      COUNT_OF(patterns));
    add_scenario_loop(suite, any_other_is_refused_with_the_spelling_to_use, "sanitize",
                      COUNT_OF(refusals));
    add_scenario(suite, each_alternative_matches_from_the_start_of_a_name, "sanitize");
    return suite;
}
