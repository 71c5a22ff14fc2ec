/* Each incident of the table is staged for real. The first line of `weir status` must name its
 * cause, no other cause may be named beside it, and the command must work as it is pasted. */
#include <fnmatch.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "tests/support/e2e/postgres.h"
#include "tests/support/e2e/redis.h"
#include "tests/support/http/trial.h"
#include "tests/support/registry.h"

#define LOOKS_THAT_AGREE 5

static struct instance *weir;

static int64_t handled(void) {
    return metric_of(weir, "main", "records_handled_total") +
           metric_of(weir, "retry", "records_handled_total");
}

/* Starts weir, and lets it handle 30 records. */
static void start_well(void) {
    produce_many(30, "good");
    weir = start_weir();
    WAIT_FOR_VALUE(handled(), 30);
}

static void run_command(const char *const *arguments) {
    struct printed printed = weir_command(weir, arguments);
    ck_assert_msg(printed.exit_status == 0, "%s", printed.errors);
}

static void produce_for(const char *tenant, int count, const char *value) {
    for (int i = 0; i < count; i++) {
        PRODUCE(.key = formatted("k%d", i), .value = value,
                .headers = HEADERS({.name = "tenant", .value = tenant}));
    }
}

/* The app. Its second version fails refunds and rejects returns. */

static atomic_int release = 1;

static char *answer_by_release(const char *body) {
    int version = release;
    int status = version != 2                  ? 200
                 : strcmp(body, "refund") == 0 ? 500
                 : strcmp(body, "return") == 0 ? 422
                                               : 200;
    return xasprintf("HTTP/1.1 %d X\r\nWeir-Version: v%d it's\r\nContent-Length: 0\r\n\r\n", status,
                     version);
}

static char *answer_one_at_a_time(const char *body) {
    static pthread_mutex_t only_worker = PTHREAD_MUTEX_INITIALIZER;
    (void)body;
    pthread_mutex_lock(&only_worker);
    usleep(40000);
    pthread_mutex_unlock(&only_worker);
    return app_reply(200, "text/plain", "");
}

/* The incidents. The topic has two partitions. */

static void take_the_app_down_under(int records) {
    START_APP(0);
    start_well();
    app_stop();
    produce_many(records, "good");
}

static void the_app_is_down(void) {
    take_the_app_down_under(50);
}

static void the_app_is_down_with_one_record_waiting(void) {
    take_the_app_down_under(1);
}

static void the_app_was_never_started(void) {
    use_url(app_reserve((struct app_options){0}));
    weir = start_weir();
}

static void the_app_hangs(void) {
    START_APP(0);
    start_well();
    produce_many(200, "stall=");
}

static void the_app_hangs_past_the_deadline(void) {
    configure("main", "deadline = 1s");
    the_app_hangs();
    flush_produced();
    WAIT_UNTIL(metric_of(weir, "main", "overdue_calls") > 8);
}

static void the_app_rejects_everything(void) {
    START_APP(0);
    start_well();
    app_force_status(422);
    produce_many(100, "good");
}

static void the_app_fails_everything(void) {
    START_APP(0);
    configure("retry", "backoff = 1h");
    start_well();
    app_force_status(500);
    produce_many(200, "good");
}

static void the_app_is_merely_slow(void) {
    START_APP(.delay_ms = 300);
    configure("main", "workers = 2");
    produce_many(1000, "good");
    weir = start_weir();
}

static void the_app_is_too_small(void) {
    START_APP(0);
    app_answer_with(answer_one_at_a_time);
    configure("main", "workers = 64");
    produce_many(5000, "good");
    weir = start_weir();
}

static void the_app_asks_for_a_long_wait(void) {
    START_APP(0);
    start_well();
    produce_many(3, "raw=HTTP/1.1 429 X\r\nRetry-After: 600\r\nContent-Length: 0\r\n\r\n");
    produce_many(30, "good");
    flush_produced();
    WAIT_FOR_VALUE(handled(), 60);
}

static void the_handlers_database_is_down_with_one_record_waiting(void) {
    start_well();
    produce_many(1, "unavailable");
}

static void a_poison_record(void) {
    configure("retry", "backoff = 10ms, 1h");
    start_well();
    PRODUCE(.key = "bad", .value = "fail");
    PRODUCE(.key = "bad", .value = "good");
}

static void a_hot_key(void) {
    configure("tenant", "id = header:tenant");
    configure("main", "buffer.records = 500");
    for (int i = 0; i < 2000; i++) {
        PRODUCE(.key = "celebrity", .value = "sleep=100",
                .headers = HEADERS({.name = "tenant", .value = "acme"}));
    }
    weir = start_weir();
}

static void a_tenant_floods(void) {
    configure("tenant", "id = header:tenant");
    configure("main", "buffer.records = 200");
    produce_for("big\\co", 5000, "sleep=200");
    produce_for("small", 10, "good");
    weir = start_weir();
    WAIT_UNTIL(handled() >= 300); /* so that every worker has been busy for a while */
}

static void a_tenant_is_down(void) {
    configure("tenant", "id = header:tenant");
    produce_for("acme", 100, "unavailable");
    produce_for("other", 10, "good");
    weir = start_weir();
}

static void a_bad_release(void) {
    START_APP(0);
    app_answer_with(answer_by_release);
    configure("retry", "backoff = 1h");
    start_well();
    release = 2;
    for (int i = 0; i < 8; i++) {
        produce_many(1, "refund");
        produce_many(1, "return");
        produce_many(8, "good");
    }
}

static void a_release_asks_for_a_missing_column(void) {
    use_postgres();
    sql("CREATE TABLE events (value text)");
    configure("main", "handler = %s", test_plugin("postgres_column"));
    configure("dedup", "store = postgres");
    configure("dedup", "id = position");
    configure("retry", "backoff = 1h");
    configure("handler", "column = value");
    configure("handler", "version = 1.0");
    start_well();
    configure("handler", "column = total");
    configure("handler", "version = 1.1");
    reconfigure(weir);
    produce_many(200, "good");
    flush_produced();
    WAIT_UNTIL(has_logged(weir, "s after a reload; probing one at a time. Last error: "));
    ck_assert(has_logged(weir, "42703"));
}

static void a_release_has_been_rolled_back(void) {
    a_bad_release();
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 8);
    WAIT_FOR_VALUE(handled(), 94);
    stop_weir(weir);
    release = 3;
    produce_many(1, "good");
    weir = start_weir();
    WAIT_FOR_VALUE(handled(), 9);
}

static void retries_wait_out_a_long_backoff(void) {
    configure("retry", "backoff = 1h");
    configure("main", "breaker = off");
    raise_flag("broken");
    start_well();
    produce_many(15, "fail-while=broken");
    WAIT_FOR_VALUE(written_to(the.retry_topic), 15);
    lower_flag("broken");
}

static void a_replay_waits(void) {
    configure("retry", "backoff = 1h");
    configure("retry", "attempts = 2");
    raise_flag("broken");
    PRODUCE(.key = "order", .value = "fail-while=broken");
    weir = start_weir();
    WAIT_FOR_VALUE(metric_of(weir, "retry", "buffered_records"), 1);
    run_command(WORDS("skip", the.retry_topic, "0", "0"));
    run_command(WORDS("dlq", "replay"));
    WAIT_FOR_VALUE(count_calls(), 2);
    WAIT_FOR_VALUE(metric_of(weir, "retry", "calls_failed_total"), 1);
    lower_flag("broken");
}

static void redis_is_away(void) {
    use_redis("position");
    start_well();
    kill_redis();
    produce_many(30, "good");
}

static void postgres_is_away(void) {
    use_postgres();
    configure("dedup", "store = postgres");
    configure("dedup", "id = position");
    start_well();
    stop_postgres();
    produce_many(30, "good");
}

static void the_registry_is_away(void) {
    configure("schema", "registry = %s", mock_registry_start());
    struct bytes value =
        framed(mock_registry_add((struct mock_schema){.text = "\"string\""}), "\2a", 2);
    start_well();
    mock_registry_stop();
    PRODUCE(.value = value.data, .value_size = value.size);
}

static void the_broker_is_away(void) {
    start_well();
    close_producer();
    close_admin();
    kill_broker();
}

static void the_dead_letter_topic_refuses(void) {
    create_topic_with(the.dlq_topic, 2, WORDS("max.message.bytes=100"));
    start_well();
    PRODUCE(.value = "reject");
}

static void a_call_holds_up_a_rebalance(void) {
    configure("main", "revoke.drain = 2m");
    produce_many(2, "wait-for=end");
    weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 2);
    start_weir();
}

static void a_dead_member_holds_up_a_rebalance(void) {
    configure("kafka", "session.timeout.ms = 45000");
    start_well();
    kill_weir(weir);
    weir = start_weir();
}

static const char *usual_folder;

static void return_to_the_usual_folder(void) {
    the.folder = usual_folder;
}

static void a_forgotten_pause(void) {
    usual_folder = the.folder;
    the.folder = in_folder("it's $HOME `x`");
    ck_assert_int_eq(mkdir(the.folder, 0700), 0);
    when_done(return_to_the_usual_folder);
    start_well();
    run_command(WORDS("pause"));
    produce_many(30, "good");
}

static void pause_everywhere(const char *const *arguments) {
    start_well();
    run_command(arguments);
    stop_weir(weir);
    produce_for("it's\\x \xff", 30, "good");
    weir = start_weir();
}

static void a_forgotten_pause_of_the_group(void) {
    pause_everywhere(WORDS("pause", "--everywhere"));
}

static void a_forgotten_pause_of_a_tenant(void) {
    configure("tenant", "id = header:tenant");
    pause_everywhere(WORDS("pause", "--everywhere", "--tenant", "it's\\\\x \\xff"));
}

static void a_forgotten_pause_of_a_partition(void) {
    pause_everywhere(WORDS("pause", "--everywhere", the.topic, "0"));
}

static void dead_letters_have_paused_the_route(void) {
    START_APP(0);
    configure("dlq", "pause.after = 5");
    configure("main", "workers = 1");
    start_well();
    app_force_status(422);
    produce_many(100, "good");
    flush_produced();
    WAIT_UNTIL(metric_of(weir, "main", "paused") == 1 && metric_of(weir, "main", "pauses") == 1);
}

static void a_forgotten_drain(void) {
    start_well();
    run_command(WORDS("drain"));
    produce_many(30, "good");
}

static void a_settling_drain_waits_for_a_retry(void) {
    configure("retry", "backoff = 1h");
    start_well();
    PRODUCE(.value = "fail*1");
    WAIT_FOR_VALUE(written_to(the.retry_topic), 1);
    const char *program = BUILD_DIR "/weir";
    child_start((struct child_options){
        .arguments = WORDS(program, "drain", "--settle", "-c", weir->config_path),
        .output = in_folder("drain.log")});
}

static void a_mistake_in_the_config(void) {
    start_well();
    FILE *file = fopen(weir->config_path, "ae");
    ck_assert(file != NULL && fputs("[main]\nwrokers = 3\n", file) >= 0 && fclose(file) == 0);
}

/* What a command must bring about. */

static bool is_paused(void) {
    return json_is_true(json_object_get(lane_status(weir, "main"), "paused"));
}

static bool has_gone_on(void) {
    return written_to(the.dlq_topic) >= 10;
}

static bool has_one_letter(void) {
    return written_to(the.dlq_topic) == 1;
}

static bool has_run_the_letters(void) {
    return handled() == 17;
}

#define STAGE(function) .name = #function, .stage = function

/* Texts are shell patterns. */
static const struct incident {
    const char *name;
    void (*stage)(void);
    bool is_quick, has_own_broker;
    const char *codes; /* of all that is more than a notice, in order */
    const char *first_line;
    const char *command;  /* between the program and -c */
    const char *says;     /* if it is to look into the trouble */
    int exit_status;      /* which is 1 where it finds the trouble too */
    bool (*effect)(void); /* if it is to change something */
} incidents[] = {
    {STAGE(the_app_is_down), .is_quick = true, .codes = "handler_down",
     "critical: The app cannot be reached. * records wait*(error: cannot reach the app*", "check",
     "*cannot reach the app*", 1},
    {STAGE(the_app_is_down_with_one_record_waiting), .codes = "handler_down",
     "critical: *The app cannot be reached. 1 record waits*", "check", "*cannot reach the app*", 1},
    {STAGE(the_app_was_never_started), .codes = "handler_down",
     "critical: The app cannot be reached.*", "check", "*cannot reach the app*", 1},
    {STAGE(the_app_hangs), .codes = "calls_hanging", "critical: The app hangs*200 records wait*",
     "pause --everywhere", .effect = is_paused},
    {STAGE(the_app_hangs_past_the_deadline), .codes = "calls_hanging", "critical: The app hangs*",
     "pause --everywhere", .effect = is_paused},
    {STAGE(the_app_rejects_everything), .codes = "calls_rejected dead_letters",
     "*: *rejected*(error: HTTP 422)", "pause --everywhere", .effect = is_paused},
    {STAGE(the_app_fails_everything), .codes = "outage",
     "critical: Every call fails*(error: HTTP 500)", "pause --everywhere", .effect = is_paused},
    {STAGE(the_app_is_merely_slow), .codes = "pool_too_small",
     "warning: The pool is too small*A call takes about *", "status --watch", "*too small*"},
    {STAGE(the_app_is_too_small), .codes = "app_[lq]*[dg]", "warning: The app *", "status --watch",
     "*Scale the app*"},
    {STAGE(the_app_asks_for_a_long_wait), .codes = "retry_after",
     "warning: The app has asked records to wait (Retry-After), for 9m*(error: HTTP 429)",
     "status --watch", "*Retry-After*"},
    {STAGE(the_handlers_database_is_down_with_one_record_waiting), .codes = "outage",
     "critical: Outage*1 record waits*(error: the script said so)", "check", "*"},
    {STAGE(a_poison_record), .is_quick = true, .codes = "poison_record",
     "warning: retry lane: A poison record: *[[]0] at offset 15 has failed 2 of its 3 attempts*"
     "(key: bad) (error: the script said so)",
     "skip *.retry 0 0", .effect = has_one_letter},
    {STAGE(a_hot_key), .codes = "hot_key", "warning: A hot key*(tenant: acme) (key: celebrity)",
     "status --watch", "*, tenant acme, key celebrity*"},
    {STAGE(a_tenant_floods), .codes = "tenant_behind",
     "warning: A tenant floods*Other tenants do not wait*(tenant: big\\\\\\\\co)", "status --watch",
     "*floods*"},
    {STAGE(a_tenant_is_down), .codes = "tenant_down",
     "warning: A tenant is down*(tenant: acme) (error: the script said so)", "status --watch",
     "*down*acme*"},
    {STAGE(a_bad_release), .is_quick = true, .codes = "bad_release dead_letters",
     "critical: A bad release: version v2 it's replaced v1 it's * failed or rejected 16 of 80 "
     "records. (error: HTTP [45]*)",
     "pause --everywhere", .effect = is_paused},
    {STAGE(a_release_asks_for_a_missing_column), .codes = "bad_release",
     "critical: A bad release: version 1.1 replaced 1.0 *breaker is open*(error: *42703)",
     "pause --everywhere", .effect = is_paused},
    {STAGE(a_release_has_been_rolled_back), .codes = "dead_letters",
     "warning: 8 dead letters are open*\"rejected\" and the version v2 it's*(error: HTTP 422)",
     "dlq replay --version 'v2 it'\\\\''s'", .effect = has_run_the_letters},
    {STAGE(retries_wait_out_a_long_backoff), .codes = "retries_waiting",
     "warning: retry lane: 15 records wait for a backoff to end*(error: the script said so)",
     "retry --now", .effect = all_is_committed},
    {STAGE(a_replay_waits), .codes = "replay_waiting",
     "warning: retry lane: 1 replayed letter waits*[[]0] at offset 0*(key: order)*", "retry --now",
     .effect = all_is_committed},
    {STAGE(redis_is_away), .codes = "store_down", "critical: Outage: Redis gives no answer*",
     "check", "*Redis*", 1},
    {STAGE(postgres_is_away), .codes = "store_down",
     "critical: Outage: the Postgres database gives no answer*", "check", "*Postgres*", 1},
    {STAGE(the_registry_is_away), .codes = "registry_down",
     "critical: Outage: the schema registry gives no schemas*", "check", "*registry*", 1},
    {STAGE(the_broker_is_away), .has_own_broker = true, .codes = "broker_unreachable",
     "critical: No broker answers. (error: cannot reach a broker*", "check", "*broker*", 1},
    {STAGE(the_dead_letter_topic_refuses), .codes = "dlq_refuses",
     "critical: The dead-letter topic * is not taking writes*too large*", "check",
     "*max.message.bytes*"},
    {STAGE(a_call_holds_up_a_rebalance), .codes = "rebalance_stuck",
     "critical: A rebalance of group * waits for this instance, where the call on * is still "
     "running*",
     "group describe", "*"},
    {STAGE(a_dead_member_holds_up_a_rebalance), .codes = "rebalance_stuck",
     "critical: A rebalance of group * gets no partitions until*", "group describe", "*"},
    {STAGE(a_forgotten_pause), .is_quick = true, .codes = "paused",
     "critical: This instance was paused by *@*, * ago. 30 records wait*", "resume",
     .effect = all_is_committed},
    {STAGE(a_forgotten_pause_of_the_group), .codes = "paused",
     "critical: The group was paused by * ago*30 records wait*", "resume --everywhere",
     .effect = all_is_committed},
    {STAGE(a_forgotten_pause_of_a_tenant), .codes = "tenant_paused",
     "warning: A tenant was paused by * ago*(tenant: it's*)", "resume --everywhere --tenant *",
     .effect = all_is_committed},
    {STAGE(a_forgotten_pause_of_a_partition), .codes = "paused",
     "warning: *[[]0] was paused by * ago*", "resume --everywhere * 0", .effect = all_is_committed},
    {STAGE(dead_letters_have_paused_the_route), .codes = "paused_by_letters*dead_letters",
     "critical: *pause.after*(error: HTTP 422)", "resume --everywhere --route default",
     .effect = has_gone_on},
    {STAGE(a_forgotten_drain), .codes = "drained", "critical: The instance is drained*", "resume",
     .effect = all_is_committed},
    {STAGE(a_settling_drain_waits_for_a_retry), .codes = "settling",
     "warning: A drain is settling*", "retry --now", .effect = all_is_committed},
    {STAGE(a_mistake_in_the_config), .codes = "reload_refused",
     "warning: The last reload was refused*wrokers*", "check --offline", "*wrokers*", 2},
};

static bool matches(const char *text, const char *pattern) {
    return fnmatch(pattern, text, 0) == 0;
}

static const char *current_codes(void) {
    const char *codes = "";
    size_t i;
    const json_t *diagnosis = json_object_get(status_of(weir), "diagnosis"), *conclusion;
    json_array_foreach (diagnosis, i, conclusion) {
        if (strcmp(text_in(conclusion, "severity"), "notice") != 0) {
            codes = formatted("%s%s%s", codes, i > 0 ? " " : "", text_in(conclusion, "code"));
        }
    }
    return codes;
}

static const char *line_at(const char *text) {
    return formatted("%.*s", (int)strcspn(text, "\n"), text);
}

static const char *command_in(const char *report) {
    const char *label = "\n  Run: ", *found = strstr(report, label);
    return found != NULL ? line_at(found + strlen(label)) : "";
}

/* Returns the command, once several looks in a row agree. */
static const char *await_diagnosis(const struct incident *incident) {
    const char *first_line = formatted("%s: %s", the.group, incident->first_line);
    const char *command = formatted("*/weir %s -c *.conf*", incident->command);
    int agreeing = 0;
    for (struct waiting waiting = waiting_begin(WAIT_LIMIT_S * 1000);;) {
        const char *codes = current_codes(), *report = weir_command(weir, WORDS("status")).output;
        bool agrees = matches(codes, incident->codes) && matches(line_at(report), first_line) &&
                      matches(command_in(report), command);
        agreeing = agrees ? agreeing + 1 : 0;
        if (agreeing == LOOKS_THAT_AGREE) {
            return command_in(report);
        }
        ck_assert_msg(waiting_goes_on(&waiting), "the codes are \"%s\", and status says:\n%.1500s",
                      codes, report);
    }
}

static bool has_printed(const char *path, const char *pattern) {
    return matches(keep(file_contents(path, 0)), pattern);
}

static void paste(const struct incident *incident, const char *line) {
    const char *output = in_folder("pasted.log");
    struct child shell = child_start((struct child_options){
        .arguments = WORDS("/bin/sh", "-c", formatted("exec %s", line)), .output = output});
    if (strstr(incident->command, "--watch") != NULL) {
        WAIT_UNTIL(has_printed(output, incident->says));
        child_kill(&shell);
        return;
    }
    int status = child_wait(&shell);
    ck_assert_msg(status == incident->exit_status &&
                      (incident->says == NULL || has_printed(output, incident->says)),
                  "%s exited with %d:\n%.2000s", line, status,
                  (char *)keep(file_contents(output, 0)));
    if (incident->effect != NULL) {
        WAIT_UNTIL(incident->effect());
    }
}

START_TEST(status_names_the_cause_and_a_command) {
    const struct incident *incident = incidents;
    while (strcmp(incident->name, tcase_name()) != 0) {
        incident++;
    }
    if (incident->has_own_broker) {
        use_private_broker();
    }
    create_topic(the.topic, 2);
    incident->stage();
    if (!incident->has_own_broker) {
        flush_produced();
    }
    paste(incident, await_diagnosis(incident));
}
END_TEST

Suite *test_suite(void) {
    static TTest tests[COUNT_OF(incidents)];
    Suite *suite = suite_create("incidents");
    for (size_t i = 0; i < COUNT_OF(incidents); i++) {
        tests[i] = *status_names_the_cause_and_a_command;
        tests[i].name = incidents[i].name;
        add_scenario(suite, &tests[i], incidents[i].is_quick ? "sanitize" : "slow");
    }
    return suite;
}
