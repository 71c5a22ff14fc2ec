#include "base/freelist.h"

#include "base/alloc.h"

#define KEPT_BYTES_MAX ((size_t)1024 * 1024)
#define GRAIN ((size_t)64)
/* ASan must see each block freed. */
#ifdef WITH_ASAN
#define BLOCK_MAX 0
#else
#define BLOCK_MAX 2048
#endif

struct free_block {
    struct free_block *next;
};

static struct free_block *by_size[BLOCK_MAX / GRAIN + 1];
static size_t kept_bytes;

void *freelist_take(size_t size) {
    if (size > BLOCK_MAX) {
        return xmalloc(size);
    }
    size_t grains = howmany(size, GRAIN);
    struct free_block *head = by_size[grains];
    if (head == NULL) {
        return xmalloc(grains * GRAIN);
    }
    by_size[grains] = head->next;
    kept_bytes -= grains * GRAIN;
    return head;
}

/* Frees every size, or blocks of sizes no longer in use would fill the limit for good. */
static void free_all(void) {
    for (size_t i = 0; i < COUNT_OF(by_size); i++) {
        for (struct free_block *head; (head = by_size[i]) != NULL; free(head)) {
            by_size[i] = head->next;
        }
    }
    kept_bytes = 0;
}

void freelist_give(void *block, size_t size) {
    if (size > BLOCK_MAX) {
        free(block);
        return;
    }
    size_t grains = howmany(size, GRAIN);
    if (kept_bytes + grains * GRAIN > KEPT_BYTES_MAX) {
        free_all();
    }
    struct free_block *head = block;
    head->next = by_size[grains];
    by_size[grains] = head;
    kept_bytes += grains * GRAIN;
}
