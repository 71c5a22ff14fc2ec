/* Lets a copy of a shared object find the libraries that lie beside the original. */
#ifndef WEIR_HOST_ORIGIN_H
#define WEIR_HOST_ORIGIN_H

/* Rewrites $ORIGIN, in the search paths and library names of the copy in `fd`, as the folder of
 * `path`. A file that is no shared object for this machine is left for the loader to refuse.
 * Returns -1 and sets errno on failure. */
int origin_pin(int fd, const char *path);

#endif
