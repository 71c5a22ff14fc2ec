/* The config that opens docs/routes.md, through a kill -9 and an outage of the registry. */
#include <pthread.h>

#include "base/base64.h"
#include "base/strings.h"
#include "tests/support/http/trial.h"
#include "tests/support/protoc.h"
#include "tests/support/registry.h"

#define ORDERS 8
#define STEPS 30
/* This step of each payment is a refund. It fails more often than any other route would allow. */
#define REFUND_STEP 10
#define REFUND_FAILURES 5

/* The registry's ids. Records from the middle on have the later schemas. */
enum {
    AVRO = 1,
    PROTOBUF,
    LATER_SCHEMAS = 2
};

static struct {
    pthread_mutex_t lock;
    int next_step[2][ORDERS], refund_tries[ORDERS];
    _Atomic int done, early;
} shop = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A repeat of an old step is allowed after a crash, and a step that skips one never is. */
static char *take_step(const char *body) {
    json_t *event = json_loads(body, 0, NULL);
    int order = (int)number_in(event, "order_id") - 1, step = (int)number_in(event, "step") - 1;
    bool is_payment = strcmp(text_in(event, "source"), "bank") == 0;
    json_decref(event);
    pthread_mutex_lock(&shop.lock);
    int *next = &shop.next_step[is_payment][order];
    bool fails = is_payment && step == REFUND_STEP && shop.refund_tries[order]++ < REFUND_FAILURES;
    shop.early += step > *next;
    if (step == *next && !fails) {
        ++*next;
        shop.done++;
    }
    pthread_mutex_unlock(&shop.lock);
    return app_reply(fails ? 500 : 200, "text/plain", "");
}

static const char *replaced(const char *text, const char *old, const char *new) {
    const char *at = strstr(text, old);
    return at != NULL ? formatted("%.*s%s%s", (int)(at - text), text, new, at + strlen(old)) : text;
}

/* Only its names, its addresses and its waits are changed. */
static void use_the_manuals_config(const char *payments, const char *app, const char *registry) {
    char *page = keep(file_contents("docs/routes.md", 0));
    char *text = strstr(page, "[main]"), *rest = NULL;
    *strstr(text, "```") = '\0';
    const char *section = "";
    for (char *line = strtok_r(text, "\n", &rest); line != NULL;
         line = strtok_r(NULL, "\n", &rest)) {
        if (line[0] == '[') {
            section = formatted("%.*s", (int)strlen(line) - 2, line + 1);
        } else if (line[0] != '#') {
            const char *setting = replaced(replaced(line, "payments", payments), "= orders",
                                           formatted("= %s", the.topic));
            setting = replaced(setting, "http://127.0.0.1:8080", replaced(app, "/orders", ""));
            configure(
                section, "%s",
                replaced(replaced(setting, "http://localhost:8081", registry), "5s, 1m", "200ms"));
        }
    }
    unconfigure("handler", "folder");
}

static void add_schemas(void) {
    struct bytes descriptor = protoc_describe("syntax = 'proto3'; message Payment { int32 order_id "
                                              "= 1; int32 step = 2; string source = 3; }");
    struct builder text = {0};
    base64_encode(&text, descriptor.data, descriptor.size);
    keep(builder_text(&text));
    for (int i = 0; i < 2; i++) {
        mock_registry_add((struct mock_schema){
            .text =
                "{\"type\":\"record\",\"name\":\"Order\",\"fields\":["
                "{\"name\":\"order_id\",\"type\":\"int\"},{\"name\":\"step\",\"type\":\"int\"}]}"});
        mock_registry_add((struct mock_schema){.type = "PROTOBUF", .text = text.data});
    }
}

/* No two records have one Kafka key, so only the field keeps them in order. */
static void produce_steps(const char *payments, int from, int to, uint32_t later) {
    for (int step = from; step < to; step++) {
        for (int order = 0; order < ORDERS; order++) {
            const char *key = formatted("%d-%d", order, step);
            char avro[] = {(char)(2 * (order + 1)), (char)(2 * (step + 1))};
            char protobuf[] = {0,   8,  (char)(order + 1), 16, (char)(step + 1), 26, 4, 'b', 'a',
                               'n', 'k'};
            struct bytes value = framed(AVRO + later, avro, sizeof avro);
            PRODUCE(.key = key, .value = value.data, .value_size = value.size);
            value = framed(PROTOBUF + later, protobuf, sizeof protobuf);
            PRODUCE(payments, .key = key, .value = value.data, .value_size = value.size,
                    .headers = HEADERS(
                        {.name = "type", .value = step == REFUND_STEP ? "refund.full" : "paid"}));
        }
    }
    flush_produced();
}

START_TEST(nothing_is_lost_or_reordered) {
    const char *payments = formatted("%s.payments", the.topic);
    create_topic(the.topic, 1);
    create_topic(payments, 1);
    use_the_manuals_config(payments, app_start((struct app_options){.delay_ms = 10}),
                           mock_registry_start());
    configure("kafka", "group.instance.id = only");
    app_answer_with(take_step);
    add_schemas();
    produce_steps(payments, 0, STEPS / 2, 0);
    struct instance *weir = start_weir();
    WAIT_UNTIL(written_to(the.retry_topic) >= ORDERS);
    kill_weir(weir);

    mock_registry_stop();
    weir = start_weir();
    WAIT_UNTIL(metric_of(weir, "retry", "undecoded_records") > 0);
    mock_registry_listen();
    WAIT_FOR_VALUE(shop.done, ORDERS * STEPS);

    mock_registry_stop();
    produce_steps(payments, STEPS / 2, STEPS, LATER_SCHEMAS);
    WAIT_UNTIL(metric_of(weir, "main", "undecoded_records") > 0);
    mock_registry_listen();
    WAIT_FOR_VALUE(shop.done, 2 * ORDERS * STEPS);
    WAIT_UNTIL(all_is_committed() && lag_of(the.group, payments) == 0);
    stop_weir(weir);

    ck_assert_int_eq(shop.early, 0);
    ck_assert_int_eq(written_to(the.dlq_topic), 0);
    for (int i = 0; i < app_request_count(); i++) {
        bool is_refund = strstr(app_request(i).head, "refund.full") != NULL;
        ck_assert(starts_with(app_request(i).head, is_refund ? "POST /refunds " : "POST /orders "));
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("real topics");
    add_scenario(suite, nothing_is_lost_or_reordered, "sanitize");
    return suite;
}
