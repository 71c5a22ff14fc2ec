#include "tests/support/e2e/child.h"

#include <check.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"

enum {
    EXIT_LIMIT_MS = 120000,
    CANNOT_RUN = 127,
};

static size_t count_words(const char *const *words) {
    size_t count = 0;
    while (words != NULL && words[count] != NULL) {
        count++;
    }
    return count;
}

/* env(1) adds the variables and then becomes the program, keeping the process id. */
static const char **command_line(const struct child_options *options) {
    size_t variables = count_words(options->environment);
    size_t arguments = count_words(options->arguments);
    const char **line = xcalloc(variables + arguments + 2, sizeof *line);
    line[0] = "/usr/bin/env";
    for (size_t i = 0; i < variables; i++) {
        line[1 + i] = options->environment[i];
    }
    memcpy(line + 1 + variables, options->arguments, arguments * sizeof *line);
    return line;
}

static int open_file(const char *path, int flags) {
    int file = open(path, flags | O_CLOEXEC, 0600);
    ck_assert_msg(file >= 0, "cannot open %s", path);
    return file;
}

struct child child_start(struct child_options options) {
    const int writing = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND;
    int files[] = {
        open_file(options.input != NULL ? options.input : "/dev/null", O_RDONLY),
        open_file(options.output, writing),
        open_file(options.errors != NULL ? options.errors : options.output, writing),
    };
    const char **line = command_line(&options);
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        for (int i = 0; i < 3; i++) {
            dup2(files[i], i);
        }
        execv(line[0], (char *const *)line);
        _exit(CANNOT_RUN);
    }
    ck_assert_int_gt(pid, 0);
    for (int i = 0; i < 3; i++) {
        close(files[i]);
    }
    free(line);
    return (struct child){.pid = pid};
}

bool child_has_ended(struct child *child) {
    int status;
    if (!child->ended && waitpid(child->pid, &status, WNOHANG) == child->pid) {
        child->ended = true;
        child->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return child->ended;
}

void child_signal(struct child *child, int signal) {
    if (!child_has_ended(child)) {
        kill(child->pid, signal);
    }
}

int child_wait(struct child *child) {
    int64_t until_ms = clock_now_ms() + EXIT_LIMIT_MS;
    while (!child_has_ended(child)) {
        ck_assert_msg(clock_now_ms() < until_ms, "process %d does not exit", child->pid);
        poll(NULL, 0, 5);
    }
    return child->exit_status;
}

int child_kill(struct child *child) {
    child_signal(child, SIGKILL);
    return child_wait(child);
}

bool process_is_gone(pid_t pid) {
    char path[64], state = 'Z';
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return true;
    }
    bool gone = fscanf(file, "%*d (%*[^)]) %c", &state) != 1 || state == 'Z' || state == 'X';
    fclose(file);
    return gone;
}
