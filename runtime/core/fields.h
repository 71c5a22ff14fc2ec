/* A field names a part of a record, for ordering, routes and `[dedup] id`. Pure. */
#ifndef WEIR_CORE_FIELDS_H
#define WEIR_CORE_FIELDS_H

#include "base/error.h"
#include "base/json_search.h"
#include "core/record.h"

#define FIELD_LIST_MAX 16
#define FIELD_FORMS "topic, key, header:NAME, json:/pointer or key-json:/pointer"

enum field_kind {
    FIELD_POSITION, /* the whole record; only for ids */
    FIELD_TOPIC,
    FIELD_KEY,
    FIELD_HEADER,
    FIELD_JSON,
};

struct field {
    struct field *next;
    enum field_kind kind;
    char *name;           /* "key", "header:NAME" and so on, with the kind in lower case */
    const char *argument; /* within the name: what follows the colon */
    /* Of FIELD_JSON: what it looks into, and its place among the pointers into that. */
    enum record_part part;
    size_t pointer;
};

/* All the fields of a config, each once, so that one pass over a value serves them all. It starts
 * zeroed. */
struct field_table {
    struct field *first;
    struct json_pointers pointers[PART_COUNT];
};

struct field_list {
    const struct field *items[FIELD_LIST_MAX];
    size_t count;
};

/* The table owns the field. */
const struct field *field_parse(struct field_table *table, const char *text, size_t length,
                                struct error *error);
/* Fields with commas between them; at least one. */
int field_list_parse(struct field_table *table, const char *text, struct field_list *list,
                     struct error *error);
size_t field_list_count(const struct field_list *list, enum field_kind kind);
void field_table_free(struct field_table *table);

enum value_type {
    VALUE_TEXT, /* any bytes, or a JSON string without its quotes and escapes */
    VALUE_NUMBER,
    VALUE_BOOLEAN,
    VALUE_CONTAINER,
};

/* JSON other than a string is as it was written. It lasts until the next read. */
struct field_value {
    enum value_type type;
    struct bytes bytes;
};

/* Reads the fields of one record. A key or a value is parsed when a field first looks into it. */
struct field_reader {
    const struct field_table *table;
    const struct record *record;
    /* Set it for a part that is too large to parse here, or that has yet to be decoded. A field
     * that needs such a part reads as missing, and sets `has_lacked`. */
    bool is_out_of_reach[PART_COUNT];
    bool has_lacked;
    struct bytes decoded[PART_COUNT];                 /* null where there is no such form */
    const struct json_findings *findings[PART_COUNT]; /* may be given, if they are known */

    /* The routes of a config tend to ask for one header, each in turn. */
    const struct field *last_header;
    struct field_value last_value;

    struct builder unquoted;
    struct json_findings own_findings[PART_COUNT];
};

void field_reader_open(struct field_reader *reader, const struct field_table *table,
                       const struct record *record);
void field_reader_close(struct field_reader *reader);

/* Returns NULL, or why the record has no such value, in words that quote nothing of it. `key` is
 * the key's own bytes. */
const char *field_read(struct field_reader *reader, const struct field *field,
                       struct field_value *value);
/* The same, but a key that has a decoded form reads as that. */
const char *field_read_decoded(struct field_reader *reader, const struct field *field,
                               struct field_value *value);

#endif
