#include "host/image.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "host/origin.h"
#include "host/plugin.h"

#define SEALS (F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL)

int image_create(void) {
    return memfd_create("weir-plugin", MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

static int copy_file(int image_fd, const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return -1;
    }
    ssize_t copied;
    do {
        copied = sendfile(image_fd, fd, NULL, INT_MAX);
    } while (copied > 0);
    int cause = errno;
    close(fd);
    errno = cause;
    return (int)copied;
}

int image_fill(int image_fd, const char *path, struct error *error) {
    if (fcntl(image_fd, F_GET_SEALS) & F_SEAL_WRITE) {
        return 0;
    }
    if (plugin_check_file(path, error) != 0) {
        return -1;
    }
    /* Past the limit on file size, a write should fail and not end the process. */
    sighandler_t usual = signal(SIGXFSZ, SIG_IGN);
    bool copied = copy_file(image_fd, path) == 0 && origin_pin(image_fd, path) == 0;
    signal(SIGXFSZ, usual);
    if (!copied || fcntl(image_fd, F_ADD_SEALS, SEALS) != 0) {
        return error_set(error,
                         "cannot copy the handler %s into memory: %s; check the file, and the "
                         "limits on memory and file size",
                         path, strerror(errno));
    }
    return 0;
}
