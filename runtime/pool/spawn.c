/* A host inherits the environment, standard output and standard error, and nothing else. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <unistd.h>

#include "pool/internal.h"

static const char *program = "/proc/self/exe";

void spawn_set_program(const char *path) {
    program = path;
}

/* Signals stay blocked until the host has chosen which to ignore. */
static void describe_process(posix_spawnattr_t *attributes) {
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_init(attributes);
    posix_spawnattr_setsigmask(attributes, &all);
    posix_spawnattr_setsigdefault(attributes, &all);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                             POSIX_SPAWN_SETPGROUP);
}

/* Each descriptor goes by way of a higher number, since it may sit where another belongs. */
static int describe_files(posix_spawn_file_actions_t *actions, const int *fds, int count) {
    int spare = HOST_FD_END;
    for (int i = 0; i < count; i++) {
        spare = MAX(spare, fds[i] + 1);
    }
    int cause = posix_spawn_file_actions_init(actions);
    for (int i = 0; i < count && cause == 0; i++) {
        cause = posix_spawn_file_actions_adddup2(actions, fds[i], spare + i);
    }
    for (int i = 0; i < count && cause == 0; i++) {
        cause = posix_spawn_file_actions_adddup2(actions, spare + i, HOST_SOCKET_FD + i);
    }
    if (cause == 0) {
        cause = posix_spawn_file_actions_addclosefrom_np(actions, HOST_FD_END);
    }
    if (cause == 0) {
        cause = posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    }
    return cause;
}

pid_t spawn_host(const char *lane_name, int socket_fd, int memory_fd, int wakeup_fd, int image_fd) {
    const int fds[] = {socket_fd, memory_fd, wakeup_fd, image_fd};
    char *const arguments[] = {"weir", "host", (char *)lane_name, NULL};
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t actions;
    pid_t pid = -1;

    describe_process(&attributes);
    int cause = describe_files(&actions, fds, COUNT_OF(fds));
    if (cause == 0) {
        cause = posix_spawn(&pid, program, &actions, &attributes, arguments, environ);
    }
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = cause;
    return cause == 0 ? pid : -1;
}
