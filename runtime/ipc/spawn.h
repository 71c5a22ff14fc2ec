/* Starts this very binary again, even if its file has been replaced. */
#ifndef WEIR_IPC_SPAWN_H
#define WEIR_IPC_SPAWN_H

#include <sys/types.h>

/* The number that the first descriptor has in the child. */
#define SPAWN_FIRST_FD 3

/* A program that is not weir, such as a test, names weir here first. */
void spawn_set_program(const char *path);

/* Runs `weir COMMAND LABEL`, with all signals blocked. It inherits the environment, standard output
 * and error, these descriptors, and nothing else. Returns -1 and sets errno on failure. */
pid_t spawn_weir(const char *command, const char *label, const int *fds, int count);

#endif
