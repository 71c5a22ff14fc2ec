/* Processes that a test starts. Each is killed when the test's own process ends, however it does.
 */
#ifndef WEIR_TESTS_E2E_CHILD_H
#define WEIR_TESTS_E2E_CHILD_H

#include <stdbool.h>
#include <sys/types.h>

/* A list of strings that ends in NULL. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct child_options {
    const char *const *arguments;
    const char *const *environment; /* NAME=VALUE, added to the test's own; may be NULL */
    const char *input;              /* a path; NULL for no input */
    const char *output;             /* a path, which is emptied first */
    const char *errors;             /* a path; NULL for the same as the output */
};

struct child {
    pid_t pid;
    bool ended;
    int exit_status; /* once ended; 128 + the signal if one killed it */
};

struct child child_start(struct child_options options);
bool child_has_ended(struct child *child);
void child_signal(struct child *child, int signal);
/* Both return the exit status. */
int child_wait(struct child *child);
int child_kill(struct child *child);

/* For any process. One that is dead but not yet reaped is gone. */
bool process_is_gone(pid_t pid);

#endif
