/* Turns what a handler returned into how its call ended. */
#ifndef WEIR_IPC_VERDICT_H
#define WEIR_IPC_VERDICT_H

#include <stdbool.h>

#include "core/record.h"

/* What became of a record that a worker took. Only with the first does its verdict stand. */
enum ending {
    ENDING_VERDICT,
    ENDING_UNDONE,  /* rolled back or cancelled on another's account: it should run again */
    ENDING_UNCLEAR, /* its batch failed as a whole: it should run again, singly */
    ENDING_STARVED, /* it failed in a host that is short of threads or descriptors */
    ENDING_DUPLICATE,
    ENDING_UNREADABLE, /* a duplicate whose stored emits are not valid */
    ENDING_BUSY,
    ENDING_OUTAGE,
    ENDING_COUNT,
};

/* `text` is the plugin's, and may be empty. `error` becomes NULL if there is none, or else a text
 * for the caller to free. A record that should run again, but may not, has failed. */
enum outcome verdict_judge(enum ending ending, int32_t verdict, const char *text, bool late,
                           int64_t deadline_ms, char **error);

#endif
