/* A schema registry inside the test's process, with the requests of Confluent's API that weir
 * makes. It takes each schema as it is given. */
#ifndef WEIR_TESTS_REGISTRY_H
#define WEIR_TESTS_REGISTRY_H

#include "core/record.h"

struct mock_schema {
    const char *type;       /* NULL for Avro, "PROTOBUF" or "JSON" */
    const char *text;       /* for Protobuf, a FileDescriptorProto in base64 */
    const char *subject;    /* or NULL; its versions count from 1 */
    const char *references; /* or NULL; as JSON: [{"name":"a","subject":"a","version":1}] */
    const char *guid;       /* or NULL; in lower case, with dashes */
    bool only_by_subject;   /* a request by id for the serialized form fails, as Karapace's can */
};

/* Takes a port and listens on it. Returns the URL. */
const char *mock_registry_start(void);
/* The same, with the files of make_certificates, which it calls. */
const char *mock_registry_start_tls(void);
/* Closes every connection and refuses new ones, until mock_registry_listen. The schemas stay. */
void mock_registry_stop(void);
void mock_registry_listen(void);

/* Returns the id; the first is 1. The texts must last. */
uint32_t mock_registry_add(struct mock_schema schema);
/* Answers every request so; a status of 0 ends that. The body must last. */
void mock_registry_force(unsigned status, const char *body);
/* The same, for the paths that match a shell pattern. */
void mock_registry_force_at(const char *paths, unsigned status, const char *body);
/* Answers 401 to each request without this header. */
void mock_registry_require(const char *name, const char *value);
int mock_registry_requests(void);

/* The data behind byte 0 and the id. It lasts as long as the scenario. */
struct bytes framed(uint32_t id, const void *data, size_t size);

#endif
