/* Live reload. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/e2e.h"

static const char *replaced(const char *text, const char *old, const char *fresh) {
    const char *at = strstr(text, old);
    ck_assert_msg(at != NULL, "the config lacks %s", old);
    return formatted("%.*s%s%s", (int)(at - text), text, fresh, at + strlen(old));
}

static const char *config_text(const struct instance *weir) {
    return keep(file_contents(weir->config_path, 0));
}

static void save(const char *path, const char *text) {
    const char *draft = formatted("%s.draft", path);
    FILE *file = fopen(draft, "we");
    ck_assert(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
    ck_assert_int_eq(rename(draft, path), 0);
}

static void edit(const struct instance *weir, const char *old, const char *fresh) {
    save(weir->config_path, replaced(config_text(weir), old, fresh));
}

static void copy_file(const char *from, const char *to) {
    struct child copy = child_start(
        (struct child_options){.arguments = WORDS("cp", from, to), .output = in_folder("cp.log")});
    ck_assert_int_eq(child_wait(&copy), 0);
}

static void await_reloads(const struct instance *weir, int count) {
    WAIT_FOR_VALUE(times_logged(weir, "reloaded"), count);
}

static void finish(struct instance *weir) {
    ck_assert_int_eq(metric_of(weir, "main", "rebalances_total"), 1);
    stop_weir(weir);
}

START_TEST(new_hosts_take_over_while_running_calls_finish) {
    create_topic(the.topic, 1);
    configure("main", "workers = 1");
    PRODUCE(.key = "a", .value = "stall-until=go");
    PRODUCE(.key = "a", .value = "");
    produce_many(3, "wait-for=go");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 1);
    pid_t old_host = all_calls().items[0].host;

    edit(weir, "workers = 1", "workers = 3");
    WAIT_FOR_VALUE(count_calls(), 4);
    ck_assert_uint_eq(calls_on(0, 1).count, 0);
    ck_assert_int_ne(calls_on(0, 2).items[0].host, old_host);
    raise_flag("go");
    WAIT_UNTIL(all_is_committed());
    WAIT_UNTIL(process_is_gone(old_host));
    ck_assert_int_eq(count_calls(), 5);

    edit(weir, "deadline = 2m", "deadline = 50ms");
    await_reloads(weir, 2);
    PRODUCE(.value = "wait-for=never*1");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(calls_on(0, 5).items[0].cancel_reason, WEIR_CANCEL_DEADLINE);
    finish(weir);
}
END_TEST

START_TEST(rate_backoff_and_breaker_change_without_new_hosts) {
    create_topic(the.topic, 1);
    configure("main", "rate = 1");
    configure("main", "breaker = off");
    configure("retry", "backoff = 1h");
    produce_many(500, "");
    struct instance *weir = start_weir();
    WAIT_UNTIL(count_calls() > 0);
    edit(weir, "rate = 1", "rate = 0");
    WAIT_FOR_VALUE(count_succeeded(), 500);
    edit(weir, "backoff = 1h", "backoff = 1ms");
    await_reloads(weir, 2);
    edit(weir, "breaker = off", "breaker = 1");
    await_reloads(weir, 3);

    PRODUCE(.value = "fail*1");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(metric_of(weir, "main", "breaker_opens_total"), 1);
    ck_assert_int_eq(calls_on(0, 500).items[0].host, calls_on(0, 0).items[0].host);
    finish(weir);
}
END_TEST

/* As the kubelet does it: the file is a link into a folder, and the link to the folder is swapped.
 */
static void publish(const char *version, const char *text) {
    ck_assert_int_eq(mkdir(in_folder(version), 0700), 0);
    save(in_folder(formatted("%s/runtime.conf", version)), text);
    ck_assert_int_eq(symlink(version, in_folder("..next")), 0);
    ck_assert_int_eq(rename(in_folder("..next"), in_folder("..data")), 0);
}

START_TEST(a_swapped_symlink_reloads) {
    create_topic(the.topic, 1);
    configure("log", "level = info");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    publish("..1", config_text(weir));
    ck_assert_int_eq(symlink("..data/runtime.conf", in_folder("link")), 0);
    ck_assert_int_eq(rename(in_folder("link"), weir->config_path), 0);

    publish("..2", replaced(config_text(weir), "level = info", "level = error"));
    await_reloads(weir, 1);
    PRODUCE(.value = "reject");
    WAIT_UNTIL(all_is_committed());
    finish(weir);
    ck_assert(!has_logged(weir, "dead-lettered"));
}
END_TEST

static const struct {
    const char *old, *fresh, *cause;
} mistakes[] = {
    {"[retry]", "[retry]\nworkrs = 2", "did you mean workers"},
    {"[kafka]", "[kafka]\nclient.id = other", "[kafka] client.id needs a restart"},
    {"[handler]", "[handler]\nopen = fail", "open"},
    {"scripted.so", "absent.so", "absent.so"},
};

START_TEST(a_mistake_changes_nothing_and_is_reported) {
    create_topic(the.topic, 1);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    const char *good = config_text(weir);
    for (int i = 0; i < (int)COUNT_OF(mistakes); i++) {
        const char *text = replaced(good, "workers = 8", "workers = 2");
        save(weir->config_path, replaced(text, mistakes[i].old, mistakes[i].fresh));
        WAIT_UNTIL(status_mentions(weir, mistakes[i].cause) && has_logged(weir, mistakes[i].cause));
        ck_assert_int_eq(number_in(lane_status(weir, "main"), "workers"), 8);
        PRODUCE(.value = "");
        WAIT_UNTIL(all_is_committed());
        save(weir->config_path, good);
        await_reloads(weir, i + 1);
        ck_assert(!status_mentions(weir, "reload was refused"));
    }
    ck_assert_int_eq(count_succeeded(), COUNT_OF(mistakes));
    finish(weir);
}
END_TEST

START_TEST(a_secret_that_comes_late_or_changes_reloads) {
    create_topic(the.topic, 1);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    edit(weir, "workers = 8", formatted("workers = ${file:%s}", in_folder("secret")));
    WAIT_UNTIL(has_logged(weir, "reload refused"));
    for (int workers = 2; workers <= 3; workers++) {
        save(in_folder("secret"), formatted("%d", workers));
        WAIT_FOR_VALUE(number_in(lane_status(weir, "main"), "workers"), workers);
    }
    finish(weir);
}
END_TEST

START_TEST(an_edit_whose_plugin_did_not_open_is_tried_again) {
    create_topic(the.topic, 1);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    copy_file(test_plugin("pool_no_entry"), in_folder("handler.so"));
    edit(weir, test_plugin("scripted"), in_folder("handler.so"));
    WAIT_UNTIL(has_logged(weir, "reload refused"));
    copy_file(test_plugin("noop"), in_folder("handler.so"));
    await_reloads(weir, 1);
    finish(weir);
}
END_TEST

START_TEST(sighup_loads_a_new_plugin_file_unless_it_is_bad) {
    create_topic(the.topic, 1);
    const char *plugin = in_folder("handler.so");
    copy_file(test_plugin("scripted"), plugin);
    configure("main", "handler = %s", plugin);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);

    copy_file(test_plugin("pool_no_entry"), plugin);
    signal_weir(weir, SIGHUP);
    WAIT_UNTIL(has_logged(weir, "reload refused"));
    PRODUCE(.value = "segv*1"); /* so that the old plugin must be loaded again */
    WAIT_UNTIL(has_succeeded(0, 0));

    copy_file(test_plugin("noop"), plugin);
    signal_weir(weir, SIGHUP);
    await_reloads(weir, 1);
    PRODUCE(.value = "reject");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(written_to(the.dlq_topic), 0);
    finish(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("reload");
    add_scenario(suite, new_hosts_take_over_while_running_calls_finish, "sanitize");
    add_scenario(suite, rate_backoff_and_breaker_change_without_new_hosts, "");
    add_scenario(suite, a_swapped_symlink_reloads, "");
    add_scenario(suite, a_mistake_changes_nothing_and_is_reported, "sanitize");
    add_scenario(suite, a_secret_that_comes_late_or_changes_reloads, "");
    add_scenario(suite, an_edit_whose_plugin_did_not_open_is_tried_again, "");
    add_scenario(suite, sighup_loads_a_new_plugin_file_unless_it_is_bad, "");
    return suite;
}
