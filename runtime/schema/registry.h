/* What weir asks of a registry with Confluent's API. Each question blocks. */
#ifndef WEIR_SCHEMA_REGISTRY_H
#define WEIR_SCHEMA_REGISTRY_H

#include "schema/decoder.h"
#include "schema/registry_client.h"

#define REFERENCES_MAX 1000
#define REFERENCE_DEPTH_MAX 100
#define SOURCES_SIZE_MAX ((size_t)32 << 20)

enum schema_format {
    FORMAT_AVRO,
    FORMAT_PROTOBUF,
    FORMAT_JSON,
};

/* With each but the first, the error says more. */
enum registry_answer {
    ANSWER_FOUND,
    ANSWER_MISSING,  /* the registry itself says so */
    ANSWER_UNUSABLE, /* it exists, and can never be read */
    ANSWER_FAILED,   /* nothing is known yet */
};

/* A schema after all that it refers to. JSON Schema needs no sources. */
struct schema_sources {
    enum schema_format format;
    struct schema_source *items;
    size_t count, size;
};

/* `id` is a frame's. The caller clears the sources, which start zeroed, after any answer. */
enum registry_answer registry_fetch(struct registry_client *client, struct bytes id,
                                    struct schema_sources *sources, struct error *error);
void schema_sources_clear(struct schema_sources *sources);

enum registry_answer registry_find_subject(struct registry_client *client, const char *subject,
                                           struct error *error);
/* Whether a registry is there, takes the login, and can say that a schema does not exist. */
int registry_probe(struct registry_client *client, struct error *error);

#endif
