/* Loads protobuf.so when the first Protobuf schema comes, and picks the message of each record. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/bundle.h"
#include "schema/protobuf/print.h"

#define QUOTED(name) #name
#define NAME_OF(macro) QUOTED(macro)

static int decode(void *compiled, const uint32_t *path, size_t path_length, struct bytes data,
                  struct builder *json, struct error *error) {
    const struct pb_schema *schema = compiled;
    const struct pb_message *const *choices = schema->top, *type = NULL;
    size_t count = schema->top_count;
    for (size_t level = 0; level < MAX(path_length, 1); level++) {
        uint32_t index = path_length > 0 ? path[level] : 0;
        if (index >= count) {
            return error_set(error, "the record names a message that %s does not have",
                             type != NULL ? type->full_name : "its schema");
        }
        type = choices[index];
        choices = type->nested;
        count = type->nested_count;
    }
    return pb_print(schema, type, data, json, error);
}

static struct decoder loaded;
static struct error why_not;

static void load(void) {
    char *path = bundled_plugin("protobuf.so");
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct pb_linker *linker = library != NULL ? dlsym(library, NAME_OF(PB_LINKER)) : NULL;
    if (linker != NULL) {
        loaded = (struct decoder){linker->link, decode, linker->free};
    } else {
        error_set(&why_not,
                  "cannot load the Protobuf decoder: %s; install libprotobuf and the protobuf.so "
                  "that came with this weir, then restart",
                  dlerror());
    }
    free(path);
}

const struct decoder *protobuf_decoder(struct error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (loaded.decode == NULL) {
        *error = why_not;
        return NULL;
    }
    return &loaded;
}
