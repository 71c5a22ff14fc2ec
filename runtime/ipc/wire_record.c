/* A parcel is a label and then fields: topic, key, value, and each header's name and value. A field
 * is its size, its bytes and a NUL, padded so that the next one is aligned. Only the parent can
 * write a parcel, so the host believes it. */
#include "ipc/wire_record.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"

#define NULL_SIZE UINT64_MAX

struct label {
    int64_t offset, timestamp_ms;
    int32_t partition, attempt;
    uint64_t header_count;
    struct identity identity;
};

static struct bytes text_bytes(const char *text) {
    return (struct bytes){text, strlen(text)};
}

static size_t field_size(struct bytes bytes) {
    return sizeof(uint64_t) + (bytes.data == NULL ? 0 : roundup(bytes.size + 1, sizeof(uint64_t)));
}

static unsigned char *put_field(unsigned char *out, struct bytes bytes) {
    uint64_t size = bytes.data == NULL ? NULL_SIZE : bytes.size;
    memcpy(out, &size, sizeof size);
    if (bytes.data != NULL) {
        memcpy(out + sizeof size, bytes.data, bytes.size);
        out[sizeof size + bytes.size] = '\0';
    }
    return out + field_size(bytes);
}

static weir_bytes take_field(const unsigned char **in) {
    uint64_t size;
    memcpy(&size, *in, sizeof size);
    struct bytes bytes = {0};
    if (size != NULL_SIZE) {
        bytes = (struct bytes){*in + sizeof size, size};
    }
    *in += field_size(bytes);
    return (weir_bytes){bytes.data, bytes.size};
}

size_t parcel_size(const struct record *record) {
    size_t size = sizeof(struct label) + field_size(text_bytes(record->topic)) +
                  field_size(record->key) + field_size(record->value);
    for (size_t i = 0; i < record->header_count; i++) {
        size += field_size(text_bytes(record->headers[i].name));
        size += field_size(record->headers[i].value);
    }
    return size;
}

static void put_record(unsigned char *out, const struct record *record, int32_t attempt) {
    struct label label = {record->offset, record->timestamp_ms, record->partition,
                          attempt,        record->header_count, record->identity};
    memcpy(out, &label, sizeof label);
    out = put_field(out + sizeof label, text_bytes(record->topic));
    out = put_field(out, record->key);
    out = put_field(out, record->value);
    for (size_t i = 0; i < record->header_count; i++) {
        out = put_field(out, text_bytes(record->headers[i].name));
        out = put_field(out, record->headers[i].value);
    }
}

/* Like any other allocation that fails. */
static _Noreturn void out_of_memory(size_t size) {
    fprintf(stderr, "weir: no shared memory for a record of %zu bytes: %s\n", size,
            strerror(errno));
    abort();
}

static void *map_extent(const struct shared *shared, const struct order *order, int protection) {
    void *extent =
        mmap(NULL, order->size, protection, MAP_SHARED | MAP_POPULATE, shared->fd, order->offset);
    if (extent == MAP_FAILED) {
        out_of_memory(order->size);
    }
    return extent;
}

void parcel_pack(struct shared *shared, uint32_t slot, const struct record *record, int32_t attempt,
                 size_t size, off_t offset) {
    struct order *order = &shared->orders[slot];
    order->size = size;
    if (size <= ORDER_INLINE_SIZE) {
        put_record(order->parcel, record, attempt);
        return;
    }
    order->offset = offset;
    while (fallocate(shared->fd, 0, offset, (off_t)size) != 0) {
        if (errno != EINTR) {
            out_of_memory(size);
        }
    }
    void *extent = map_extent(shared, order, PROT_READ | PROT_WRITE);
    put_record(extent, record, attempt);
    munmap(extent, size);
}

void parcel_open(struct parcel *parcel, const struct shared *shared, uint32_t slot,
                 weir_record *record, struct identity *identity) {
    const struct order *order = &shared->orders[slot];
    const unsigned char *in = order->parcel;
    if (order->size > ORDER_INLINE_SIZE) {
        parcel->extent_size = order->size;
        parcel->extent = map_extent(shared, order, PROT_READ);
        in = parcel->extent;
    }
    struct label label;
    memcpy(&label, in, sizeof label);
    in += sizeof label;
    if (label.header_count > parcel->header_capacity) {
        parcel->headers = xreallocarray(parcel->headers, label.header_count, sizeof(weir_header));
        parcel->header_capacity = label.header_count;
    }

    *identity = label.identity;
    *record = (weir_record){
        .partition = label.partition,
        .attempt = label.attempt,
        .offset = label.offset,
        .timestamp_ms = label.timestamp_ms,
        .headers = parcel->headers,
        .header_count = label.header_count,
    };
    record->topic = take_field(&in).data;
    record->key = take_field(&in);
    record->value = take_field(&in);
    for (size_t i = 0; i < label.header_count; i++) {
        parcel->headers[i].name = take_field(&in).data;
        parcel->headers[i].value = take_field(&in);
    }
}

void parcel_close(struct parcel *parcel) {
    if (parcel->extent != NULL) {
        munmap(parcel->extent, parcel->extent_size);
        parcel_free(parcel);
    }
}

void parcel_free(struct parcel *parcel) {
    free(parcel->headers);
    *parcel = (struct parcel){0};
}
