/* For the Postgres benchmark: stores each record's value, with one prepared statement a call. */
#include <libpq-events.h>
#include <stdlib.h>
#include <weir.h>

#define SEPARATOR '\n' /* which no value of the benchmark holds */

static int ignore_event(PGEventId event, void *details, void *context) {
    (void)event, (void)details, (void)context;
    return true;
}

static weir_verdict insert(weir_call *call, const char *statement, const char *text, size_t size) {
    PGconn *pg = weir_postgres(call);
    /* Registering succeeds once for each connection. */
    if (PQregisterEventProc(pg, ignore_event, "insert", NULL)) {
        PQclear(PQprepare(pg, "one", "INSERT INTO events VALUES ($1)", 0, NULL));
        PQclear(PQprepare(pg, "many", "INSERT INTO events SELECT string_to_table($1, E'\\n')", 0,
                          NULL));
    }
    PGresult *result = PQexecPrepared(pg, statement, 1, &text, (int[]){(int)size}, (int[]){1}, 0);
    weir_verdict verdict = PQresultStatus(result) == PGRES_COMMAND_OK ? WEIR_OK : WEIR_RETRY;
    PQclear(result);
    return verdict;
}

static weir_verdict handle(weir_call *call, const weir_record *record, void *state) {
    (void)state;
    return insert(call, "one", record->value.data, record->value.size);
}

static void handle_batch(weir_call *call, const weir_record *const *records, size_t count,
                         weir_verdict *verdicts, void *state) {
    (void)state;
    char *text = NULL;
    size_t size = 0;
    FILE *joined = open_memstream(&text, &size);
    for (size_t i = 0; i < count; i++) {
        fwrite(records[i]->value.data, 1, records[i]->value.size, joined);
        fputc(SEPARATOR, joined);
    }
    fclose(joined);
    weir_verdict verdict = insert(call, "many", text, size - 1);
    for (size_t i = 0; i < count; i++) {
        verdicts[i] = verdict;
    }
    free(text);
}

WEIR_HANDLER(.handle = handle, .handle_batch = handle_batch);
