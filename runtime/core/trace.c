#include "core/trace.h"

#include <string.h>
#include <strings.h>

/* As in 00-<trace id>-<span id>-<flags>. */
#define ID_START 3
#define ID_DIGITS (TRACE_ID_SIZE - 1)

void trace_id_of(const struct record *record, char id[TRACE_ID_SIZE]) {
    id[0] = '\0';
    for (size_t i = 0; i < record->header_count; i++) {
        const struct header *header = &record->headers[i];
        const char *text = header->value.data;
        if (strcasecmp(header->name, "traceparent") == 0 &&
            header->value.size > ID_START + ID_DIGITS && text[ID_START - 1] == '-' &&
            text[ID_START + ID_DIGITS] == '-') {
            memcpy(id, text + ID_START, ID_DIGITS);
            id[ID_DIGITS] = '\0';
            if (strspn(id, "0123456789abcdefABCDEF") != ID_DIGITS) {
                id[0] = '\0';
            }
        }
    }
}
