/* Where the admin socket lives, and who may have its name. */
#ifndef WEIR_ADMIN_SOCKET_H
#define WEIR_ADMIN_SOCKET_H

#include <sys/types.h>
#include <sys/un.h>

#include "base/error.h"
#include "config/config.h"

struct listener {
    int descriptor; /* non-blocking and close-on-exec */
    struct sockaddr_un address;
    dev_t device; /* of the socket file, so that a successor's is never removed */
    ino_t inode;
};

/* [admin] socket, or the default path. Fails if the default's directory exists but is not private
 * to this user. */
int socket_address(const struct config *config, struct sockaddr_un *address, struct error *error);

/* Replaces a socket that nobody listens on, and nothing else. */
int socket_listen(struct listener *listener, const struct config *config, struct error *error);
void socket_close(struct listener *listener);

#endif
