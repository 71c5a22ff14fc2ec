#include "tests/support/e2e/segments.h"

#include <endian.h>
#include <fcntl.h>
#include <unistd.h>

#include "tests/support/e2e/scenario.h"

/* A batch starts with its first offset and the length of the rest. */
#define LENGTH_AT 8
#define PREAMBLE_SIZE 12

struct batch {
    int file;
    off_t start, end;
};

static struct batch find_batch(const char *topic, int partition, int64_t offset) {
    const char *name = formatted("broker/data/%s-%d/%020d.log", topic, partition, 0);
    struct batch batch = {.file = open(in_folder(name), O_RDWR | O_CLOEXEC)};
    uint64_t first;
    do {
        uint32_t length;
        batch.start = batch.end;
        ck_assert_msg(pread(batch.file, &first, sizeof first, batch.start) == sizeof first &&
                          pread(batch.file, &length, sizeof length, batch.start + LENGTH_AT) ==
                              sizeof length,
                      "no batch of %s starts at that offset", name);
        batch.end = batch.start + PREAMBLE_SIZE + be32toh(length);
    } while ((int64_t)be64toh(first) != offset);
    return batch;
}

void cut_log(const char *topic, int partition, int64_t offset) {
    struct batch batch = find_batch(topic, partition, offset);
    ck_assert_int_eq(ftruncate(batch.file, batch.start), 0);
    close(batch.file);
}

void flip_bit(const char *topic, int partition, int64_t offset) {
    struct batch batch = find_batch(topic, partition, offset);
    off_t at = batch.end - 2; /* the last byte counts the record's headers */
    char byte;
    ck_assert_int_eq(pread(batch.file, &byte, 1, at), 1);
    byte ^= 1;
    ck_assert_int_eq(pwrite(batch.file, &byte, 1, at), 1);
    close(batch.file);
}
