/* Findings quote names and errors that others wrote, so every line is escaped. */
#include <stdarg.h>

#include "base/text.h"
#include "cli/check/check.h"

__attribute__((format(printf, 3, 0))) static void
print_labelled(FILE *out, const char *label, const char *format, va_list arguments) {
    fflush(stdout);
    fputs(label, out);
    text_vprint(out, format, arguments);
    fputc('\n', out);
    fflush(out);
}

void check_report(struct check *check, enum finding finding, const char *format, ...) {
    static const char *const labels[] = {
        [FINDING_OK] = "ok: ",
        [FINDING_WARNING] = "warning: ",
        [FINDING_ERROR] = "error: ",
    };
    check->findings[finding]++;
    va_list arguments;
    va_start(arguments, format);
    print_labelled(finding == FINDING_ERROR ? stderr : stdout, labels[finding], format, arguments);
    va_end(arguments);
}

void check_report_issues(struct check *check, struct topic_issues *issues) {
    for (size_t i = 0; i < issues->count; i++) {
        const struct topic_issue *issue = &issues->items[i];
        check_report(check, issue->severity == SEVERITY_REFUSAL ? FINDING_ERROR : FINDING_WARNING,
                     "%s", issue->text);
    }
    topic_issues_clear(issues);
}

void check_print(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_labelled(stdout, "", format, arguments);
    va_end(arguments);
}
