/* Follows a set of JSON pointers (RFC 6901) through a text, all in one pass. */
#ifndef WEIR_BASE_JSON_SEARCH_H
#define WEIR_BASE_JSON_SEARCH_H

#include "base/error.h"
#include "base/raw_json.h"

#define JSON_POINTERS_MAX 64
#define JSON_POINTER_STEPS_MAX 100

struct json_step {
    char *name;
    size_t length;
    size_t index; /* in an array; SIZE_MAX if the name is no index */
};

/* It starts zeroed. */
struct json_pointers {
    struct json_pointer {
        char *text;
        struct json_step *steps;
        size_t step_count;
    } items[JSON_POINTERS_MAX];
    size_t count;
};

/* The empty pointer is the whole text. */
int json_pointers_add(struct json_pointers *pointers, const char *text, struct error *error);
void json_pointers_clear(struct json_pointers *pointers);

/* Offsets, so that they mean the same in another process. */
struct json_findings {
    bool is_json;       /* otherwise nothing else counts */
    uint64_t ambiguous; /* a bit for each pointer that met one of its names twice */
    struct json_span {
        uint32_t start, size; /* 0 for a pointer that leads nowhere */
    } spans[JSON_POINTERS_MAX];
};

/* A byte-order mark may come first. The text is under 4 GB. */
void json_search(const struct json_pointers *pointers, const char *text, size_t size,
                 struct json_findings *findings);

#endif
