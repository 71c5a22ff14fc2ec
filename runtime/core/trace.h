/* The trace that a record belongs to, by its W3C traceparent header. */
#ifndef WEIR_CORE_TRACE_H
#define WEIR_CORE_TRACE_H

#include "core/record.h"

#define TRACE_ID_SIZE 33

/* 32 hex digits, or an empty text if the record has no valid header. */
void trace_id_of(const struct record *record, char id[TRACE_ID_SIZE]);

#endif
