#include "base/bundle.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"

char *bundled_plugin(const char *name) {
    char program[PATH_MAX] = "";
    const char *folder =
        readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? dirname(program) : ".";
    char *built = xasprintf("%s/handlers/%s", folder, name);
    if (access(built, F_OK) == 0) {
        return built;
    }
    free(built);
    return xasprintf("%s/../lib/weir/%s", folder, name);
}
