/* The decoder as a filter. Each line of input is one of these, with the bytes in base64:
 *
 *     file NAME DESCRIPTOR      a reference of the next schema
 *     schema - DESCRIPTOR       answered by a line: "ok", or "!" and the error
 *     data 0.1 MESSAGE          answered by a line: the JSON, or "!" and the error */
#include <stdio.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/invariant.h"
#include "schema/decoder.h"

#define MOST 32

static const struct decoder *decoder;
static struct schema_source sources[MOST];
static size_t source_count;
static void *schema;
static struct error error;

static void add_source(const char *name, struct bytes text) {
    INVARIANT(source_count < MOST);
    sources[source_count++] = (struct schema_source){
        xstrdup(name), {memcpy(xmalloc(text.size), text.data, text.size), text.size}};
}

static void compile(void) {
    if (schema != NULL) {
        decoder->free(schema);
    }
    schema = decoder->compile(sources, source_count, &error);
    printf("%s%s\n", schema != NULL ? "ok" : "!", schema != NULL ? "" : error.text);
    for (; source_count > 0; source_count--) {
        free((void *)sources[source_count - 1].name);
        free((void *)sources[source_count - 1].text.data);
    }
}

static void decode(char *indexes, struct bytes data) {
    uint32_t path[MOST];
    size_t length = 0;
    while (indexes != NULL && length < MOST) {
        path[length++] = (uint32_t)strtoul(strsep(&indexes, "."), NULL, 10);
    }
    struct builder json = {0};
    bool done = decoder->decode(schema, path, length, data, &json, &error) == 0;
    printf("%s%s\n", done ? "" : "!", done ? builder_text(&json) : error.text);
    free(json.data);
}

int main(void) {
    if ((decoder = protobuf_decoder(&error)) == NULL) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0; fflush(stdout)) {
        char *rest = line, *verb = strsep(&rest, " "), *name = strsep(&rest, " ");
        INVARIANT(rest != NULL);
        struct bytes bytes = {rest, strcspn(rest, "\n")};
        bool is_base64 = base64_decode(rest, &bytes.size);
        INVARIANT(is_base64);
        if (strcmp(verb, "data") == 0) {
            decode(name, bytes);
        } else if (strcmp(verb, "file") == 0) {
            add_source(name, bytes);
        } else {
            add_source("", bytes);
            compile();
        }
    }
    free(line);
    return 0;
}
