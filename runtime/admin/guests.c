#include "admin/guests.h"

#include "base/alloc.h"

static void seat(struct guests *guests, struct guest *guest, enum guest_kind kind) {
    guest->kind = kind;
    list_append(&guests->by_age[kind], &guest->link);
    guests->counts[kind]++;
}

static void unseat(struct guests *guests, struct guest *guest) {
    list_remove(&guest->link);
    guests->counts[guest->kind]--;
}

void guests_init(struct guests *guests) {
    for (size_t kind = 0; kind < GUEST_KINDS; kind++) {
        list_init(&guests->by_age[kind]);
        guests->counts[kind] = 0;
    }
}

struct guest *guests_make_room(struct guests *guests, size_t limit) {
    size_t passing = guests->counts[GUEST_PASSING], waiting = guests->counts[GUEST_WAITING];
    if (passing + waiting < limit) {
        return NULL;
    }
    struct list *line = &guests->by_age[waiting > passing ? GUEST_WAITING : GUEST_PASSING];
    struct guest *oldest = CONTAINER_OF(line->next, struct guest, link);
    unseat(guests, oldest);
    oldest->dismissed = true;
    return oldest;
}

struct guest *guests_admit(struct guests *guests, int descriptor) {
    struct guest *guest = xcalloc(1, sizeof *guest);
    guest->descriptor = descriptor;
    seat(guests, guest, GUEST_PASSING);
    return guest;
}

void guests_renew(struct guests *guests, struct guest *guest, enum guest_kind kind) {
    if (!guest->dismissed) {
        unseat(guests, guest);
        seat(guests, guest, kind);
    }
}

void guests_forget(struct guests *guests, struct guest *guest) {
    if (!guest->dismissed) {
        unseat(guests, guest);
    }
    free(guest);
}
