/* librdkafka describes its properties only as a Markdown table. That is read once, so that weir
 * keeps no list of its own to fall behind the library. */
#include "config/kafka_catalog.h"

#include <librdkafka/rdkafka.h>
#include <pthread.h>
#include <string.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "base/strings.h"

#define ALIAS_MARK "Alias for `"
#define TYPE_MARK "*Type: "
#define TOPIC_PREFIX "topic."

static struct kafka_property *catalog;
static size_t catalog_count;

static const struct kafka_property *find_exact(const char *name) {
    for (size_t i = 0; i < catalog_count; i++) {
        if (strcmp(catalog[i].name, name) == 0) {
            return &catalog[i];
        }
    }
    return NULL;
}

static enum kafka_type type_named(const char *name) {
    if (starts_with(name, "integer")) {
        return KAFKA_INTEGER;
    }
    if (starts_with(name, "float")) {
        return KAFKA_FLOAT;
    }
    return MATCHES(name, "string*", "pattern*") ? KAFKA_TEXT : KAFKA_CHOICE;
}

static char *copy_until(const char *text, const char *delimiter) {
    return trimmed_copy(text, strcspn(text, delimiter));
}

/* A row is: name | C, P or * | range | default | importance | description, then its type. */
static void add_row(char *row) {
    const char *type = strstr(row, TYPE_MARK);
    const char *alias = strstr(row, ALIAS_MARK);
    const char *name = strsep(&row, " ");
    strsep(&row, "|");
    const char *scope = strsep(&row, "|");
    /* A name that is listed again, for topics, means the first one. */
    if (type == NULL || row == NULL || strstr(type, "dedicated API") != NULL ||
        strstr(type, "pointer") != NULL || find_exact(name) != NULL) {
        return;
    }
    catalog = xreallocarray(catalog, catalog_count + 2, sizeof *catalog);
    catalog[catalog_count++] = (struct kafka_property){
        .name = xstrdup(name),
        .canonical = alias != NULL ? copy_until(alias + strlen(ALIAS_MARK), "`") : xstrdup(name),
        .range = copy_until(row, "|"),
        .type = type_named(type + strlen(TYPE_MARK)),
        .is_path = MATCHES(name, "*.location", "*.file", "*.keytab"),
        .for_consumer = strchr(scope, 'P') == NULL,
        .for_producer = strchr(scope, 'C') == NULL,
    };
    catalog[catalog_count] = (struct kafka_property){0};
}

static void read_catalog(void) {
    char *table = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&table, &size);
    INVARIANT(out != NULL);
    rd_kafka_conf_properties_show(out);
    fclose(out);
    for (char *rest = table; rest != NULL;) {
        add_row(strsep(&rest, "\n"));
    }
    free(table);
    INVARIANT(catalog != NULL);
}

const struct kafka_property *kafka_catalog(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_catalog);
    return catalog;
}

const struct kafka_property *kafka_catalog_find(const char *name) {
    kafka_catalog();
    const struct kafka_property *property = find_exact(name);
    /* The library also takes `topic.acks` for `acks`. */
    if (property == NULL && starts_with(name, TOPIC_PREFIX)) {
        return find_exact(name + strlen(TOPIC_PREFIX));
    }
    return property;
}

const char *kafka_canonical_name(const char *name) {
    const struct kafka_property *property = kafka_catalog_find(name);
    return property != NULL ? property->canonical : name;
}

bool kafka_has_consumer_protocol(void) {
    return rd_kafka_version() >= 0x020c0000; /* 2.12.0 */
}
