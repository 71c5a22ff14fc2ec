/* Chooses which connection of the HTTP port to close when the port is full. A new connection is
 * always accepted, since it may be a health probe. No I/O and no locking. */
#ifndef WEIR_ADMIN_CONNECTION_LIMIT_H
#define WEIR_ADMIN_CONNECTION_LIMIT_H

#include "base/list.h"

enum peer_kind {
    PEER_ORDINARY,
    PEER_WAITING, /* for the end of a drain, which may take long */
    PEER_KINDS,
};

struct web_peer {
    struct list link;
    int descriptor;
    enum peer_kind kind;
    bool evicted; /* it no longer counts, and is to be closed */
};

struct connection_limit {
    struct list by_age[PEER_KINDS];
    size_t counts[PEER_KINDS];
};

void connection_limit_init(struct connection_limit *connections);
/* If there are `limit` connections, evicts and returns the oldest of the more numerous kind, so
 * that neither kind can crowd out the other. Otherwise NULL. */
struct web_peer *connection_limit_make_room(struct connection_limit *connections, size_t limit);
struct web_peer *connection_limit_add(struct connection_limit *connections, int descriptor);
/* Makes the peer the newest of that kind, unless it has been evicted. */
void connection_limit_renew(struct connection_limit *connections, struct web_peer *peer,
                            enum peer_kind kind);
/* Frees the peer. */
void connection_limit_remove(struct connection_limit *connections, struct web_peer *peer);

#endif
