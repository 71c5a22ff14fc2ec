/* An intrusive, circular, doubly linked list. A head and a link are the same type, and a link
 * that is in no list points at itself. */
#ifndef WEIR_BASE_LIST_H
#define WEIR_BASE_LIST_H

#include <stdbool.h>

#include "base/util.h"

struct list {
    struct list *previous, *next;
};

/* Declares `link` and visits every link of a list. The body may remove the current one. */
#define LIST_EACH(link, head)                                                                      \
    for (struct list * (link) = (head)->next, *link##_next = (link)->next; (link) != (head);       \
         (link) = link##_next, link##_next = (link)->next)

static inline void list_init(struct list *head) {
    head->previous = head;
    head->next = head;
}

static inline bool list_is_empty(const struct list *head) {
    return head->next == head;
}

static inline void list_append(struct list *head, struct list *link) {
    link->previous = head->previous;
    link->next = head;
    head->previous->next = link;
    head->previous = link;
}

/* Harmless on a link that is in no list. */
static inline void list_remove(struct list *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

static inline void list_move_to_end(struct list *head, struct list *link) {
    list_remove(link);
    list_append(head, link);
}

/* Turns the list so that `link` is its last. */
static inline void list_rotate_past(struct list *head, struct list *link) {
    list_remove(head);
    list_append(link->next, head);
}

#endif
