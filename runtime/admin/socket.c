/* The default path ignores TMPDIR and XDG_RUNTIME_DIR on purpose: a service and the shell that asks
 * about it rarely agree on them. */
#include "admin/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define DIRECTORY_SIZE 32
#define LOCK_TRIES 100
#define LOCK_PAUSE_US 10000

static void default_directory(char directory[DIRECTORY_SIZE]) {
    snprintf(directory, DIRECTORY_SIZE, "/tmp/weir-%u", geteuid());
}

static int default_address(const struct config *config, struct sockaddr_un *address,
                           struct error *error) {
    char directory[DIRECTORY_SIZE];
    default_directory(directory);
    struct stat file;
    if (lstat(directory, &file) == 0 &&
        (!S_ISDIR(file.st_mode) || file.st_uid != geteuid() || (file.st_mode & 077) != 0)) {
        return error_set(error,
                         "%s is not a directory that only this user can reach; remove it, or set "
                         "[admin] socket to another path",
                         directory);
    }
    const char *group = config->lanes[LANE_MAIN].group;
    const char *listen = config->admin_listen != NULL ? config->admin_listen : "off";
    uint64_t name = XXH64(group, strlen(group), XXH64(listen, strlen(listen), 0));
    snprintf(address->sun_path, sizeof address->sun_path, "%s/%016" PRIx64 ".sock", directory,
             name);
    return 0;
}

int socket_address(const struct config *config, struct sockaddr_un *address, struct error *error) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (config->admin_socket == NULL) {
        return default_address(config, address, error);
    }
    size_t length = strlen(config->admin_socket);
    if (length >= sizeof address->sun_path) {
        return error_set(error,
                         "[admin] socket is %zu bytes long and a socket's path can have %zu; "
                         "choose a shorter one than %s",
                         length, sizeof address->sun_path - 1, config->admin_socket);
    }
    memcpy(address->sun_path, config->admin_socket, length);
    return 0;
}

static int cannot_listen(const struct sockaddr_un *address, int cause, struct error *error) {
    return error_set(error,
                     "cannot create the admin socket %s: %s; set [admin] socket to a path in a "
                     "directory that exists and is writable",
                     address->sun_path, strerror(cause));
}

/* Between bind and listen a new socket looks stale, so instances that start together take turns.
 * Returns a descriptor that holds the lock until it is closed. */
static int lock_directory(const struct sockaddr_un *address, struct error *error) {
    struct sockaddr_un copy = *address;
    int directory = open(dirname(copy.sun_path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) {
        return cannot_listen(address, errno, error);
    }
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (flock(directory, LOCK_EX | LOCK_NB) == 0) {
            return directory;
        }
        usleep(LOCK_PAUSE_US);
    }
    close(directory);
    return error_set(error,
                     "cannot lock the directory of the admin socket %s; set [admin] socket to a "
                     "path in a local directory that no other program locks",
                     address->sun_path);
}

/* 0 if something listens there, or else the errno that says why not. */
static int probe(const struct sockaddr_un *address) {
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0) {
        return errno;
    }
    bool alive = connect(descriptor, (const struct sockaddr *)address, sizeof *address) == 0 ||
                 errno == EAGAIN;
    int cause = alive ? 0 : errno;
    close(descriptor);
    return cause;
}

static int remove_stale(const struct sockaddr_un *address, struct error *error) {
    const char *path = address->sun_path;
    struct stat file;
    if (lstat(path, &file) != 0) {
        return 0;
    }
    if (!S_ISSOCK(file.st_mode)) {
        return error_set(
            error, "%s exists and is not a socket; move it, or set [admin] socket to another path",
            path);
    }
    int cause = probe(address);
    if (cause == 0) {
        return error_set(error,
                         "another instance is using the admin socket %s; give each its own with "
                         "[admin] socket or WEIR_ADMIN_SOCKET",
                         path);
    }
    if (cause == ECONNREFUSED) {
        cause = unlink(path) == 0 ? 0 : errno;
    }
    return cause == 0 || cause == ENOENT ? 0 : cannot_listen(address, cause, error);
}

static int bind_and_listen(struct listener *listener, struct error *error) {
    const struct sockaddr_un *address = &listener->address;
    struct stat file;
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0) {
        return cannot_listen(address, errno, error);
    }
    /* Nobody can connect before listen, so the mode that the umask gives until then is harmless. */
    if (bind(descriptor, (const struct sockaddr *)address, sizeof *address) != 0 ||
        chmod(address->sun_path, 0600) != 0 || lstat(address->sun_path, &file) != 0 ||
        listen(descriptor, SOMAXCONN) != 0) {
        cannot_listen(address, errno, error);
        close(descriptor);
        return -1;
    }
    listener->descriptor = descriptor;
    listener->device = file.st_dev;
    listener->inode = file.st_ino;
    return 0;
}

int socket_listen(struct listener *listener, const struct config *config, struct error *error) {
    if (config->admin_socket == NULL) {
        char directory[DIRECTORY_SIZE];
        default_directory(directory);
        if (mkdir(directory, 0700) != 0 && errno != EEXIST) {
            return error_set(error,
                             "cannot create %s for the admin socket: %s; set [admin] socket to a "
                             "path in a writable directory",
                             directory, strerror(errno));
        }
    }
    if (socket_address(config, &listener->address, error) != 0) {
        return -1;
    }
    int lock = lock_directory(&listener->address, error);
    if (lock < 0) {
        return -1;
    }
    int result = remove_stale(&listener->address, error);
    if (result == 0) {
        result = bind_and_listen(listener, error);
    }
    close(lock);
    return result;
}

void socket_close(struct listener *listener) {
    struct stat file;
    if (lstat(listener->address.sun_path, &file) == 0 && file.st_dev == listener->device &&
        file.st_ino == listener->inode) {
        unlink(listener->address.sun_path);
    }
    close(listener->descriptor);
}
