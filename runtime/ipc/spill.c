#include "ipc/spill.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/emits.h"

/* For all but the overflow. */
#define LEAST_SPARE ((int64_t)16 << 20)
#define MOST_SPARE ((int64_t)1 << 48)

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t whole_pages(size_t size) {
    return roundup(size, page_size());
}

static off_t end_of(struct extent extent) {
    return extent.offset + (off_t)extent.size;
}

int64_t extents_least_limit(size_t mapped_size) {
    return (int64_t)(mapped_size + EMITS_SIZE_MAX) + LEAST_SPARE;
}

struct extents extents_plan(size_t mapped_size, uint32_t slot_count, int64_t file_limit) {
    size_t spare = (size_t)MIN(file_limit - (int64_t)(mapped_size + EMITS_SIZE_MAX), MOST_SPARE);
    size_t eighth_pages = spare / 8 / page_size();
    struct extents extents = {.mail = {(off_t)mapped_size, eighth_pages * page_size()}};
    extents.overflow = (struct extent){end_of(extents.mail), EMITS_SIZE_MAX};
    extents.records = (struct extent){end_of(extents.overflow), 6 * eighth_pages * page_size()};
    extents.first_share = (struct extent){
        end_of(extents.records), MIN(eighth_pages / slot_count * page_size(), EMITS_SIZE_MAX)};
    return extents;
}

bool extents_overflow(const struct extents *extents, size_t emits_size) {
    return emits_size > extents->first_share.size;
}

struct extent extents_for_emits(const struct extents *extents, uint32_t slot, size_t size) {
    struct extent share = extents->first_share;
    share.offset += (off_t)(slot * share.size);
    return extents_overflow(extents, size) ? extents->overflow : share;
}

bool extents_find_berth(const struct extents *extents, struct list *berths, struct berth *berth,
                        size_t size) {
    struct extent wanted = {extents->records.offset, whole_pages(size)};
    struct list *next = berths->next;
    for (; next != berths; next = next->next) {
        struct extent taken = CONTAINER_OF(next, struct berth, link)->extent;
        if (end_of(wanted) <= taken.offset) {
            break;
        }
        wanted.offset = end_of(taken);
    }
    if (end_of(wanted) > end_of(extents->records)) {
        return false;
    }
    berth->extent = wanted;
    list_append(next, &berth->link);
    return true;
}

void extent_discard(int fd, struct extent extent) {
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, extent.offset, (off_t)extent.size);
}
