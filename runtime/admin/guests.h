/* Which of the port's connections gives way when it is full. A probe needs its place only for a
 * moment, so it is always let in. No I/O and no locking. */
#ifndef WEIR_ADMIN_GUESTS_H
#define WEIR_ADMIN_GUESTS_H

#include "base/list.h"

enum guest_kind {
    GUEST_PASSING,
    GUEST_WAITING, /* for the end of a drain, which rightly takes long */
    GUEST_KINDS,
};

struct guest {
    struct list link;
    int descriptor;
    enum guest_kind kind;
    bool dismissed; /* it has lost its place, and is to be closed */
};

struct guests {
    struct list by_age[GUEST_KINDS];
    size_t counts[GUEST_KINDS];
};

void guests_init(struct guests *guests);
/* If there are `limit`, dismisses and returns the oldest of the more numerous kind, so that neither
 * kind can crowd out the other. Otherwise NULL. */
struct guest *guests_make_room(struct guests *guests, size_t limit);
struct guest *guests_admit(struct guests *guests, int descriptor);
/* Makes it the youngest of that kind, unless it has been dismissed. */
void guests_renew(struct guests *guests, struct guest *guest, enum guest_kind kind);
/* Frees it. */
void guests_forget(struct guests *guests, struct guest *guest);

#endif
