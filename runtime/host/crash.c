/* Runs in a host. The report is two stores, so it is safe in a signal handler. */
#include "host/crash.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"

#define SIGNAL_STACK_SIZE ((size_t)128 * 1024)

static struct host_flags *report_to;
static pid_t host_pid;
static _Atomic bool exit_allowed;
static _Thread_local volatile uint32_t thread_blame;

/* The first report wins. A process that the plugin has forked is not the host. */
static void report(void) {
    int64_t unset = 0;
    if (getpid() == host_pid &&
        atomic_compare_exchange_strong(&report_to->crashed_us, &unset, clock_now_us())) {
        report_to->blame = thread_blame;
    }
}

static void on_fatal_signal(int number) {
    report();
    signal(number, SIG_DFL);
    raise(number);
}

static void on_exit_called(int status, void *unused) {
    (void)unused;
    if (!exit_allowed && getpid() == host_pid) {
        report();
        _exit(status);
    }
}

void crash_watch_signals(struct host_flags *flags) {
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS, SIGXFSZ};
    report_to = flags;
    host_pid = getpid();
    struct sigaction action = {.sa_handler = on_fatal_signal, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        sigaction(fatal[i], &action, NULL);
    }
}

void crash_watch_exit(void) {
    on_exit(on_exit_called, NULL);
}

void crash_allow_exit(void) {
    exit_allowed = true;
}

stack_t crash_enter_thread(void) {
    stack_t stack = {.ss_sp = xmalloc(SIGNAL_STACK_SIZE), .ss_size = SIGNAL_STACK_SIZE};
    stack_t previous = {.ss_flags = SS_DISABLE};
    sigaltstack(&stack, &previous);
    return previous;
}

/* A sanitizer unmaps whatever stack a thread ends with, so it must get its own back. */
void crash_leave_thread(stack_t previous) {
    stack_t stack = {0};
    sigaltstack(&previous, &stack);
    free(stack.ss_sp);
}

void crash_blame(uint32_t blame) {
    thread_blame = blame;
}
