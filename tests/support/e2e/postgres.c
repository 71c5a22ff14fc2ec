#include "tests/support/e2e/postgres.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "postgres/schema.h"
#include "tests/support/e2e.h"

/* Below the ports that the kernel gives to clients, one of which could take ours in a restart. */
enum {
    FIRST_PORT = 15000,
    PORT_COUNT = 15000,
    START_TRIES = 5,
};

/* Postgres refuses to run as root, which therefore borrows the id of `nobody`. */
#define AS_NOBODY "setpriv --reuid=65534 --regid=65534 --clear-groups "

static struct {
    const char *programs;
    const char *home;    /* not in the.folder, which another user cannot enter */
    const char *control; /* the start of a pg_ctl command */
    int port;
    bool is_running;
    pid_t keeper;
    int lifeline;
    PGconn *pg;
} server;

#define FORMAT_ARGUMENTS(text, format)                                                             \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        ck_assert_int_ge(vasprintf(&(text), format, arguments), 0);                                \
        va_end(arguments);                                                                         \
        keep(text);                                                                                \
    } while (0)

PRINTF_LIKE(1) static bool shell(const char *format, ...) {
    char *command = NULL;
    FORMAT_ARGUMENTS(command, format);
    return system(formatted("{ %s; } </dev/null >>'%s' 2>&1", command,
                            in_folder("postgres.log"))) == 0;
}

#define MUST(succeeded) ck_assert_msg(succeeded, "a Postgres command failed; see postgres.log")

const char *postgres_program(const char *name) {
    if (server.programs == NULL) {
        glob_t found;
        server.programs = ""; /* on the PATH, outside Debian */
        if (glob("/usr/lib/postgresql/*/bin/initdb", 0, NULL, &found) == 0) {
            const char *newest = found.gl_pathv[found.gl_pathc - 1];
            server.programs = formatted("%.*s", (int)(strlen(newest) - strlen("initdb")), newest);
            globfree(&found);
        }
    }
    return formatted("%s%s", server.programs, name);
}

static const char *as_owner(const char *program) {
    return formatted("env -C '%s' %s%s", server.home, geteuid() == 0 ? AS_NOBODY : "",
                     postgres_program(program));
}

/* The keeper cleans up once its input ends, which is when this process does. It leaves the process
 * group, because Check kills that. */
static void start_keeper(void) {
    const char *script = formatted("exec >/dev/null 2>&1; read -r _; kill -CONT $(cat '%s/frozen');"
                                   "%s stop -m immediate; rm -rf '%s'",
                                   server.home, server.control, server.home);
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    server.keeper = fork();
    if (server.keeper == 0) {
        setsid();
        dup2(ends[0], STDIN_FILENO);
        execl("/bin/sh", "sh", "-c", script, NULL);
        _exit(EXIT_FAILURE);
    }
    ck_assert_int_gt(server.keeper, 0);
    close(ends[0]);
    server.lifeline = ends[1];
}

static void disconnect(void) {
    PQfinish(server.pg);
    server.pg = NULL;
}

static void remove_server(void) {
    disconnect();
    ck_assert_int_eq(write(server.lifeline, "\n", 1), 1);
    close(server.lifeline);
    waitpid(server.keeper, NULL, 0);
    memset(&server, 0, sizeof server);
}

/* Copying a new cluster is much quicker than making one, so the build folder keeps the first. */
static void create_cluster(void) {
    const char *home = server.home;
    const char *pattern = formatted("%s/postgres-%u-$(%s -V | cksum | cut -d' ' -f1)", BUILD_DIR,
                                    geteuid(), postgres_program("initdb"));
    if (geteuid() == 0) {
        MUST(shell("chown 65534:65534 '%s'", home));
    }
    if (shell("test -d %s && cp -a %s '%s/data'", pattern, pattern, home)) {
        return;
    }
    MUST(shell("echo " POSTGRES_PASSWORD " >'%s/password' && chmod a+r '%s/password' && "
               "%s -D data -U postgres -A password --pwfile=password -E UTF8 --no-locale --no-sync",
               home, home, as_owner("initdb")));
    shell("to=%s; cp -a '%s/data' $to.$$ && mv -T $to.$$ $to; rm -rf $to.$$", pattern, home);
}

static int free_port(void) {
    for (;;) {
        uint16_t chance = 0;
        ck_assert_int_eq(getrandom(&chance, sizeof chance, 0), sizeof chance);
        uint16_t port = FIRST_PORT + chance % PORT_COUNT;
        struct sockaddr_in address = {.sin_family = AF_INET,
                                      .sin_port = htons(port),
                                      .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
        int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        ck_assert_int_ge(probe, 0);
        bool is_free = bind(probe, (struct sockaddr *)&address, sizeof address) == 0;
        close(probe);
        if (is_free) {
            return port;
        }
    }
}

static bool start(void) {
    server.is_running = shell("%s start -t 120 -o '-p %d'", server.control, server.port);
    return server.is_running;
}

static void write_settings(const char *const *settings) {
    FILE *file = fopen(formatted("%s/data/postgresql.conf", server.home), "ae");
    ck_assert_ptr_nonnull(file);
    fputs("listen_addresses='127.0.0.1'\nunix_socket_directories=''\nfsync=off\n"
          "shared_buffers=16MB\ndynamic_shared_memory_type=mmap\n",
          file);
    for (; settings != NULL && *settings != NULL; settings++) {
        fprintf(file, "%s\n", *settings);
    }
    fclose(file);
}

void use_empty_postgres(const char *const *settings) {
    char *home = keep(xstrdup("/tmp/weir-postgres.XXXXXX"));
    ck_assert_ptr_nonnull(mkdtemp(home));
    server.home = home;
    server.control = formatted("%s -s -D data", as_owner("pg_ctl"));
    start_keeper();
    when_done(remove_server);
    create_cluster();
    write_settings(settings);
    for (int i = 0; i < START_TRIES && !server.is_running; i++) {
        server.port = free_port();
        start();
    }
    MUST(server.is_running);
    configure("postgres", "url = %s", postgres_url());
}

void migrate_postgres(void) {
    struct error error;
    int found = 0;
    ck_assert_msg(schema_migrate(postgres_url(), &found, &error) == 0, "%s", error.text);
}

void use_postgres(void) {
    use_empty_postgres(NULL);
    migrate_postgres();
}

const char *postgres_url(void) {
    return formatted("postgresql://postgres:" POSTGRES_PASSWORD "@127.0.0.1:%d/postgres",
                     server.port);
}

int postgres_port(void) {
    return server.port;
}

static void stop(const char *mode) {
    disconnect();
    if (server.is_running) {
        MUST(shell("%s stop -t 120 -m %s", server.control, mode));
    }
    server.is_running = false;
}

void stop_postgres(void) {
    stop("fast");
}

void crash_postgres(void) {
    stop("immediate");
}

void restart_postgres(void) {
    stop_postgres();
    MUST(start());
}

void restart_postgres_as_standby(void) {
    stop_postgres();
    MUST(shell("install -m 666 /dev/null '%s/data/standby.signal'", server.home));
    MUST(start());
}

void promote_postgres(void) {
    MUST(shell("%s promote -t 120", server.control));
}

/* Each backend leads a process group of its own, so they are listed. Some may be gone by now. */
void freeze_postgres(void) {
    const char *backends = sql_text("SELECT string_agg(pid::text, ' ') FROM pg_stat_activity");
    shell("cd '%s' && echo $(head -n 1 data/postmaster.pid) %s >frozen && kill -STOP $(cat frozen)",
          server.home, backends);
}

void thaw_postgres(void) {
    MUST(shell("cd '%s' && { kill -CONT $(cat frozen); rm frozen; }", server.home));
}

static void drop_notice(void *context, const char *text) {
    (void)context;
    (void)text;
}

static PGconn *connect_to_postgres(void) {
    PGconn *pg = PQconnectdb(postgres_url());
    ck_assert_msg(PQstatus(pg) == CONNECTION_OK, "%s", PQerrorMessage(pg));
    PQsetNoticeProcessor(pg, drop_notice, NULL);
    return pg;
}

static const char *first_value(const char *statements) {
    if (server.pg == NULL) {
        server.pg = connect_to_postgres();
    }
    PGresult *result = PQexec(server.pg, statements);
    ck_assert_msg(PQresultStatus(result) != PGRES_FATAL_ERROR, "%.1000s in: %.1000s",
                  PQerrorMessage(server.pg), statements);
    bool has_value = PQntuples(result) > 0 && PQnfields(result) > 0;
    const char *value = formatted("%s", has_value ? PQgetvalue(result, 0, 0) : "");
    PQclear(result);
    return value;
}

void sql(const char *format, ...) {
    char *statements = NULL;
    FORMAT_ARGUMENTS(statements, format);
    first_value(statements);
}

const char *sql_text(const char *format, ...) {
    char *statements = NULL;
    FORMAT_ARGUMENTS(statements, format);
    return first_value(statements);
}

int64_t sql_number(const char *format, ...) {
    char *statements = NULL;
    FORMAT_ARGUMENTS(statements, format);
    return strtoll(first_value(statements), NULL, 10);
}

void sql_file(const char *path) {
    const char *statements = keep(file_contents(path, 0));
    ck_assert_msg(*statements != '\0', "%s is missing or empty", path);
    first_value(statements);
}
