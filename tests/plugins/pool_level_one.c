/* A plugin as another language would write it: from the numbers of the first level, without the
 * header. Its table stops after `handle`, and what follows in memory is not a table's. */
#include <stddef.h>
#include <stdint.h>

struct host {
    uint32_t size, level;
    void *unused[4];
    void (*error)(void *call, const char *text, size_t size);
};

struct table {
    uint32_t size, level;
    int32_t (*handle)(void *call, const void *record, void *state);
    const char *beyond;
};

static int32_t handle(void *call, const void *record, void *state) {
    (void)record, (void)state;
    (*(const struct host **)call)->error(call, "level one, and more", 9);
    return 3;
}

__attribute__((visibility("default"))) const struct table *weir_plugin_v1(void);

const struct table *weir_plugin_v1(void) {
    static const struct table table = {offsetof(struct table, beyond), 1, handle, "not a hook"};
    return &table;
}
