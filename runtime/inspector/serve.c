#include "inspector/serve.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json_search.h"
#include "inspector/messages.h"
#include "ipc/spawn.h"
#include "schema/schemas.h"

#define READ_SIZE ((size_t)256 * 1024)
/* Answers are sent once they take this much, so that the lane's workers need not wait for more. */
#define FLUSH_SIZE ((size_t)32 * 1024)

struct inspector_service {
    struct config *config;
    struct schemas *schemas; /* NULL without a registry */
    struct json_pointers pointers[PART_COUNT];
    struct builder input, output, decoded[PART_COUNT];
};

static void flush(struct builder *output) {
    for (size_t sent = 0; sent < output->size;) {
        ssize_t count =
            send(SPAWN_FIRST_FD, output->data + sent, output->size - sent, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) {
            _exit(EXIT_SUCCESS);
        }
        sent += (size_t)MAX(count, 0);
    }
    messages_keep_rest(output, 0);
}

static int take_settings(struct inspector_service *service, struct bytes items,
                         struct error *error) {
    struct properties given = {0};
    for (const char *key; (key = message_next_text(&items)) != NULL;) {
        properties_add(&given, key, message_next_text(&items));
    }
    service->config = config_of_schema_section(&given, error);
    properties_clear(&given);
    if (service->config == NULL) {
        return -1;
    }
    bool has_registry = service->config->schema_registry != NULL;
    return has_registry && (service->schemas = schemas_open(service->config, error)) == NULL ? -1
                                                                                             : 0;
}

static int take_pointers(struct inspector_service *service, struct bytes items,
                         struct error *error) {
    for (size_t part = 0; part < PART_COUNT; part++) {
        json_pointers_clear(&service->pointers[part]);
        for (const char *text; (text = message_next_text(&items)) != NULL;) {
            if (json_pointers_add(&service->pointers[part], text, error) != 0) {
                return -1;
            }
        }
    }
    return 0;
}

static void answer(struct builder *output, enum message_kind kind, const char *problem) {
    size_t start = message_begin(output, kind);
    message_add_text(output, problem);
    message_end(output, start);
}

static void answer_done(struct inspector_service *service, const struct record *record,
                        const enum decoding *decodings) {
    size_t start = message_begin(&service->output, MESSAGE_DONE);
    for (enum record_part part = 0; part < PART_COUNT; part++) {
        struct bytes decoded = {0};
        if (decodings[part] == DECODING_DONE) {
            decoded = (struct bytes){service->decoded[part].data, service->decoded[part].size};
        }
        struct bytes text = decoded.data != NULL ? decoded : record_part(record, part);
        struct json_findings findings;
        size_t count = text.data != NULL ? service->pointers[part].count : 0;
        if (count > 0) {
            memset(&findings, 0, offsetof(struct json_findings, spans));
            json_search(&service->pointers[part], text.data, text.size, &findings);
        }
        message_add(&service->output, decoded);
        message_add(&service->output, (struct bytes){count > 0 ? &findings : NULL,
                                                     offsetof(struct json_findings, spans) +
                                                         count * sizeof *findings.spans});
    }
    message_end(&service->output, start);
}

static void take_record(struct inspector_service *service, struct bytes items) {
    struct header headers[PART_COUNT];
    struct record record = {.topic = message_next_text(&items), .headers = headers};
    record.key = message_next(&items);
    record.value = message_next(&items);
    for (; items.size > 0 && record.header_count < PART_COUNT; record.header_count++) {
        headers[record.header_count].name = message_next_text(&items);
        headers[record.header_count].value = message_next(&items);
    }
    /* Both are tried, so that the registry is asked for their schemas together. */
    enum decoding decodings[PART_COUNT] = {DECODING_PLAIN, DECODING_PLAIN};
    struct error errors[PART_COUNT];
    for (enum record_part part = 0; part < PART_COUNT && service->schemas != NULL; part++) {
        messages_keep_rest(&service->decoded[part], 0);
        decodings[part] =
            schemas_decode(service->schemas, &record, part, &service->decoded[part], &errors[part]);
    }
    static const enum decoding by_rank[] = {DECODING_BAD, DECODING_OUTAGE, DECODING_FETCHING};
    for (size_t i = 0; i < COUNT_OF(by_rank) * PART_COUNT; i++) {
        enum decoding decoding = by_rank[i / PART_COUNT];
        if (decodings[i % PART_COUNT] == decoding) {
            answer(&service->output, decoding == DECODING_BAD ? MESSAGE_BAD : MESSAGE_WAITS,
                   decoding == DECODING_FETCHING ? NULL : errors[i % PART_COUNT].text);
            return;
        }
    }
    answer_done(service, &record, decodings);
}

static int take_messages(struct inspector_service *service, struct error *error) {
    struct bytes input = {service->input.data, service->input.size}, items;
    int result = 0;
    for (struct message_head head; result == 0 && message_take(&input, &head, &items);) {
        if (head.kind == MESSAGE_RECORD) {
            take_record(service, items);
        } else {
            result = (head.kind == MESSAGE_SETTINGS ? take_settings : take_pointers)(service, items,
                                                                                     error);
            /* It tells the lane that the process has started well, and is not to blame. */
            answer(&service->output, result == 0 ? MESSAGE_NEWS : MESSAGE_BAD,
                   result == 0 ? NULL : error->text);
        }
        if (service->output.size >= FLUSH_SIZE || head.kind != MESSAGE_RECORD) {
            flush(&service->output);
        }
    }
    messages_keep_rest(&service->input, input.size);
    return result;
}

int inspector_serve(struct error *error) {
    static struct inspector_service service;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        struct pollfd waits[] = {
            {SPAWN_FIRST_FD, POLLIN, 0},
            {service.schemas != NULL ? schemas_news_fd(service.schemas) : -1, POLLIN, 0},
        };
        poll(waits, COUNT_OF(waits), -1);
        if (waits[1].revents != 0) {
            eventfd_read(waits[1].fd, &(eventfd_t){0});
            answer(&service.output, MESSAGE_NEWS, NULL);
        }
        if (waits[0].revents != 0) {
            ssize_t count =
                recv(SPAWN_FIRST_FD, builder_room(&service.input, READ_SIZE), READ_SIZE, 0);
            if (count < 0 && (errno == EBADF || errno == ENOTSOCK)) {
                return error_set(error,
                                 "weir starts its own inspector; use `weir run` or `weir try`");
            }
            service.input.size += (size_t)MAX(count, 0);
            if (count <= 0 || take_messages(&service, error) != 0) {
                _exit(EXIT_SUCCESS); /* a fetch may be under way, and is not worth waiting for */
            }
        }
        flush(&service.output);
    }
}
