#include "inspector/messages.h"

#include "base/alloc.h"

#define NULL_SIZE UINT64_MAX
#define USUAL_CAPACITY ((size_t)1024 * 1024)

size_t message_begin(struct builder *out, enum message_kind kind) {
    size_t start = out->size;
    builder_add(out, &(struct message_head){.kind = kind}, sizeof(struct message_head));
    return start;
}

void message_add(struct builder *out, struct bytes item) {
    uint64_t size = item.data != NULL ? item.size : NULL_SIZE;
    builder_add(out, &size, sizeof size);
    if (item.data != NULL) {
        builder_add(out, item.data, item.size);
    }
}

void message_add_text(struct builder *out, const char *text) {
    message_add(out, (struct bytes){text, text != NULL ? strlen(text) + 1 : 0});
}

void message_end(struct builder *out, size_t start) {
    uint64_t size = out->size - start - sizeof(struct message_head);
    memcpy(out->data + start + offsetof(struct message_head, size), &size, sizeof size);
}

static struct bytes take(struct bytes *from, size_t size) {
    struct bytes taken = {from->data, size};
    *from = (struct bytes){(const char *)from->data + size, from->size - size};
    return taken;
}

bool message_take(struct bytes *input, struct message_head *head, struct bytes *items) {
    if (input->size < sizeof *head) {
        return false;
    }
    memcpy(head, input->data, sizeof *head);
    if (head->size > input->size - sizeof *head) {
        return false;
    }
    take(input, sizeof *head);
    *items = take(input, head->size);
    return true;
}

struct bytes message_next(struct bytes *items) {
    uint64_t size = NULL_SIZE;
    if (items->size >= sizeof size) {
        memcpy(&size, take(items, sizeof size).data, sizeof size);
    }
    return size <= items->size ? take(items, size) : (struct bytes){0};
}

const char *message_next_text(struct bytes *items) {
    struct bytes item = message_next(items);
    return item.size > 0 && ((const char *)item.data)[item.size - 1] == '\0' ? item.data : NULL;
}

void messages_keep_rest(struct builder *buffer, size_t size) {
    if (size > 0 && size < buffer->size) {
        memmove(buffer->data, buffer->data + buffer->size - size, size);
    }
    buffer->size = size;
    if (size == 0 && buffer->capacity > USUAL_CAPACITY) {
        free(buffer->data);
        *buffer = (struct builder){0};
    }
}
