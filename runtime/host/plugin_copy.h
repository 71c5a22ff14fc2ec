/* A pool's own copy of its plugin: a sealed file in memory, which all its hosts load. The first
 * host fills it in, so the poll thread never waits for a disk. */
#ifndef WEIR_HOST_PLUGIN_COPY_H
#define WEIR_HOST_PLUGIN_COPY_H

#include "base/error.h"

/* Copies the file at `path` into `image_fd` and seals it, unless that has been done. */
int plugin_copy_make(int image_fd, const char *path, struct error *error);

#endif
