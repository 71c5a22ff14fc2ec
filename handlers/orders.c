/* An example handler: a state machine in Postgres that takes each order from created to paid to
 * shipped, on events such as
 *
 *     {"event_id":"e1","order_id":"o1","event_type":"created"}
 *
 * Its tables are in orders.sql, and it applies each event exactly once with
 *
 *     [dedup]
 *     store = postgres
 *     id = json:/event_id, json:/event_type
 *
 * With no database it only checks the events. If `[handler] changes` names a topic, each event that
 * it accepts is passed on to there.
 *
 * Errors reach logs and the dead-letter topic's headers, so they never quote the value. */
#include <jansson.h>
#include <libpq-fe.h>
#include <stdlib.h>
#include <weir.h>

#define LONGEST_ID 256

/* An event is named after the state that it leads to, and needs the one before. */
static const char *const states[] = {"", "created", "paid", "shipped"};
enum {
    NO_STATE,
    STATE_COUNT = sizeof states / sizeof states[0],
};

/* Moves order $1 from state $2 to $3. Returns whether it did, and the state that it found. */
static const char transition_sql[] =
    "WITH created AS ("
    "  INSERT INTO orders (order_id, state) SELECT $1::text, $3::text WHERE $2::text = ''"
    "  ON CONFLICT DO NOTHING RETURNING order_id),"
    " advanced AS ("
    "  UPDATE orders SET state = $3, updated_at = now() WHERE order_id = $1 AND state = $2"
    "  RETURNING order_id),"
    " noted AS ("
    "  INSERT INTO order_events (event_id, event_type, order_id)"
    "  SELECT $4::text, $3, order_id FROM (TABLE created UNION ALL TABLE advanced) moved"
    "  RETURNING order_id)"
    " SELECT EXISTS (TABLE noted), (SELECT state FROM orders WHERE order_id = $1)";

struct order_event {
    const weir_record *record;
    json_t *json;
    const char *id, *order;
    int state; /* NO_STATE if the event is not valid */
};

static int state_named(const char *name) {
    int state = STATE_COUNT - 1;
    while (state != NO_STATE && strcmp(states[state], name) != 0) {
        state--;
    }
    return state;
}

static bool read_field(weir_call *call, const struct order_event *event, const char *name,
                       const char **text) {
    const json_t *field = json_object_get(event->json, name);
    size_t length = json_string_length(field);
    *text = json_string_value(field);
    if (length == 0 || length > LONGEST_ID) {
        weir_record_error(call, event->record, "%s is missing, or not a string of 1 to %d bytes",
                          name, LONGEST_ID);
        return false;
    }
    return true;
}

static struct order_event read_event(weir_call *call, const weir_record *record) {
    struct order_event event = {.record = record};
    if (record->value.data == NULL) {
        weir_record_error(call, record, "the record is a tombstone, not an order event");
        return event;
    }
    json_error_t cause;
    const char *type = NULL;
    event.json = json_loadb(record->value.data, record->value.size, JSON_DECODE_ANY, &cause);
    if (event.json == NULL) {
        /* Not cause.text, which quotes the input. */
        weir_record_error(call, record, "the value is not valid JSON, from byte %d",
                          cause.position);
    } else if (!json_is_object(event.json)) {
        weir_record_error(call, record, "the value is not a JSON object");
    } else if (read_field(call, &event, "event_id", &event.id) &&
               read_field(call, &event, "order_id", &event.order) &&
               read_field(call, &event, "event_type", &type)) {
        event.state = state_named(type);
        if (event.state == NO_STATE) {
            weir_record_error(call, record, "event_type is not created, paid or shipped");
        }
    }
    return event;
}

/* weir itself notices a lost connection or a full disk, and then spends no attempt. */
static weir_verdict judge_failure(weir_call *call, const PGresult *result) {
    const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (code != NULL && (strcmp(code, "42P01") == 0 || strcmp(code, "42501") == 0)) {
        weir_error(call, "the order tables are missing or forbidden: apply handlers/orders.sql");
        return WEIR_UNAVAILABLE;
    }
    weir_error(call, "the transition failed with SQLSTATE %s", code != NULL ? code : "unknown");
    return WEIR_RETRY;
}

static weir_verdict judge_transition(weir_call *call, const struct order_event *event,
                                     const PGresult *result) {
    if (strcmp(PQgetvalue(result, 0, 0), "t") == 0) {
        return WEIR_OK;
    }
    int found = state_named(PQgetvalue(result, 0, 1));
    if (found >= event->state) {
        weir_record_error(call, event->record, "the order is already %s", states[found]);
        return WEIR_REJECT;
    }
    weir_record_error(call, event->record, "the order is not %s yet", states[event->state - 1]);
    return WEIR_RETRY;
}

/* All the transitions go to the server together, as one pipeline. */
static void apply(weir_call *call, PGconn *pg, const struct order_event *events, size_t count,
                  weir_verdict *verdicts) {
    PQenterPipelineMode(pg);
    for (const struct order_event *event = events; event < events + count; event++) {
        if (event->state != NO_STATE) {
            const char *values[] = {event->order, states[event->state - 1], states[event->state],
                                    event->id};
            PQsendQueryParams(pg, transition_sql, 4, NULL, values, NULL, NULL, 0);
        }
    }
    PQpipelineSync(pg);

    weir_verdict failure = 0; /* after one, the server skips the rest */
    for (size_t i = 0; i < count; i++) {
        if (events[i].state == NO_STATE) {
            continue;
        }
        PGresult *result = PQgetResult(pg);
        if (failure == 0 && PQresultStatus(result) != PGRES_TUPLES_OK) {
            failure = judge_failure(call, result);
        }
        verdicts[i] = failure != 0 ? failure : judge_transition(call, &events[i], result);
        PQclear(result);
        PQclear(PQgetResult(pg)); /* the NULL that ends each statement's results */
    }
    PQclear(PQgetResult(pg)); /* the end of the pipeline */
    PQexitPipelineMode(pg);
}

/* Keyed by order, so that the readers of that topic see each order's changes in sequence. */
static void pass_on(weir_call *call, const char *topic, const struct order_event *event) {
    const weir_message change = {
        .topic = topic, .key = {event->order, strlen(event->order)}, .value = event->record->value};
    weir_emit(call, event->record, &change);
}

static void handle_batch(weir_call *call, const weir_record *const *records, size_t count,
                         weir_verdict *verdicts, void *state) {
    (void)state;
    struct order_event *events = calloc(count, sizeof *events);
    if (events == NULL) {
        weir_error(call, "out of memory");
        return; /* a verdict that is left at zero is a failure */
    }
    for (size_t i = 0; i < count; i++) {
        events[i] = read_event(call, records[i]);
        verdicts[i] = events[i].state != NO_STATE ? WEIR_OK : WEIR_REJECT;
    }
    PGconn *pg = weir_postgres(call);
    if (pg != NULL) {
        apply(call, pg, events, count, verdicts);
    }
    const char *changes = weir_setting(call, "changes");
    for (size_t i = 0; i < count; i++) {
        if (changes != NULL && events[i].state != NO_STATE && verdicts[i] == WEIR_OK) {
            pass_on(call, changes, &events[i]);
        }
        json_decref(events[i].json);
    }
    free(events);
}

WEIR_HANDLER(.handle_batch = handle_batch);
