/* Running statements: the second half of connection.h. libpq's own calls wait for ever on a server
 * that is frozen, so the waiting is done here. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "postgres/connection.h"
#include "postgres/schema.h"

/* How long to wait beyond the server's own limit, for its error that the limit was reached. */
#define MARGIN_MS 2000
#define UNLIMITED_WAIT_MS 60000
#define TIMED_OUT "57014"

int64_t result_number(const PGresult *result, int row, int column) {
    return strtoll(PQgetvalue(result, row, column), NULL, 10);
}

bool connection_met_outage(const struct connection *connection) {
    static const char *const outages[] = {
        "080",                              /* connection failures; 08P01 is a malformed request */
        "25006",                            /* read-only */
        "53000", "53100", "53200", "53300", /* out of disk, memory or connections */
        "57P",                              /* shutting down, or starting */
        "58",                               /* I/O errors */
    };
    for (size_t i = 0; i < COUNT_OF(outages); i++) {
        if (strncmp(connection->sqlstate, outages[i], strlen(outages[i])) == 0) {
            return true;
        }
    }
    return PQstatus(connection->pg) != CONNECTION_OK;
}

bool connection_met_contention(const struct connection *connection) {
    return strcmp(connection->sqlstate, "55P03") == 0 || /* lock_timeout */
           strncmp(connection->sqlstate, "40", 2) == 0;  /* deadlock, serialization failure */
}

int connection_explain(const struct connection *connection, const PGresult *result,
                       struct error *error) {
    const char *text = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (text == NULL) {
        text = result != NULL ? PQresultErrorMessage(result) : PQerrorMessage(connection->pg);
    }
    return error_set(error, "Postgres: %.*s", (int)strcspn(text, "\n"), text);
}

static bool send_statement(PGconn *pg, const struct statement *statement) {
    int formats[POSTGRES_MAX_PARAMETERS] = {0};
    int count = 0;
    for (; count < POSTGRES_MAX_PARAMETERS && statement->values[count] != NULL; count++) {
        formats[count] = statement->sizes[count] > 0;
    }
    if (statement->name == NULL) {
        return PQsendQueryParams(pg, statement->sql, count, NULL, statement->values,
                                 statement->sizes, formats, 0);
    }
    if (statement->sql == NULL) {
        return PQsendQueryPrepared(pg, statement->name, count, statement->values, statement->sizes,
                                   formats, 0);
    }
    return PQsendPrepare(pg, statement->name, statement->sql, 0, NULL);
}

static int send_all(struct connection *connection, const struct statement *statements, size_t count,
                    struct error *error) {
    PGconn *pg = connection->pg;
    bool sent = PQsetnonblocking(pg, true) == 0 && PQenterPipelineMode(pg);
    for (size_t i = 0; sent && i < count; i++) {
        sent = send_statement(pg, &statements[i]);
    }
    return sent && PQpipelineSync(pg) ? 0 : connection_explain(connection, NULL, error);
}

/* Waits until PQgetResult would not. */
static int await_result(struct connection *connection, int64_t until_ms, struct error *error) {
    PGconn *pg = connection->pg;
    while (PQisBusy(pg)) {
        int unsent = PQflush(pg);
        if (unsent < 0) {
            return connection_explain(connection, NULL, error);
        }
        if (!PQisBusy(pg)) {
            break; /* flushing also reads */
        }
        struct pollfd socket = {.fd = PQsocket(pg), .events = unsent ? POLLIN | POLLOUT : POLLIN};
        if (poll(&socket, 1, (int)MAX(0, until_ms - clock_now_ms())) == 0) {
            return error_set(error, "Postgres does not answer");
        }
        if (!PQconsumeInput(pg)) {
            return connection_explain(connection, NULL, error);
        }
    }
    return PQstatus(pg) == CONNECTION_OK ? 0 : connection_explain(connection, NULL, error);
}

static bool has_failed(const PGresult *result) {
    return result != NULL && PQresultStatus(result) == PGRES_FATAL_ERROR;
}

/* Keeps the first failure, or else the last result. Fails if the pipeline's end never comes. */
static int read_all(struct connection *connection, int64_t until_ms, PGresult **kept,
                    struct error *error) {
    while (await_result(connection, until_ms, error) == 0) {
        PGresult *result = PQgetResult(connection->pg);
        if (PQresultStatus(result) == PGRES_PIPELINE_SYNC) {
            PQclear(result);
            PQexitPipelineMode(connection->pg);
            PQsetnonblocking(connection->pg, false);
            return 0;
        }
        if (result != NULL && !has_failed(*kept)) {
            PQclear(*kept);
            *kept = result;
        } else {
            PQclear(result);
        }
    }
    return -1;
}

static int64_t wait_limit_ms(const struct connection *connection) {
    return connection->statement_ms > 0 ? connection->statement_ms + MARGIN_MS : UNLIMITED_WAIT_MS;
}

enum postgres_status connection_run(struct connection *connection,
                                    const struct statement *statements, size_t count,
                                    PGresult **last, struct error *error) {
    int64_t until_ms = clock_now_ms() + wait_limit_ms(connection);
    PGresult *result = NULL;
    connection->sqlstate[0] = '\0';
    bool answered = send_all(connection, statements, count, error) == 0 &&
                    read_all(connection, until_ms, &result, error) == 0;
    enum postgres_status status = answered ? POSTGRES_OK : POSTGRES_OUTAGE;
    if (has_failed(result)) {
        connection_explain(connection, result, error);
        status = answered && !connection_met_outage(connection) ? POSTGRES_MISCONFIGURED
                                                                : POSTGRES_OUTAGE;
    }
    if (status == POSTGRES_OUTAGE) {
        connection_close(connection); /* the next one may reach a new primary */
    }
    if (status == POSTGRES_OK && last != NULL) {
        *last = result;
    } else {
        PQclear(result);
    }
    return status;
}

enum postgres_status connection_ask(struct connection *connection,
                                    const struct statement *statements, size_t count,
                                    PGresult **last, struct error *error) {
    int64_t until_ms = clock_now_ms() + wait_limit_ms(connection);
    enum postgres_status status = POSTGRES_OUTAGE;
    if (connection->pg != NULL) {
        status = connection_run(connection, statements, count, last, error);
    }
    if (status == POSTGRES_OUTAGE && clock_now_ms() < until_ms) {
        status = connection_open(connection, error);
        if (status != POSTGRES_OK) {
            return status;
        }
        status = connection_run(connection, statements, count, last, error);
    }
    if (status != POSTGRES_MISCONFIGURED) {
        return status;
    }
    if (connection_met_contention(connection) || strcmp(connection->sqlstate, TIMED_OUT) == 0) {
        return POSTGRES_OUTAGE;
    }
    schema_advise(connection, error);
    connection_close(connection);
    return status;
}
