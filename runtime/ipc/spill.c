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

static off_t end_of(struct file_range range) {
    return range.offset + (off_t)range.size;
}

int64_t spill_least_limit(size_t mapped_size) {
    return (int64_t)(mapped_size + EMITS_SIZE_MAX) + LEAST_SPARE;
}

struct spill_area spill_plan(size_t mapped_size, uint32_t slot_count, int64_t file_limit) {
    size_t spare = (size_t)MIN(file_limit - (int64_t)(mapped_size + EMITS_SIZE_MAX), MOST_SPARE);
    size_t eighth_pages = spare / 8 / page_size();
    struct spill_area spill = {.payload = {(off_t)mapped_size, eighth_pages * page_size()}};
    spill.overflow = (struct file_range){end_of(spill.payload), EMITS_SIZE_MAX};
    spill.records = (struct file_range){end_of(spill.overflow), 6 * eighth_pages * page_size()};
    spill.first_share = (struct file_range){
        end_of(spill.records), MIN(eighth_pages / slot_count * page_size(), EMITS_SIZE_MAX)};
    return spill;
}

bool spill_overflows(const struct spill_area *spill, size_t emits_size) {
    return emits_size > spill->first_share.size;
}

struct file_range spill_range_for_emits(const struct spill_area *spill, uint32_t slot,
                                        size_t size) {
    struct file_range share = spill->first_share;
    share.offset += (off_t)(slot * share.size);
    return spill_overflows(spill, size) ? spill->overflow : share;
}

bool spill_place_record(const struct spill_area *spill, struct list *spilled_records,
                        struct spilled_record *place, size_t size) {
    struct file_range wanted = {spill->records.offset, roundup(size, page_size())};
    struct list *next = spilled_records->next;
    for (; next != spilled_records; next = next->next) {
        struct file_range taken = CONTAINER_OF(next, struct spilled_record, link)->range;
        if (end_of(wanted) <= taken.offset) {
            break;
        }
        wanted.offset = end_of(taken);
    }
    if (end_of(wanted) > end_of(spill->records)) {
        return false;
    }
    place->range = wanted;
    list_append(next, &place->link);
    return true;
}

void spill_discard(int fd, struct file_range range) {
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, range.offset, (off_t)range.size);
}
