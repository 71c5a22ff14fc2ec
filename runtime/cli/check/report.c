/* Findings quote names and errors that others wrote, so every line is escaped. */
#include <stdarg.h>

#include "base/text.h"
#include "cli/check/check.h"

void check_report(struct check *check, enum finding finding, const char *format, ...) {
    static const char *const labels[] = {
        [FINDING_OK] = "ok: ",
        [FINDING_WARNING] = "warning: ",
        [FINDING_ERROR] = "error: ",
    };
    check->findings[finding]++;
    FILE *out = finding == FINDING_ERROR ? stderr : stdout;
    fflush(stdout);
    fputs(labels[finding], out);
    va_list arguments;
    va_start(arguments, format);
    text_vprint(out, format, arguments);
    va_end(arguments);
    fputc('\n', out);
    fflush(out);
}

void check_report_issues(struct check *check, struct topic_issues *issues) {
    for (size_t i = 0; i < issues->count; i++) {
        const struct topic_issue *issue = &issues->items[i];
        check_report(check, issue->severity == SEVERITY_REFUSAL ? FINDING_ERROR : FINDING_WARNING,
                     "%s", issue->text);
    }
    topic_issues_clear(issues);
}

void check_report_risks(struct check *check, struct strings *risks) {
    for (size_t i = 0; i < risks->count; i++) {
        check_report(check, FINDING_WARNING, "%s", risks->items[i]);
    }
    strings_clear(risks);
}

void check_report_denied(struct check *check, const char *kind, const char *name,
                         const char *operations) {
    check_report(check, FINDING_ERROR, "%s %s: access is denied for %s; grant the ACLs above", kind,
                 name, operations);
}
