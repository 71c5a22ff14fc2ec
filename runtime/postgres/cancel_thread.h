/* Cancels whatever a connection runs, again and again, since a request that arrives between two
 * statements is ignored. It has a thread of its own because each request waits for the server.
 *
 * The non-blocking cancel needs libpq 17, and weir must build with Debian 12's libpq 15. */
#ifndef WEIR_POSTGRES_CANCEL_THREAD_H
#define WEIR_POSTGRES_CANCEL_THREAD_H

#include <libpq-fe.h>
#include <stdbool.h>

struct cancel_thread;

/* Takes the key. NULL if no thread can be started, which leaves it to statement_timeout. */
struct cancel_thread *cancel_thread_start(PGcancel *key);
/* Waits briefly for a request that is on its way. One may still arrive, so the connection must
 * never serve another record. False if a request has not been answered. */
bool cancel_thread_stop(struct cancel_thread *cancel_thread);

#endif
