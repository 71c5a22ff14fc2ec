#include "tests/support/registry.h"

#include <arpa/inet.h>
#include <jansson.h>
#include <microhttpd.h>
#include <pthread.h>

#include "base/alloc.h"
#include "base/strings.h"
#include "tests/support/certificates.h"
#include "tests/support/e2e.h"

#define SCHEMAS_MAX 2000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct sockaddr_in address;
    struct MHD_Daemon *daemon;
    const char *key, *certificate;
    struct mock_schema schemas[SCHEMAS_MAX + 1]; /* by id */
    uint32_t last_id;
    unsigned forced_status;
    const char *forced_paths, *forced_body, *required_name, *required_value;
    int requests;
} mock;

struct mock_reply {
    unsigned status;
    char *body;
};

static struct mock_reply refuse(unsigned status, int code, const char *message) {
    return (struct mock_reply){status,
                               xasprintf("{\"error_code\":%d,\"message\":\"%s\"}", code, message)};
}

static struct mock_reply describe(const struct mock_schema *schema, bool serialized) {
    bool as_source = !serialized && schema->type != NULL && strcmp(schema->type, "PROTOBUF") == 0;
    json_t *reply =
        json_pack("{s:s, s:s*, s:o*}", "schema", as_source ? "syntax = \"proto3\";" : schema->text,
                  "schemaType", schema->type, "references",
                  schema->references != NULL ? json_loads(schema->references, 0, NULL) : NULL);
    char *body = json_dumps(reply, JSON_COMPACT);
    json_decref(reply);
    return (struct mock_reply){200, body};
}

static bool is_path(const char *path, char *wanted) {
    bool is = strcmp(path, wanted) == 0;
    free(wanted);
    return is;
}

static int version_of(uint32_t id) {
    int version = 0;
    for (uint32_t other = 1; other <= id; other++) {
        const char *subject = mock.schemas[other].subject;
        version += subject != NULL && strcmp(subject, mock.schemas[id].subject) == 0;
    }
    return version;
}

/* A status of 0 means that the path is not about this schema. */
static struct mock_reply answer_about(uint32_t id, const char *path, bool serialized) {
    const struct mock_schema *schema = &mock.schemas[id];
    const char *subject = schema->subject;
    if (is_path(path, xasprintf("/schemas/ids/%u", id)) ||
        (schema->guid != NULL && is_path(path, xasprintf("/schemas/guids/%s", schema->guid)))) {
        return schema->only_by_subject && serialized ? refuse(500, 500, "Internal Server Error")
                                                     : describe(schema, serialized);
    }
    if (subject == NULL) {
        return (struct mock_reply){0};
    }
    if (is_path(path, xasprintf("/subjects/%s/versions/%d", subject, version_of(id)))) {
        return describe(schema, serialized);
    }
    if (is_path(path, xasprintf("/subjects/%s/versions", subject))) {
        return (struct mock_reply){200, xstrdup("[1]")};
    }
    if (is_path(path, xasprintf("/schemas/ids/%u/versions", id))) {
        return (struct mock_reply){
            200, xasprintf("[{\"subject\":\"%s\",\"version\":%d}]", subject, version_of(id))};
    }
    return (struct mock_reply){0};
}

static struct mock_reply answer(struct MHD_Connection *connection, const char *path) {
    if (mock.forced_status != 0 && MATCHES(path, mock.forced_paths)) {
        return (struct mock_reply){mock.forced_status, xstrdup(mock.forced_body)};
    }
    if (mock.required_name != NULL) {
        const char *value =
            MHD_lookup_connection_value(connection, MHD_HEADER_KIND, mock.required_name);
        if (value == NULL || strcmp(value, mock.required_value) != 0) {
            return refuse(401, 401, "Unauthorized");
        }
    }
    const char *format = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "format");
    for (uint32_t id = 1; id <= mock.last_id; id++) {
        struct mock_reply reply =
            answer_about(id, path, format != NULL && strcmp(format, "serialized") == 0);
        if (reply.status != 0) {
            return reply;
        }
    }
    if (starts_with(path, "/subjects/")) {
        return refuse(404, 40401, "Subject not found");
    }
    return MATCHES(path, "/schemas/ids/*", "/schemas/guids/*")
               ? refuse(404, 40403, "Schema not found")
               : refuse(404, 404, "HTTP 404 Not Found");
}

/* NOLINTBEGIN(readability-non-const-parameter,readability-function-size): libmicrohttpd's type. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *body, size_t *body_size, void **state) {
    (void)context, (void)method, (void)version, (void)body, (void)body_size, (void)state;
    pthread_mutex_lock(&lock);
    mock.requests++;
    struct mock_reply reply = answer(connection, path);
    pthread_mutex_unlock(&lock);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(reply.body), reply.body, MHD_RESPMEM_MUST_FREE);
    enum MHD_Result result = MHD_queue_response(connection, reply.status, response);
    MHD_destroy_response(response);
    return result;
}
/* NOLINTEND(readability-non-const-parameter,readability-function-size) */

static int bound_socket(void) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    socklen_t size = sizeof mock.address;
    setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int));
    ck_assert_int_eq(bind(fd, (struct sockaddr *)&mock.address, size), 0);
    ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&mock.address, &size), 0);
    return fd;
}

void mock_registry_listen(void) {
    int fd = bound_socket();
    ck_assert_int_eq(listen(fd, SOMAXCONN), 0);
    bool tls = mock.key != NULL;
    mock.daemon = MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | (tls ? MHD_USE_TLS : 0), 0, NULL,
                                   NULL, on_request, NULL, MHD_OPTION_LISTEN_SOCKET, fd,
                                   tls ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, mock.key,
                                   MHD_OPTION_HTTPS_MEM_CERT, mock.certificate, MHD_OPTION_END);
    ck_assert_ptr_nonnull(mock.daemon);
}

void mock_registry_stop(void) {
    MHD_stop_daemon(mock.daemon);
}

static const char *start(const char *scheme) {
    mock.address =
        (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    bound_socket(); /* keeps the port while nothing listens */
    mock_registry_listen();
    return keep(xasprintf("%s://127.0.0.1:%d", scheme, ntohs(mock.address.sin_port)));
}

const char *mock_registry_start(void) {
    return start("http");
}

const char *mock_registry_start_tls(void) {
    make_certificates();
    mock.key = keep(file_contents(in_folder("server.key"), 0));
    mock.certificate = keep(file_contents(in_folder("server.crt"), 0));
    return start("https");
}

uint32_t mock_registry_add(struct mock_schema schema) {
    ck_assert_uint_lt(mock.last_id, SCHEMAS_MAX);
    pthread_mutex_lock(&lock);
    uint32_t id = ++mock.last_id;
    mock.schemas[id] = schema;
    pthread_mutex_unlock(&lock);
    return id;
}

void mock_registry_force(unsigned status, const char *body) {
    mock_registry_force_at("*", status, body);
}

void mock_registry_force_at(const char *paths, unsigned status, const char *body) {
    pthread_mutex_lock(&lock);
    mock.forced_paths = paths;
    mock.forced_status = status;
    mock.forced_body = body;
    pthread_mutex_unlock(&lock);
}

void mock_registry_require(const char *name, const char *value) {
    pthread_mutex_lock(&lock);
    mock.required_name = name;
    mock.required_value = value;
    pthread_mutex_unlock(&lock);
}

int mock_registry_requests(void) {
    pthread_mutex_lock(&lock);
    int requests = mock.requests;
    pthread_mutex_unlock(&lock);
    return requests;
}

struct bytes framed(uint32_t id, const void *data, size_t size) {
    char *bytes = keep(xcalloc(1 + sizeof id + size, 1));
    memcpy(bytes + 1, &(uint32_t){htonl(id)}, sizeof id);
    memcpy(bytes + 1 + sizeof id, data, size);
    return (struct bytes){bytes, 1 + sizeof id + size};
}
