/* An example handler. It checks order events such as
 *
 *     {"event_id":"e1","order_id":"o1","event_type":"created"}
 *
 * and rejects those that could never be applied. Errors reach logs and the dead-letter topic's
 * headers, so they name the field and never quote the value. */
#include <jansson.h>
#include <weir.h>

static bool is_event_type(const char *text) {
    return strcmp(text, "created") == 0 || strcmp(text, "paid") == 0 ||
           strcmp(text, "shipped") == 0;
}

static bool is_valid(weir_call *call, const json_t *event) {
    static const char *const required[] = {"event_id", "order_id", "event_type"};
    if (!json_is_object(event)) {
        weir_error(call, "the value is not a JSON object");
        return false;
    }
    for (size_t i = 0; i < sizeof required / sizeof required[0]; i++) {
        if (json_string_length(json_object_get(event, required[i])) == 0) {
            weir_error(call, "%s is missing, empty or not a string", required[i]);
            return false;
        }
    }
    if (!is_event_type(json_string_value(json_object_get(event, "event_type")))) {
        weir_error(call, "event_type is not created, paid or shipped");
        return false;
    }
    return true;
}

/* The real work goes here. It returns WEIR_RETRY if this event failed, and WEIR_UNAVAILABLE if the
 * database or service behind it is down. The same event can arrive twice. */
static weir_verdict apply(weir_call *call, const weir_record *record) {
    weir_log(call, WEIR_LOG_DEBUG, "accepted an order event on attempt %d", record->attempt);
    return WEIR_OK;
}

static weir_verdict handle(weir_call *call, const weir_record *record, void *state) {
    (void)state;
    if (record->value.data == NULL) {
        weir_error(call, "the record is a tombstone, not an order event");
        return WEIR_REJECT;
    }
    json_error_t cause;
    json_t *event = json_loadb(record->value.data, record->value.size, JSON_DECODE_ANY, &cause);
    if (event == NULL) {
        /* Not cause.text, which quotes the input. */
        weir_error(call, "the value is not valid JSON, from byte %d", cause.position);
        return WEIR_REJECT;
    }
    weir_verdict verdict = is_valid(call, event) ? apply(call, record) : WEIR_REJECT;
    json_decref(event);
    return verdict;
}

WEIR_HANDLER(.handle = handle);
