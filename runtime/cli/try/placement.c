#include "cli/try/placement.h"

#include "base/alloc.h"
#include "config/subscription.h"
#include "core/classifier.h"
#include "core/identity.h"

static bool may_have_schema(const struct config *config, const char *topic, enum record_part part) {
    const struct schema_config *schema = &config->schema;
    return (part == PART_VALUE || schema->keys != KEYS_PLAIN) &&
           (schema->topics.count == 0 || subscription_find(&schema->topics, topic) != NULL);
}

/* Gives the reader the decoded forms. What can never be decoded outranks an outage. */
static void decode(struct placement *placement, const struct config *config,
                   struct schemas *schemas, const struct record_json *parsed,
                   struct field_reader *reader) {
    const struct record *record = &parsed->record;
    for (enum record_part part = 0; part < PART_COUNT; part++) {
        if (parsed->is_json[part] && may_have_schema(config, record->topic, part)) {
            reader->decoded[part] = record_part(record, part);
            continue;
        }
        struct builder *json = &placement->decoded[part];
        struct error error;
        enum decoding decoding = schemas_decode_waiting(schemas, record, part, json, &error);
        if (decoding == DECODING_DONE) {
            reader->decoded[part] = (struct bytes){json->data, json->size};
        } else if (decoding != DECODING_PLAIN && placement->outcome != OUTCOME_REJECTED) {
            placement->outcome = decoding == DECODING_BAD ? OUTCOME_REJECTED : OUTCOME_OUTAGE;
            placement->error = error;
        }
        reader->is_out_of_reach[part] = decoding != DECODING_PLAIN;
    }
}

/* A lane does not decode a record that it can ignore without. */
static void find_route(struct placement *placement, const struct config *config,
                       struct field_reader *reader) {
    if (placement->outcome == OUTCOME_OK) {
        memset(reader->is_out_of_reach, 0, sizeof reader->is_out_of_reach);
    }
    placement->route_index = classify_route(config->classifier, reader);
    const struct config *route = config->routes[placement->route_index];
    if (route->ignores && !reader->has_lacked) {
        placement->outcome = OUTCOME_IGNORED;
        placement->error = (struct error){""};
        placement->route = route;
    } else if (placement->outcome == OUTCOME_OK) {
        placement->route = route;
    }
}

static void find_order(struct placement *placement, const struct classifier *classifier,
                       struct field_reader *reader) {
    const struct field *field = NULL;
    const char *problem = classify_order(classifier, reader, &placement->order, &field);
    if (problem != NULL) {
        error_set(&placement->why_no_order, "%s: %s", field->name, problem);
    }
}

static struct identity identity_in(struct placement *placement, const struct classifier *classifier,
                                   struct field_reader *reader) {
    if (classifier->routes[placement->route_index].id.count == 0) {
        return identity_of_position(reader->record);
    }
    struct identity identity;
    placement->has_id = classify_identity(classifier, placement->route_index, reader, &identity,
                                          &placement->why_no_id);
    return identity;
}

/* A position that the line does not give in full is hashed with a partition that does not exist.
 * Otherwise a store or an app could take the real record there for a copy of this one. */
static void identify(struct placement *placement, const struct classifier *classifier,
                     struct record_json *parsed, struct field_reader *reader) {
    struct record *record = &parsed->record;
    struct identity real = record->identity = identity_in(placement, classifier, reader);
    if (!parsed->has_position) {
        int32_t partition = record->partition;
        record->partition = -1 - partition;
        record->identity = identity_in(placement, classifier, reader);
        record->partition = partition;
        placement->id_is_made_up = memcmp(&record->identity, &real, sizeof real) != 0;
    }
}

struct placement *place_line(const struct config *config, struct schemas *schemas,
                             struct record_json *parsed) {
    struct placement *placement = xcalloc(1, sizeof *placement);
    struct field_reader reader;
    field_reader_open(&reader, &config->classifier->fields, &parsed->record);
    if (schemas != NULL) {
        decode(placement, config, schemas, parsed, &reader);
    }
    find_route(placement, config, &reader);
    if (placement->outcome == OUTCOME_OK) {
        find_order(placement, config->classifier, &reader);
        placement->has_tenant =
            classify_tenant(config->classifier, &reader, &placement->tenant) != NULL;
        identify(placement, config->classifier, parsed, &reader);
    }
    if (config->schema_delivers_json) {
        memcpy(placement->delivered.parts, reader.decoded, sizeof reader.decoded);
        parsed->record.decoded = &placement->delivered;
    }
    field_reader_close(&reader);
    return placement;
}

void placement_free(struct placement *placement) {
    for (size_t part = 0; part < PART_COUNT && placement != NULL; part++) {
        free(placement->decoded[part].data);
    }
    free(placement);
}
