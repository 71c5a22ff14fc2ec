#include "admin/connection_limit.h"

#include "base/alloc.h"

static void link_peer(struct connection_limit *connections, struct web_peer *peer,
                      enum peer_kind kind) {
    peer->kind = kind;
    list_append(&connections->by_age[kind], &peer->link);
    connections->counts[kind]++;
}

static void unlink_peer(struct connection_limit *connections, struct web_peer *peer) {
    list_remove(&peer->link);
    connections->counts[peer->kind]--;
}

void connection_limit_init(struct connection_limit *connections) {
    for (size_t kind = 0; kind < PEER_KINDS; kind++) {
        list_init(&connections->by_age[kind]);
        connections->counts[kind] = 0;
    }
}

struct web_peer *connection_limit_make_room(struct connection_limit *connections, size_t limit) {
    size_t ordinary = connections->counts[PEER_ORDINARY],
           waiting = connections->counts[PEER_WAITING];
    if (ordinary + waiting < limit) {
        return NULL;
    }
    struct list *line = &connections->by_age[waiting > ordinary ? PEER_WAITING : PEER_ORDINARY];
    struct web_peer *oldest = CONTAINER_OF(line->next, struct web_peer, link);
    unlink_peer(connections, oldest);
    oldest->evicted = true;
    return oldest;
}

struct web_peer *connection_limit_add(struct connection_limit *connections, int descriptor) {
    struct web_peer *peer = xcalloc(1, sizeof *peer);
    peer->descriptor = descriptor;
    link_peer(connections, peer, PEER_ORDINARY);
    return peer;
}

void connection_limit_renew(struct connection_limit *connections, struct web_peer *peer,
                            enum peer_kind kind) {
    if (!peer->evicted) {
        unlink_peer(connections, peer);
        link_peer(connections, peer, kind);
    }
}

void connection_limit_remove(struct connection_limit *connections, struct web_peer *peer) {
    if (!peer->evicted) {
        unlink_peer(connections, peer);
    }
    free(peer);
}
