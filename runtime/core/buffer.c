#include "core/buffer.h"

#include "base/util.h"

static struct load borrowed(const struct buffer *buffer, struct load share) {
    return (struct load){MAX(0, share.records - buffer->reserve.records),
                         MAX(0, share.bytes - buffer->reserve.bytes)};
}

static void account(struct buffer *buffer, int sign, struct load share) {
    load_add(&buffer->used, sign, share);
    load_add(&buffer->lent, sign, borrowed(buffer, share));
}

void buffer_divide(struct buffer *buffer, int64_t partitions) {
    int64_t parts = 2 * MAX(partitions, 1);
    *buffer = (struct buffer){
        .limit = buffer->limit,
        .reserve = {MAX(1, buffer->limit.records / parts), MAX(1, buffer->limit.bytes / parts)},
    };
}

void buffer_enter(struct buffer *buffer, struct load share) {
    account(buffer, 1, share);
}

void buffer_count(struct buffer *buffer, struct load *share, int sign, int64_t bytes) {
    account(buffer, -1, *share);
    load_add(share, sign, (struct load){1, bytes});
    account(buffer, 1, *share);
}

bool buffer_has_room(const struct buffer *buffer, struct load share) {
    if (share.records == 0) {
        return true;
    }
    const struct load *limit = &buffer->limit;
    return buffer->used.records < limit->records && buffer->used.bytes < limit->bytes &&
           (share.records < buffer->reserve.records || buffer->lent.records < limit->records / 2) &&
           (share.bytes < buffer->reserve.bytes || buffer->lent.bytes < limit->bytes / 2);
}

bool buffer_has_room_after(const struct buffer *buffer, struct load share, struct load more) {
    struct buffer then = *buffer;
    account(&then, -1, share);
    load_add(&share, 1, more);
    account(&then, 1, share);
    return buffer_has_room(&then, share);
}

bool buffer_is_crowded(const struct buffer *buffer, struct load stuck) {
    return 2 * stuck.records > buffer->reserve.records || 2 * stuck.bytes > buffer->reserve.bytes;
}
