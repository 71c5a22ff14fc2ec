#include "tests/support/e2e/messages.h"

#include <string.h>

#include "base/alloc.h"
#include "tests/support/e2e/child.h"
#include "tests/support/e2e/cluster.h"
#include "tests/support/e2e/scenario.h"
#include "tests/support/e2e/waiting.h"

enum {
    TIMEOUT_MS = WAIT_LIMIT_S * 1000,
};

static rd_kafka_t *producer;
static rd_kafka_queue_t *reports;
static size_t unreported;
static bool transactional;

/* Writing. */

static bool take_report(int timeout_ms) {
    rd_kafka_event_t *event = rd_kafka_queue_poll(reports, timeout_ms);
    if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR) {
        for (const rd_kafka_message_t *sent; (sent = rd_kafka_event_message_next(event));) {
            if (sent->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
                ck_abort_msg("cannot produce: %s", rd_kafka_err2str(sent->err));
            }
            unreported--;
        }
    }
    bool taken = event != NULL;
    rd_kafka_event_destroy(event);
    return taken;
}

void flush_produced(void) {
    while (unreported > 0) {
        ck_assert_msg(take_report(TIMEOUT_MS), "the broker does not acknowledge records");
    }
}

void close_producer(void) {
    if (producer != NULL) {
        flush_produced();
        rd_kafka_queue_destroy(reports);
        rd_kafka_destroy(producer);
        producer = NULL;
        transactional = false;
    }
}

void use_producer(const char *const *settings) {
    static bool registered;
    if (!registered) {
        registered = true;
        when_done(close_producer);
    }
    close_producer();
    /* 1 is RD_KAFKA_EVENT_DR. */
    const char *all[16] = {"enabled_events=1", "enable.idempotence=true",
                           "partitioner=murmur2_random", "queue.buffering.max.messages=10000000"};
    for (size_t count = 4; settings != NULL && *settings != NULL; count++) {
        ck_assert_uint_lt(count, COUNT_OF(all) - 1);
        all[count] = *settings++;
    }
    producer = new_client(RD_KAFKA_PRODUCER, all);
    reports = rd_kafka_queue_get_main(producer);
}

static size_t size_of(const char *data, size_t size) {
    return size == 0 && data != NULL ? strlen(data) : size;
}

void produce_message(const struct message *message) {
    if (producer == NULL) {
        use_producer(NULL);
    }
    rd_kafka_headers_t *headers = rd_kafka_headers_new(0);
    for (const struct message_header *header = message->headers; header && header->name; header++) {
        rd_kafka_header_add(headers, header->name, -1, header->value,
                            (ssize_t)size_of(header->value, header->size));
    }
    rd_kafka_resp_err_t error = rd_kafka_producev(
        producer, RD_KAFKA_VTYPE_TOPIC, message->topic != NULL ? message->topic : the.topic,
        RD_KAFKA_VTYPE_PARTITION, message->partition, RD_KAFKA_VTYPE_MSGFLAGS, RD_KAFKA_MSG_F_COPY,
        RD_KAFKA_VTYPE_KEY, message->key, size_of(message->key, message->key_size),
        RD_KAFKA_VTYPE_VALUE, message->value, size_of(message->value, message->value_size),
        RD_KAFKA_VTYPE_TIMESTAMP, message->timestamp_ms, RD_KAFKA_VTYPE_HEADERS, headers,
        RD_KAFKA_VTYPE_END);
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) {
        ck_abort_msg("cannot produce: %s", rd_kafka_err2str(error));
    }
    unreported++;
    take_report(0);
}

void produce_many(int count, const char *value) {
    static int serial;
    int partitions = partitions_in(the.topic);
    ck_assert_msg(partitions > 0, "create the topic first");
    for (int i = 0; i < count; i++) {
        PRODUCE(.partition = i % partitions, .key = formatted("many-%d", serial++), .value = value);
    }
    flush_produced();
}

static void expect_done(const rd_kafka_error_t *error) {
    ck_assert_msg(error == NULL, "%s", rd_kafka_error_string(error));
}

void begin_transaction(void) {
    if (!transactional) {
        use_producer(WORDS(formatted("transactional.id=%s", the.topic)));
        expect_done(rd_kafka_init_transactions(producer, TIMEOUT_MS));
        transactional = true;
    }
    expect_done(rd_kafka_begin_transaction(producer));
}

void commit_transaction(void) {
    flush_produced();
    expect_done(rd_kafka_commit_transaction(producer, TIMEOUT_MS));
}

/* The flush puts the aborted records in the log. */
void abort_transaction(void) {
    flush_produced();
    expect_done(rd_kafka_abort_transaction(producer, TIMEOUT_MS));
}

/* Reading. */

static const char *copy_bytes(const void *data, size_t size) {
    return data != NULL ? memcpy(keep(xcalloc(size + 1, 1)), data, size) : NULL;
}

static const struct message_header *copy_headers(const rd_kafka_message_t *received) {
    rd_kafka_headers_t *source = NULL;
    size_t count =
        rd_kafka_message_headers(received, &source) == 0 ? rd_kafka_header_cnt(source) : 0;
    struct message_header *headers = keep(xcalloc(count + 1, sizeof *headers));
    for (size_t i = 0; i < count; i++) {
        const char *name;
        const void *value;
        rd_kafka_header_get_all(source, i, &name, &value, &headers[i].size);
        headers[i].name = keep(xstrdup(name));
        headers[i].value = copy_bytes(value, headers[i].size);
    }
    return headers;
}

static struct message copy_message(const char *topic, const rd_kafka_message_t *received) {
    return (struct message){
        .topic = topic,
        .partition = received->partition,
        .offset = received->offset,
        .timestamp_ms = rd_kafka_message_timestamp(received, NULL),
        .key = copy_bytes(received->key, received->key_len),
        .key_size = received->key_len,
        .value = copy_bytes(received->payload, received->len),
        .value_size = received->len,
        .headers = copy_headers(received),
    };
}

static int compare_positions(const void *left, const void *right) {
    const struct message *a = left, *b = right;
    return a->partition != b->partition ? a->partition - b->partition
                                        : (a->offset > b->offset) - (a->offset < b->offset);
}

static rd_kafka_t *open_reader(const char *topic, int partitions) {
    rd_kafka_t *reader =
        new_client(RD_KAFKA_CONSUMER, WORDS("group.id=test-reader", "enable.auto.commit=false",
                                            "enable.partition.eof=true", "fetch.wait.max.ms=10"));
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(partitions);
    for (int i = 0; i < partitions; i++) {
        rd_kafka_topic_partition_list_add(list, topic, i)->offset = RD_KAFKA_OFFSET_BEGINNING;
    }
    ck_assert_int_eq(rd_kafka_assign(reader, list), 0);
    rd_kafka_topic_partition_list_destroy(list);
    return reader;
}

struct messages read_topic(const char *topic) {
    int partitions = partitions_in(topic);
    size_t capacity = 64;
    struct messages messages = {.items = xcalloc(capacity, sizeof *messages.items)};
    bool *ended = keep(xcalloc((size_t)partitions + 1, sizeof *ended));
    rd_kafka_t *reader = open_reader(topic, partitions);
    for (int open = partitions; open > 0;) {
        rd_kafka_message_t *received = rd_kafka_consumer_poll(reader, TIMEOUT_MS);
        if (received == NULL) {
            ck_abort_msg("cannot read %s", topic);
        } else if (received->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
            open -= !ended[received->partition];
            ended[received->partition] = true;
        } else if (received->err == RD_KAFKA_RESP_ERR_NO_ERROR) {
            if (messages.count == capacity) {
                capacity *= 2;
                messages.items = xreallocarray(messages.items, capacity, sizeof *messages.items);
            }
            messages.items[messages.count++] = copy_message(topic, received);
        }
        rd_kafka_message_destroy(received);
    }
    rd_kafka_destroy(reader);
    qsort(keep(messages.items), messages.count, sizeof *messages.items, compare_positions);
    return messages;
}

/* Headers. */

const struct message_header *find_header(const struct message *message, const char *name) {
    const struct message_header *found = NULL;
    for (const struct message_header *header = message->headers; header->name; header++) {
        found = strcmp(header->name, name) == 0 ? header : found;
    }
    return found;
}

int count_headers(const struct message *message, const char *name) {
    int count = 0;
    for (const struct message_header *header = message->headers; header->name; header++) {
        count += strcmp(header->name, name) == 0;
    }
    return count;
}

const char *header_text(const struct message *message, const char *name) {
    if (message == NULL) {
        ck_abort_msg("there is no such record to take %s from", name);
    }
    int count = count_headers(message, name);
    if (count != 1 || find_header(message, name)->value == NULL) {
        ck_abort_msg("%s has %d %s headers, or a null one", message->topic, count, name);
    }
    return find_header(message, name)->value;
}

int64_t header_number(const struct message *message, const char *name) {
    char *end;
    const char *text = header_text(message, name);
    int64_t number = strtoll(text, &end, 10);
    if (end == text || *end != '\0') {
        ck_abort_msg("%s is not a number: %s", name, text);
    }
    return number;
}

const struct message *copy_of(struct messages messages, int partition, int64_t offset) {
    for (size_t i = 0; i < messages.count; i++) {
        if (header_number(&messages.items[i], "weir.partition") == partition &&
            header_number(&messages.items[i], "weir.offset") == offset) {
            return &messages.items[i];
        }
    }
    return NULL;
}
