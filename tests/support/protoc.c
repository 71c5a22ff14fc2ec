#include "tests/support/protoc.h"

#include <check.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/builder.h"

#define RESULTS_MAX 64

static struct builder results[RESULTS_MAX];
static size_t result_count;

static char *write_file(const char *folder, const char *name, const char *text) {
    char *path = xasprintf("%s/%s", folder, name);
    FILE *file = fopen(path, "w");
    ck_assert(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
    return path;
}

static struct bytes run(const char *proto, const char *option, const char *value,
                        const char *input) {
    char folder[] = "/tmp/weir-protoc-XXXXXX";
    ck_assert(mkdtemp(folder) != NULL && result_count < RESULTS_MAX);
    char *files[] = {write_file(folder, "test.proto", proto), write_file(folder, "input", input)};
    char *command = xasprintf("cd %s && protoc %s=%s test.proto <input", folder, option, value);
    FILE *output = popen(command, "r"); /* NOLINT(cert-env33-c) */
    ck_assert(output != NULL);
    struct builder *result = &results[result_count++];
    for (size_t size = 1; size > 0; result->size += size) {
        size = fread(builder_room(result, BUFSIZ), 1, BUFSIZ, output);
    }
    int status = pclose(output);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        unlink(files[i]);
        free(files[i]);
    }
    rmdir(folder);
    free(command);
    ck_assert_msg(status == 0, "protoc failed");
    return (struct bytes){result->data, result->size};
}

/* The one file of a FileDescriptorSet follows a tag and a length. */
struct bytes protoc_describe(const char *proto) {
    struct bytes set = run(proto, "--descriptor_set_out", "/dev/stdout", "");
    const uint8_t *bytes = set.data;
    size_t start = 1;
    while (bytes[start++] >= 0x80) {
    }
    return (struct bytes){bytes + start, set.size - start};
}

struct bytes protoc_descriptor(const char *text) {
    return protoc_encode("syntax = 'proto2'; import public 'google/protobuf/descriptor.proto';",
                         "google.protobuf.FileDescriptorProto", text);
}

struct bytes protoc_encode(const char *proto, const char *type, const char *text) {
    return run(proto, "--encode", type, text);
}
