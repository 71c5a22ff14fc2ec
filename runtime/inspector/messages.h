/* What a lane and its inspector send each other over a stream socket. Both are the same binary, so
 * none of it has a version. A message is a head and then items, each a size and that many bytes. */
#ifndef WEIR_INSPECTOR_MESSAGES_H
#define WEIR_INSPECTOR_MESSAGES_H

#include "base/builder.h"
#include "core/record.h"

enum message_kind {
    /* From the lane. */
    MESSAGE_SETTINGS, /* each key and value of [schema] */
    MESSAGE_POINTERS, /* those into the key, a null, and those into the value */
    MESSAGE_RECORD,   /* topic, key, value, and the name and value of each header about schemas */
    /* From the inspector. Each record gets one of the first three, in order. */
    MESSAGE_DONE,  /* for the key and then the value: its decoded form, and its findings */
    MESSAGE_BAD,   /* why */
    MESSAGE_WAITS, /* why, or null */
    MESSAGE_NEWS,
};

struct message_head {
    uint64_t kind;
    uint64_t size; /* of the items */
};

/* Returns where it starts, for message_end. */
size_t message_begin(struct builder *out, enum message_kind kind);
void message_add(struct builder *out, struct bytes item);
/* With its NUL. It may be NULL. */
void message_add_text(struct builder *out, const char *text);
void message_end(struct builder *out, size_t start);

/* Takes a whole message off the input. False if it holds none yet. */
bool message_take(struct bytes *input, struct message_head *head, struct bytes *items);
/* Both give null if the items have run out, or make no sense. */
struct bytes message_next(struct bytes *items);
const char *message_next_text(struct bytes *items);

/* Keeps only the last `size` bytes, and gives back what a huge message took. */
void messages_keep_rest(struct builder *buffer, size_t size);

#endif
