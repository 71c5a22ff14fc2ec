/* The HTTP handler's settings, TLS among them, through `weir try`. */
#include "tests/support/certificates.h"
#include "tests/support/http/trial.h"

#define TWENTY "01234567890123456789"

static const struct {
    const char *line, *other_line, *message;
} mistakes[] = {
    {"status.ok = 20", NULL, "status.ok: \"20\" is not a status"},
    {"status.reject = 400-499", NULL, "\"400-499\" is not a status"},
    {"status.reject = 1xx", NULL, "\"1xx\" is not a status"},
    {"status.retry = 600", NULL, "\"600\" is not a status"},
    {"status.retry = 40x", NULL, "\"40x\" is not a status"},
    {"status.ok = 409 # conflict", NULL, "\"#\" is not a status"},
    {"status.ok = 409", "status.reject = 409", "status.ok and status.reject both list 409"},
    {"error.body = maybe", NULL, "write true or false"},
    {"format = xml", NULL, "write raw, json or cloudevents"},
    {"batch.bytes = 1000", NULL, "batch.bytes: write a size from 1KB to 1GB, with its unit"},
    {"connection.lifetime = 10ms", NULL, "a duration from 1s to 1d"},
    {"id.header = Idempotency Key", NULL, "id.header: that is not the name of a header"},
    {"header. = hunter2", NULL, "not the name of a header"},
    {"header.a/b = hunter2", NULL, "not the name of a header"},
    {"header.Content-Length = 1", NULL, "weir's to set"},
    {"header.weir-key = hunter2", NULL, "weir's to set"},
    {"header.authorization = ${TWO_LINES}", NULL, "one line of printable ASCII"},
    {"socket = " TWENTY TWENTY TWENTY TWENTY TWENTY TWENTY, NULL, "choose a shorter path"},
    {"tls.ca = command.conf", NULL, "make [main] handler an https:// URL"},
};

START_TEST(a_bad_setting_names_its_remedy) {
    use_url(app_start((struct app_options){0}));
    setenv("TWO_LINES", "hunter2\r\nEvil: 1", 1);
    configure("handler", "%s", mistakes[_i].line);
    if (mistakes[_i].other_line != NULL) {
        configure("handler", "%s", mistakes[_i].other_line);
    }
    const char *output = try_value("");
    ASSERT_HAS(output, mistakes[_i].message);
    ASSERT_LACKS(output, "hunter2");
    ck_assert_int_eq(app_connections_accepted(), 0);
}
END_TEST

START_TEST(a_bad_url_is_refused) {
    use_url("http://ann:hunter2@127.0.0.1:port/");
    const char *output = try_value("");
    ASSERT_HAS(output, "is not a URL like");
    ASSERT_LACKS(output, "hunter2");
}
END_TEST

START_TEST(an_unknown_key_draws_a_warning) {
    use_url(app_start((struct app_options){0}));
    ASSERT_LACKS(try_value(""), "is ignored");
    configure("handler", "status.rejected = 409");
    const char *output = try_value("");
    expect_outcome(output, 1, "ok", "");
    ASSERT_HAS(output, "[handler] status.rejected is ignored");
}
END_TEST

static void expect_unsent(const char *message) {
    int requests = app_request_count();
    const char *output = try_value("");
    ASSERT_HAS(output, message);
    ASSERT_LACKS(output, KEY_PASSWORD);
    ck_assert_int_eq(app_request_count(), requests);
}

START_TEST(tls_needs_a_trusted_certificate_for_the_host) {
    make_certificates();
    const char *url = app_start((struct app_options){.tls = true});
    use_url(url);
    expect_unsent("set [handler] tls.ca to the certificate's issuer");
    configure("handler", "tls.ca = stranger.crt");
    expect_unsent("set [handler] tls.ca to the certificate's issuer");
    configure("handler", "tls.ca = absent.crt");
    expect_unsent("absent.crt: No such file");
    configure("handler", "tls.ca = command.conf");
    expect_unsent("correct [handler] tls.ca");

    configure("handler", "tls.ca = ca.crt");
    ASSERT_HAS(try_lines("{}\n{}\n{\"value\":\"stale\"}\n{}"), "4 records: 4 ok");
    ck_assert_int_eq(app_request(1).connection, app_request(0).connection);

    use_url(formatted("https://localhost%s", strrchr(url, ':')));
    expect_unsent("use a host name that the certificate lists");
}
END_TEST

START_TEST(tls_to_a_plain_app_names_the_cause) {
    const char *url = app_start((struct app_options){0});
    use_url(formatted("https%s", url + strlen("http")));
    expect_unsent("make [main] handler an http:// URL");
}
END_TEST

START_TEST(mutual_tls_needs_a_trusted_client) {
    make_certificates();
    use_url(app_start((struct app_options){.tls = true, .wants_client_certificate = true}));
    configure("handler", "tls.ca = ca.crt");
    expect_outcome(try_value(""), 1, "unavailable", "set [handler] tls.cert and tls.key");
    configure("handler", "tls.cert = stranger.pem");
    expect_outcome(try_value(""), 1, "unavailable", "set [handler] tls.cert and tls.key");
    configure("handler", "tls.cert = client.pem");
    expect_outcome(try_value(""), 1, "ok", "");

    configure("handler", "tls.cert = client.crt");
    configure("handler", "tls.key = stranger.key");
    expect_unsent("correct [handler] tls.ca, tls.cert, tls.key");
    configure("handler", "tls.key = -----BEGIN PRIVATE KEY----- " KEY_PASSWORD);
    expect_unsent("give the path of the file");
    configure("handler", "tls.key = %s", in_folder("locked.key"));
    expect_unsent("tls.key.password");
    configure("handler", "tls.key.password = " KEY_PASSWORD);
    expect_outcome(try_value(""), 1, "ok", "");
    unconfigure("handler", "tls.cert");
    expect_unsent("set [handler] tls.cert too; check its [handler] settings");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("http settings");
    add_scenario_loop(suite, a_bad_setting_names_its_remedy, "", COUNT_OF(mistakes));
    add_scenario(suite, a_bad_url_is_refused, "");
    add_scenario(suite, an_unknown_key_draws_a_warning, "");
    add_scenario(suite, tls_needs_a_trusted_certificate_for_the_host, "");
    add_scenario(suite, tls_to_a_plain_app_names_the_cause, "");
    add_scenario(suite, mutual_tls_needs_a_trusted_client, "");
    return suite;
}
