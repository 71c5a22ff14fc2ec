/* Not a handler: with LD_PRELOAD, this stands for a decoder that crashes on a record. It ends the
 * process that is about to send the JSON string "deadly", which only decoding puts in quotes. */
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#define DEADLY "\"deadly\""

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
__attribute__((visibility("default"))) ssize_t send(int socket, const void *data, size_t size,
                                                    int flags) {
    if (memmem(data, size, DEADLY, strlen(DEADLY)) != NULL) {
        raise(SIGKILL);
    }
    return sendto(socket, data, size, flags, NULL, 0);
}
