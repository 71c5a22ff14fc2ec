/* A pool's own copy of its plugin: a sealed file in memory, which all its hosts load. The first
 * host fills it in, so the poll thread never waits for a disk. */
#ifndef WEIR_HOST_IMAGE_H
#define WEIR_HOST_IMAGE_H

#include "base/error.h"

/* An empty image. Returns -1 and sets errno on failure. */
int image_create(void);

/* Copies the file at `path` into the image and seals it, unless that has been done. */
int image_fill(int image_fd, const char *path, struct error *error);

#endif
