#include "tests/support/limited.h"

#include <check.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Above the ids of people and of containers. */
#define SPARE_UIDS 2000000000U

void limit_self(int resource, long long value) {
    ck_assert_int_eq(setrlimit(resource, &(struct rlimit){(rlim_t)value, (rlim_t)value}), 0);
}

/* Root becomes a user that nobody else is, and keeps only its access to files. */
void count_tasks_apart(void) {
    if (getuid() != 0) {
        ck_assert_msg(unshare(CLONE_NEWUSER) == 0, "this test needs root or user namespaces");
        return;
    }
    uid_t user = SPARE_UIDS + (uid_t)getpid();
    const unsigned files = 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct capabilities[2] = {{files, files, files}};
    ck_assert_int_eq(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP), 0);
    ck_assert_int_eq(setresuid(user, user, user), 0);
    ck_assert_int_eq(syscall(SYS_capset, &header, capabilities), 0);
    ck_assert_int_eq(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_DAC_OVERRIDE, 0, 0), 0);
    ck_assert_int_eq(prctl(PR_SET_DUMPABLE, 1), 0);
}
