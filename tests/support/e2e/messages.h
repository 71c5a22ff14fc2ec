/* Writing and reading topics. */
#ifndef WEIR_TESTS_E2E_MESSAGES_H
#define WEIR_TESTS_E2E_MESSAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* NULL is null. A size of 0 means the length of the text, and what is read ends in a NUL. */
struct message_header {
    const char *name;
    const char *value;
    size_t size;
};

struct message {
    const char *topic; /* NULL for the.topic */
    int partition;     /* 0 unless given; or BY_KEY */
    int64_t offset;
    int64_t timestamp_ms; /* 0 for now */
    const char *key, *value;
    size_t key_size, value_size;
    const struct message_header *headers; /* ends at a NULL name */
};

#define BY_KEY (-1)
#define HEADERS(...) ((const struct message_header[]){__VA_ARGS__, {0}})

/* PRODUCE(.key = "a", .value = "fail*1", .headers = HEADERS({.name = "id", .value = "7"}))
 * It only queues the record, but whatever else asks the broker or starts weir flushes first. */
#define PRODUCE(...) produce_message(&(struct message){__VA_ARGS__})
void produce_message(const struct message *message);
/* Writes to the.topic's partitions in turn, each record with a key that no other has. */
void produce_many(int count, const char *value);
void flush_produced(void);

/* Replaces the producer by one with these settings: WORDS("compression.type=zstd"). */
void use_producer(const char *const *settings);
void close_producer(void);

/* The first one replaces the producer, which from then on writes only in transactions. */
void begin_transaction(void);
void commit_transaction(void);
void abort_transaction(void);

struct messages {
    struct message *items;
    size_t count;
};

/* Every committed record, by partition and then by offset. Empty if the topic is missing. */
struct messages read_topic(const char *topic);

/* The last header of that name, or NULL. */
const struct message_header *find_header(const struct message *message, const char *name);
int count_headers(const struct message *message, const char *name);
/* These fail the test unless there is exactly one such header. */
const char *header_text(const struct message *message, const char *name);
int64_t header_number(const struct message *message, const char *name);

/* The first forwarded copy of the record at that original position, or NULL. */
const struct message *copy_of(struct messages messages, int partition, int64_t offset);

#endif
