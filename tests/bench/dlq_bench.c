/* `weir dlq summary` beside kcat, which only reads the topic: once without looking at the headers,
 * which hold all that a summary is about, and once printing them. All are timed from start to exit.
 */
#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>

#include "admin/table.h"
#include "tests/support/bench.h"
#include "tests/support/e2e/letters.h"

enum {
    PARTITIONS = 6,
    RECORDS = 1000000,
    LOOK_EVERY_MS = 5,
};

struct job {
    const char *topic;
    int64_t records;
};

static struct job write_letters(const char *name, int64_t records) {
    static const char *const errors[][2] = {
        {"order", "has no total"}, {"no answer about order", "in 2s"}, {"customer", "is unknown"}};
    the.dlq_topic = formatted("%s-%s", the.topic, name);
    create_topic(the.dlq_topic, PARTITIONS);
    use_producer(WORDS("compression.type=lz4", "batch.size=65536"));
    unsigned seed = 1;
    for (int i = 0; i < records; i++) {
        char key[32], value[BENCH_VALUE_SIZE + 1] = "", error[128];
        snprintf(key, sizeof key, "order-%d", i);
        for (size_t j = 0; j < BENCH_VALUE_SIZE; j++) {
            value[j] = (char)('a' + rand_r(&seed) % 26);
        }
        const char *const *kind = errors[i % 3];
        snprintf(error, sizeof error, "%s %012d %s", kind[0], i, kind[1]);
        DEAD_LETTER(.partition = i % PARTITIONS, .offset = i, .key = key, .value = value,
                    .reason = i % 3 == 1 ? "timeout" : "rejected", .error = error);
        if (i % 100000 == 0) {
            flush_produced();
        }
    }
    flush_produced();
    return (struct job){the.dlq_topic, records};
}

static double children_cpu_us(void) {
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e6 +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

/* The kernel's own high-water mark, which no sampling can miss. 0 once the process has ended. */
static double peak_resident_bytes(pid_t pid) {
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    double kilobytes = 0;
    FILE *file = fopen(path, "re");
    if (file != NULL) {
        while (fgets(line, sizeof line, file) && sscanf(line, "VmHWM: %lf", &kilobytes) != 1) {
        }
        fclose(file);
    }
    return kilobytes * 1024;
}

static struct sample time_to_exit(const char *const *arguments, int64_t records) {
    double started = seconds_now(), cpu_us = children_cpu_us(), peak_bytes = 0;
    struct child child = child_start((struct child_options){
        .arguments = arguments, .output = in_folder("output"), .errors = in_folder("errors.log")});
    while (!child_has_ended(&child)) {
        double bytes = peak_resident_bytes(child.pid);
        peak_bytes = MAX(peak_bytes, bytes);
        poll(NULL, 0, LOOK_EVERY_MS);
    }
    ck_assert_int_eq(child.exit_status, 0);
    return (struct sample){
        .rate = (double)records / (seconds_now() - started),
        .cpu_us = (children_cpu_us() - cpu_us) / (double)records,
        .peak_bytes = peak_bytes,
    };
}

/* Its queue never fills, and it does not linger at the end: the fastest that kcat reads. */
static struct sample run_kcat(const struct job *job, const char *format) {
    struct sample sample =
        time_to_exit(WORDS("kcat", "-C", "-q", "-e", "-b", the.bootstrap, "-t", job->topic, "-o",
                           "beginning", "-f", format, "-X", "queued.min.messages=10000000", "-X",
                           "queued.max.messages.kbytes=2097151", "-X", "fetch.wait.max.ms=20"),
                     job->records);
    char *output = file_contents(in_folder("output"), 0);
    int64_t lines = 0;
    for (const char *next = output; *next != '\0'; next++) {
        lines += *next == '\n';
    }
    free(output);
    ck_assert_int_eq(lines, job->records);
    return sample;
}

static struct sample run_kcat_for_offsets(const void *job) {
    return run_kcat(job, "%o\\n");
}

static struct sample run_kcat_for_headers(const void *job) {
    return run_kcat(job, "%h\\n");
}

static struct sample run_summary(const void *argument) {
    const struct job *job = argument;
    const char *program = BUILD_DIR "/weir";
    struct sample sample = time_to_exit(WORDS(program, "dlq", "summary", "--json", "--topic",
                                              job->topic, "-c", in_folder("command.conf")),
                                        job->records);
    json_t *summary = json_load_file(in_folder("output"), 0, NULL);
    ck_assert_int_eq(number_in(summary, "open"), job->records);
    ck_assert_uint_eq(json_array_size(json_object_get(summary, "errors")), 3);
    json_decref(summary);
    return sample;
}

START_TEST(summary_of_many_dead_letters) {
    struct child deps = child_start((struct child_options){
        .arguments = WORDS("scripts/deps", "programs", "kcat=kcat"),
        .output = in_folder("deps.log"),
    });
    ck_assert_int_eq(child_wait(&deps), 0);
    struct job few = write_letters("few", scaled(RECORDS / 10));
    struct job many = write_letters("many", scaled(RECORDS));
    ck_assert_int_eq(OPEN_LETTERS("--topic", many.topic), many.records); /* warms the broker up */

    struct contender contenders[] = {
        {.name = "kcat, printing offsets", .run = run_kcat_for_offsets, .argument = &many},
        {.name = "kcat, printing headers", .run = run_kcat_for_headers, .argument = &many},
        {.name = "weir dlq summary", .run = run_summary, .argument = &many},
        {.name = "weir dlq summary, a tenth as many", .run = run_summary, .argument = &few},
    };
    compare(formatted("%s dead letters of %d bytes on %d partitions",
                      phrase_count(many.records).text, BENCH_VALUE_SIZE, PARTITIONS),
            contenders, COUNT_OF(contenders));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("dlq benchmark");
    add_benchmark(suite, summary_of_many_dead_letters);
    return suite;
}
