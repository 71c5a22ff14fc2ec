/* Starts host processes. */
#ifndef WEIR_POOL_SPAWN_H
#define WEIR_POOL_SPAWN_H

#include <sys/types.h>

/* Hosts are this very binary, even if its file has been replaced. A program that is not weir, such
 * as a test, names weir here before it starts a pool. */
void spawn_set_program(const char *path);

/* The host leads a process group of its own. Returns its id, or -1 with errno set. */
pid_t spawn_host(const char *lane_name, int socket_fd, int memory_fd, int wakeup_fd, int image_fd);

#endif
