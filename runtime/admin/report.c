/* What needs attention comes first, and counters that are zero are left out. */
#include "admin/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "admin/table.h"
#include "base/text.h"

#define KEY_SHOWN 40
#define ERROR_SHOWN 200

struct counter {
    const char *metric;
    const char *label;
};

/* A lane's summary: a line for each, unless all its counters are zero. */
static const struct summary_line {
    const char *title;
    struct counter counters[8];
} summary_lines[] = {
    {"records",
     {{"records_consumed_total", "consumed"},
      {"records_handled_total", "handled"},
      {"records_retried_total", "retried"},
      {"records_followed_total", "followed their key"},
      {"records_dead_lettered_total", "dead-lettered"},
      {"records_already_finished_total", "already finished"},
      {"records_expired_total", "expired unread"}}},
    {"calls",
     {{"calls_failed_total", "failed"},
      {"calls_timed_out_total", "timed out"},
      {"calls_crashed_total", "crashed"},
      {"calls_rejected_total", "rejected"},
      {"calls_unavailable_total", "unavailable"}}},
    {"events",
     {{"commits_total", "commit(s)"},
      {"commit_failures_total", "failed commit(s)"},
      {"forward_failures_total", "failed forward(s)"},
      {"rebalances_total", "rebalance(s)"},
      {"assignments_lost_total", "lost assignment(s)"},
      {"offset_resets_total", "offset reset(s)"},
      {"breaker_opens_total", "breaker opening(s)"},
      {"host_restarts_total", "host restart(s)"}}},
};

const char *report_text(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL ? text : "?";
}

int64_t report_metric(const json_t *lane, const char *name) {
    return json_integer_value(json_object_get(json_object_get(lane, "metrics"), name));
}

/* -1 if it is missing or unknown. */
static int64_t number(const json_t *object, const char *name) {
    const json_t *value = json_object_get(object, name);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

/* Everything from the reply goes through here or through a table, and so is escaped. */
PRINTF_LIKE(2) static void print(FILE *out, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    char *escaped = text_escape(text, strlen(text));
    fputs(escaped, out);
    free(escaped);
}

static void print_problems_of(FILE *out, const json_t *owner, const char *lane) {
    size_t i = 0;
    const json_t *problem = NULL;
    json_array_foreach (json_object_get(owner, "problems"), i, problem) {
        if (json_is_string(problem)) {
            print(out, "  ! %s%s%s", lane, lane[0] != '\0' ? " lane: " : "",
                  json_string_value(problem));
            fputc('\n', out);
        }
    }
}

void report_print_problems(FILE *out, const json_t *status) {
    print_problems_of(out, status, "");
    size_t i = 0;
    const json_t *lane = NULL;
    json_array_foreach (json_object_get(status, "lanes"), i, lane) {
        print_problems_of(out, lane, report_text(lane, "name"));
    }
}

static void print_count(FILE *out, int64_t count, const char *label) {
    const char *plural = strstr(label, "(s)");
    int length = (int)(plural != NULL ? (size_t)(plural - label) : strlen(label));
    fprintf(out, "%s %.*s%s", phrase_count(count).text, length, label,
            plural != NULL && count != 1 ? "s" : "");
}

static void print_summary_line(FILE *out, const json_t *lane, const struct summary_line *line) {
    bool started = false;
    for (size_t i = 0; i < COUNT_OF(line->counters) && line->counters[i].metric != NULL; i++) {
        int64_t count = report_metric(lane, line->counters[i].metric);
        if (count > 0) {
            fprintf(out, started ? ", " : "  %-9s", line->title);
            print_count(out, count, line->counters[i].label);
            started = true;
        }
    }
    if (started) {
        fputc('\n', out);
    }
}

static void print_summary(FILE *out, const json_t *lane) {
    print(out, "%s lane: %s group %s, breaker %s", report_text(lane, "name"),
          json_is_true(json_object_get(lane, "member")) ? "in" : "not in",
          report_text(lane, "group"), report_text(lane, "breaker"));
    fprintf(out, "\n  %-9s%s of %s workers busy, ", "now",
            phrase_count(report_metric(lane, "busy_workers")).text,
            phrase_count(number(lane, "workers")).text);
    print_count(out, report_metric(lane, "buffered_records"), "record(s)");
    fprintf(out, " buffered (%s), ", phrase_size(report_metric(lane, "buffered_bytes")).text);
    print_count(out, report_metric(lane, "parked_keys"), "key(s)");
    fputs(" parked\n", out);
    for (size_t i = 0; i < COUNT_OF(summary_lines); i++) {
        print_summary_line(out, lane, &summary_lines[i]);
    }
}

static void add_partition(struct table *table, const json_t *partition) {
    int64_t watermark = number(partition, "watermark");
    int64_t end = number(partition, "end");
    table_add(table, "%s[%" PRId64 "]", report_text(partition, "topic"),
              number(partition, "partition"));
    /* Offsets are for pasting into other commands, so their digits are not grouped. */
    const int64_t offsets[] = {number(partition, "committed"), watermark, end};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        table_add(table, offsets[i] < 0 ? "-" : "%" PRId64, offsets[i]);
    }
    table_add(table, "%s",
              phrase_count(watermark < 0 || end < 0 ? -1 : MAX(end - watermark, 0)).text);
    table_add(table, "%s", phrase_count(number(partition, "unfinished")).text);
    table_add(table, "%s", phrase_count(number(partition, "parked_keys")).text);
    const char *state = report_text(partition, "state");
    table_add(table, "%s", strcmp(state, "running") == 0 ? "" : state);
}

/* Prints nothing if the field is null. */
static void print_excerpt(FILE *out, const char *before, const json_t *field, size_t limit) {
    const char *text = json_string_value(field);
    if (text != NULL) {
        char excerpt[ERROR_SHOWN + 1];
        size_t length = text_clean(excerpt, MIN(limit + 1, sizeof excerpt), text);
        fputs(before, out);
        print(out, "%s%s", excerpt, text[length] != '\0' ? "..." : "");
    }
}

static void print_holder(FILE *out, const json_t *partition, const json_t *oldest) {
    int64_t attempts = number(oldest, "attempts");
    print(out, "  %s[%" PRId64 "] is held at %" PRId64 ": %s, %s old",
          report_text(partition, "topic"), number(partition, "partition"), number(oldest, "offset"),
          report_text(oldest, "state"), phrase_duration(number(oldest, "age_ms")).text);
    if (attempts > 0) {
        fputs(", ", out);
        print_count(out, attempts, "attempt(s)");
        fputs(" spent", out);
    }
    print_excerpt(out, ", key ", json_object_get(oldest, "key"), KEY_SHOWN);
    print_excerpt(out, "\n    last error: ", json_object_get(oldest, "error"), ERROR_SHOWN);
    fputc('\n', out);
}

static void print_partitions(FILE *out, const json_t *partitions) {
    if (json_array_size(partitions) == 0) {
        fputs("  no partitions are assigned\n", out);
        return;
    }
    struct table table = {.alignment = "lrrrrrrl"};
    table_add_row(&table, "PARTITION|COMMITTED|WATERMARK|END|LAG|UNFINISHED|PARKED");
    size_t i = 0;
    const json_t *partition = NULL;
    json_array_foreach (partitions, i, partition) {
        add_partition(&table, partition);
    }
    fputc('\n', out);
    table_print(&table, out);

    const char *gap = "\n";
    json_array_foreach (partitions, i, partition) {
        const json_t *oldest = json_object_get(partition, "oldest");
        if (json_is_object(oldest)) {
            fputs(gap, out);
            gap = "";
            print_holder(out, partition, oldest);
        }
    }
}

void report_print(FILE *out, const json_t *status) {
    print(out, "%s is %s (weir %s, pid %" PRId64 ", up %s)", report_text(status, "group"),
          report_text(status, "state"), report_text(status, "version"), number(status, "pid"),
          phrase_duration(number(status, "uptime_ms")).text);
    fputc('\n', out);
    report_print_problems(out, status);
    size_t i = 0;
    const json_t *lane = NULL;
    json_array_foreach (json_object_get(status, "lanes"), i, lane) {
        fputc('\n', out);
        print_summary(out, lane);
        print_partitions(out, json_object_get(lane, "partitions"));
    }
}
