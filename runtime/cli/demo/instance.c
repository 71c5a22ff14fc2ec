/* The folder is in /tmp whatever TMPDIR says, so that the socket's path is short enough and no path
 * needs quoting in the config. */
#include "cli/demo/demo.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/bundle.h"
#include "base/clock.h"
#include "base/text.h"

#define STOP_MS 4000 /* the config's drain, and the 2 s that weir may take beyond it */
#define STOP_POLL_US 20000
#define LOG_END_BYTES 2000

/* These times are far shorter than a real config has, so that the demo takes seconds. */
#define CONFIG_FORMAT                                                                              \
    "[kafka]\n"                                                                                    \
    "bootstrap.servers = %s\n"                                                                     \
    "group.id = " DEMO_GROUP "\n"                                                                  \
    "fetch.wait.max.ms = 50\n"                                                                     \
    "[main]\n"                                                                                     \
    "topics = " DEMO_SOURCE "\n"                                                                   \
    "handler = demo.so\n"                                                                          \
    "workers = 16\n"                                                                               \
    "deadline = 300ms\n"                                                                           \
    "grace = 200ms\n"                                                                              \
    "drain = 2s\n"                                                                                 \
    "buffer.records = 1000\n"                                                                      \
    "[tenant]\n"                                                                                   \
    "id = json:/shop\n"                                                                            \
    "[retry]\n"                                                                                    \
    "workers = 8\n"                                                                                \
    "deadline = 1s\n"                                                                              \
    "grace = 200ms\n"                                                                              \
    "attempts = 3\n"                                                                               \
    "backoff = %s\n"                                                                               \
    "[commit]\n"                                                                                   \
    "interval = 100ms\n"                                                                           \
    "[admin]\n"                                                                                    \
    "listen = %s\n"                                                                                \
    "details = true\n"                                                                             \
    "socket = admin.sock\n"                                                                        \
    "[handler]\n"                                                                                  \
    "ledger = %s\n"

void demo_instance_forget_overrides(void) {
    char **kept = environ;
    for (char **variable = environ; *variable != NULL; variable++) {
        if (strncasecmp(*variable, "WEIR_", 5) != 0 && strncasecmp(*variable, "KAFKA_", 6) != 0) {
            *kept++ = *variable;
        }
    }
    *kept = NULL;
}

static int link_handler(const char *folder, struct error *error) {
    char *handler = bundled_plugin("demo.so");
    char *name = xasprintf("%s/demo.so", folder);
    int result = 0;
    if (access(handler, F_OK) != 0) {
        result =
            error_set(error, "the demo's handler, %s, is missing; run `make install`", handler);
    } else if (symlink(handler, name) != 0) {
        result = error_set(error, "cannot create %s: %s", name, strerror(errno));
    }
    free(name);
    free(handler);
    return result;
}

/* A demo without an end keeps no ledger, and retries slowly enough to be watched. */
static int write_config(struct demo_instance *instance, const char *broker,
                        const struct demo_options *options, struct error *error) {
    FILE *file = fopen(instance->config_path, "we");
    if (file != NULL) {
        char *listen = text_escape(options->listen, strlen(options->listen));
        fprintf(file, CONFIG_FORMAT, broker, options->stay ? "2s, 5s" : "100ms, 200ms", listen,
                options->stay ? "/dev/null" : instance->ledger_path);
        free(listen);
    }
    if (file == NULL || fclose(file) != 0) {
        return error_set(error, "cannot write %s: %s", instance->config_path, strerror(errno));
    }
    instance->config = config_load(instance->config_path, error);
    return instance->config != NULL ? 0 : -1;
}

/* After fork in a threaded process: only async-signal-safe calls. posix_spawn will not do, as it
 * cannot make the child die with us. */
_Noreturn static void become_instance(char *const *arguments, int log, pid_t parent) {
    sigset_t none;
    sigemptyset(&none);
    setpgid(0, 0); /* Ctrl-C is for the demo, which then stops the child in good order */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* the handler crashes on purpose */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        dup2(log, STDERR_FILENO) >= 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0) {
        execv(arguments[0], arguments);
    }
    _exit(127);
}

static int spawn(struct demo_instance *instance, char *executable, bool show_log,
                 struct error *error) {
    int log = open(instance->log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (log < 0) {
        return error_set(error, "cannot create %s: %s", instance->log_path, strerror(errno));
    }
    char *const arguments[] = {executable, "run", "-c", instance->config_path, NULL};
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0) {
        become_instance(arguments, show_log ? STDERR_FILENO : log, parent);
    }
    int result = child > 0 ? 0 : error_set(error, "cannot start `weir run`: %s", strerror(errno));
    instance->pid = MAX(child, 0);
    close(log);
    return result;
}

int demo_instance_start(struct demo_instance *instance, const char *broker,
                        const struct demo_options *options, struct error *error) {
    char executable[PATH_MAX];
    if (realpath("/proc/self/exe", executable) == NULL) {
        return error_set(error, "cannot find this program through /proc: %s", strerror(errno));
    }
    char folder[] = "/tmp/weir-demo-XXXXXX";
    if (mkdtemp(folder) == NULL) {
        return error_set(error, "cannot create a folder in /tmp: %s", strerror(errno));
    }
    snprintf(instance->folder, sizeof instance->folder, "%s", folder);
    snprintf(instance->config_path, sizeof instance->config_path, "%s/runtime.conf", folder);
    snprintf(instance->log_path, sizeof instance->log_path, "%s/log", folder);
    snprintf(instance->ledger_path, sizeof instance->ledger_path, "%s/ledger", folder);
    if (link_handler(folder, error) != 0 || write_config(instance, broker, options, error) != 0) {
        return -1;
    }
    return spawn(instance, executable, options->show_log, error);
}

static bool has_ended(struct demo_instance *instance, int wait_options) {
    if (instance->pid != 0 && waitpid(instance->pid, &instance->wait_status, wait_options) != 0) {
        instance->pid = 0;
    }
    return instance->pid == 0;
}

static int explain_end(const struct demo_instance *instance, struct error *error) {
    int status = instance->wait_status;
    if (WIFSIGNALED(status)) {
        return error_set(error, "`weir run` was ended by signal %d (%s)", WTERMSIG(status),
                         strsignal(WTERMSIG(status)));
    }
    return error_set(error, "`weir run` exited with status %d", WEXITSTATUS(status));
}

int demo_instance_check(struct demo_instance *instance, struct error *error) {
    return has_ended(instance, WNOHANG) ? explain_end(instance, error) : 0;
}

int demo_instance_stop(struct demo_instance *instance, struct error *error) {
    int64_t deadline_ms = clock_now_ms() + STOP_MS;
    if (instance->pid != 0) {
        kill(instance->pid, SIGTERM);
    }
    while (!has_ended(instance, WNOHANG)) {
        if (clock_now_ms() >= deadline_ms) {
            kill(instance->pid, SIGKILL);
            has_ended(instance, 0);
            return error_set(error, "`weir run` did not stop within %d ms of SIGTERM", STOP_MS);
        }
        usleep(STOP_POLL_US);
    }
    return instance->wait_status == 0 ? 0 : explain_end(instance, error);
}

void demo_instance_print_log_end(const struct demo_instance *instance, FILE *out) {
    FILE *log = fopen(instance->log_path, "re");
    if (log == NULL) {
        return;
    }
    bool mid_line = fseek(log, -LOG_END_BYTES, SEEK_END) == 0;
    const char *heading = "The end of its log:\n";
    char *line = NULL;
    size_t size = 0;
    for (; getline(&line, &size, log) > 0; mid_line = false) {
        if (!mid_line) {
            fprintf(out, "%s  %s", heading, line);
            heading = "";
        }
    }
    free(line);
    fclose(log);
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place) {
    (void)file, (void)type, (void)place;
    return remove(path);
}

void demo_instance_remove(struct demo_instance *instance) {
    struct error ignored;
    demo_instance_stop(instance, &ignored);
    if (instance->folder[0] != '\0') {
        nftw(instance->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    }
    config_free(instance->config);
}
