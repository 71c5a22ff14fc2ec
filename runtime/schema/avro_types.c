/* A registry has checked its schemas, so this refuses only what leaves the encoding unclear. */
#include "schema/avro_types.h"

#include <jansson.h>
#include <math.h>

#include "base/alloc.h"
#include "base/raw_json.h"

/* Each type's full name repeats its namespace, so a long one would cost memory many times. */
#define FULL_NAME_MAX 1000

struct avro_compiler {
    struct avro_schema *schema;
    json_t *indexes; /* into `named`, by full name */
    const struct avro_type **named;
    size_t named_count;
    struct error *error;
};

static const char *const kind_names[] = {
    [AVRO_NULL] = "null",   [AVRO_BOOLEAN] = "boolean", [AVRO_INT] = "int",
    [AVRO_LONG] = "long",   [AVRO_FLOAT] = "float",     [AVRO_DOUBLE] = "double",
    [AVRO_BYTES] = "bytes", [AVRO_STRING] = "string",   [AVRO_RECORD] = "record",
    [AVRO_ENUM] = "enum",   [AVRO_ARRAY] = "array",     [AVRO_MAP] = "map",
    [AVRO_FIXED] = "fixed",
};

static const struct {
    const char *name;
    enum avro_kind kind;
    enum avro_logic logic;
    int scale;
    size_t size;
} logical_types[] = {
    {"big-decimal", AVRO_BYTES, LOGIC_BIG_DECIMAL, 0, 0},
    {"uuid", AVRO_FIXED, LOGIC_UUID, 0, 16},
    {"duration", AVRO_FIXED, LOGIC_DURATION, 0, 12},
    {"date", AVRO_INT, LOGIC_DATE, 0, 0},
    {"time-millis", AVRO_INT, LOGIC_TIME, 3, 0},
    {"time-micros", AVRO_LONG, LOGIC_TIME, 6, 0},
    {"timestamp-millis", AVRO_LONG, LOGIC_TIMESTAMP, 3, 0},
    {"timestamp-micros", AVRO_LONG, LOGIC_TIMESTAMP, 6, 0},
    {"timestamp-nanos", AVRO_LONG, LOGIC_TIMESTAMP, 9, 0},
    {"local-timestamp-millis", AVRO_LONG, LOGIC_LOCAL_TIMESTAMP, 3, 0},
    {"local-timestamp-micros", AVRO_LONG, LOGIC_LOCAL_TIMESTAMP, 6, 0},
    {"local-timestamp-nanos", AVRO_LONG, LOGIC_LOCAL_TIMESTAMP, 9, 0},
};

static const struct avro_type *parse_type(struct avro_compiler *compiler, const json_t *json,
                                          const char *space);

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* -1 unless it is a whole number that an int holds. */
static int count_of(const json_t *object, const char *key) {
    const json_t *json = json_object_get(object, key);
    double number = json_is_number(json) ? json_number_value(json) : -1;
    return number >= 0 && number <= INT32_MAX && number == floor(number) ? (int)number : -1;
}

static struct avro_type *add_type(struct avro_compiler *compiler, enum avro_kind kind) {
    struct avro_type *type = xmalloc(sizeof *type);
    *type = (struct avro_type){.kind = kind, .next = compiler->schema->types};
    compiler->schema->types = type;
    return type;
}

static void note_decimal(struct avro_type *type, const json_t *json) {
    int precision = count_of(json, "precision");
    int scale = json_object_get(json, "scale") != NULL ? count_of(json, "scale") : 0;
    bool fits = type->kind == AVRO_BYTES ||
                (type->kind == AVRO_FIXED && precision <= (8 * (double)type->size - 1) * log10(2));
    if (fits && precision > 0 && scale >= 0 && scale <= precision) {
        type->logic = LOGIC_DECIMAL;
        type->scale = scale;
    }
}

/* The specification has readers ignore a logical type that is unknown or invalid. */
static void note_logic(struct avro_type *type, const json_t *json) {
    const char *name = text_of(json, "logicalType");
    if (name != NULL && strcmp(name, "decimal") == 0) {
        note_decimal(type, json);
    }
    for (size_t i = 0; name != NULL && i < COUNT_OF(logical_types); i++) {
        if (strcmp(name, logical_types[i].name) == 0 && type->kind == logical_types[i].kind &&
            type->size == logical_types[i].size) {
            type->logic = logical_types[i].logic;
            type->scale = logical_types[i].scale;
        }
    }
}

static char *full_name(const char *name, const char *space) {
    if (strchr(name, '.') != NULL || space[0] == '\0') {
        return xstrdup(name + (name[0] == '.'));
    }
    return xasprintf("%s.%s", space, name);
}

static const struct avro_type *find_named(struct avro_compiler *compiler, const char *name,
                                          const char *space) {
    char *full = full_name(name, space);
    const json_t *index = json_object_get(compiler->indexes, full);
    free(full);
    if (index == NULL && (index = json_object_get(compiler->indexes, name)) == NULL) {
        error_set(compiler->error, "the type %.200s is not defined, here or by a reference", name);
        return NULL;
    }
    return compiler->named[json_integer_value(index)];
}

/* Returns the type's namespace, for the caller to free. A later definition hides an earlier. */
static char *define(struct avro_compiler *compiler, const struct avro_type *type,
                    const json_t *json, const char *space) {
    const char *name = text_of(json, "name"), *own_space = text_of(json, "namespace");
    char *full = name != NULL ? full_name(name, own_space != NULL ? own_space : space) : NULL;
    if (full == NULL || strlen(full) > FULL_NAME_MAX) {
        error_set(compiler->error, "each %s needs a name, of up to %d bytes",
                  kind_names[type->kind], FULL_NAME_MAX);
        free(full);
        return NULL;
    }
    size_t index = compiler->named_count++;
    compiler->named = xreallocarray(compiler->named, index + 1, sizeof(struct avro_type *));
    compiler->named[index] = type;
    json_object_set_new(compiler->indexes, full, json_integer((json_int_t)index));
    char *dot = strrchr(full, '.');
    *(dot != NULL ? dot : full) = '\0';
    return full;
}

static int name_member(struct avro_member *member, const char *before, const json_t *name,
                       const char *after, struct error *error) {
    if (!json_is_string(name)) {
        return error_set(error, "a field or a symbol has no name");
    }
    struct builder text = {0};
    builder_add_text(&text, before);
    raw_json_quote(&text, json_string_value(name), json_string_length(name));
    builder_add_text(&text, after);
    member->name = (struct bytes){xreallocarray(text.data, text.size, 1), text.size};
    return 0;
}

static int parse_member(struct avro_compiler *compiler, struct avro_type *type, size_t index,
                        const json_t *json, const char *space) {
    struct avro_member *member = &type->members[index];
    if (type->kind == AVRO_ENUM) {
        return name_member(member, "", json, "", compiler->error);
    }
    if (type->kind == AVRO_RECORD) {
        if (name_member(member, index > 0 ? "," : "", json_object_get(json, "name"), ":",
                        compiler->error) != 0) {
            return -1;
        }
        json = json_object_get(json, "type");
    }
    if ((member->type = parse_type(compiler, json, space)) == NULL) {
        return -1;
    }
    return type->kind == AVRO_UNION && member->type->kind == AVRO_UNION
               ? error_set(compiler->error, "a union holds a union")
               : 0;
}

static int parse_members(struct avro_compiler *compiler, struct avro_type *type, const json_t *list,
                         const char *space) {
    if (!json_is_array(list)) {
        return error_set(compiler->error, "a record has no fields, or an enum no symbols");
    }
    type->member_count = json_array_size(list);
    type->members = xcalloc(type->member_count + 1, sizeof *type->members);
    for (size_t i = 0; i < type->member_count; i++) {
        if (parse_member(compiler, type, i, json_array_get(list, i), space) != 0) {
            return -1;
        }
    }
    return 0;
}

static int parse_named(struct avro_compiler *compiler, struct avro_type *type, const json_t *json,
                       const char *outer_space) {
    char *space = define(compiler, type, json, outer_space);
    if (space == NULL) {
        return -1;
    }
    int result = 0;
    if (type->kind != AVRO_FIXED) {
        const char *key = type->kind == AVRO_RECORD ? "fields" : "symbols";
        result = parse_members(compiler, type, json_object_get(json, key), space);
    } else if (count_of(json, "size") < 0) {
        result = error_set(compiler->error, "a fixed has no size");
    } else {
        type->size = (size_t)count_of(json, "size");
    }
    free(space);
    return result;
}

static int parse_details(struct avro_compiler *compiler, struct avro_type *type, const json_t *json,
                         const char *space) {
    if (type->kind == AVRO_ARRAY || type->kind == AVRO_MAP) {
        const char *key = type->kind == AVRO_ARRAY ? "items" : "values";
        type->item = parse_type(compiler, json_object_get(json, key), space);
        return type->item != NULL ? 0 : -1;
    }
    return type->kind > AVRO_STRING ? parse_named(compiler, type, json, space) : 0;
}

/* Jansson's limit on nesting bounds the recursion. */
static const struct avro_type *parse_type(struct avro_compiler *compiler, const json_t *json,
                                          const char *space) {
    if (json_is_array(json)) {
        struct avro_type *type = add_type(compiler, AVRO_UNION);
        return parse_members(compiler, type, json, space) == 0 ? type : NULL;
    }
    if (!json_is_string(json) && !json_is_object(json)) {
        error_set(compiler->error, "a type is missing, or is no name, object or list");
        return NULL;
    }
    const char *name = json_is_string(json) ? json_string_value(json) : text_of(json, "type");
    if (name == NULL) {
        return parse_type(compiler, json_object_get(json, "type"), space);
    }
    /* Only the primitive types reserve their names. */
    size_t kinds = json_is_string(json) ? AVRO_STRING + 1 : COUNT_OF(kind_names);
    const char *kind_name = kinds > AVRO_RECORD && strcmp(name, "error") == 0 ? "record" : name;
    for (size_t kind = 0; kind < kinds; kind++) {
        if (strcmp(kind_name, kind_names[kind]) == 0) {
            struct avro_type *type = add_type(compiler, (enum avro_kind)kind);
            if (parse_details(compiler, type, json, space) != 0) {
                return NULL;
            }
            note_logic(type, json);
            return type;
        }
    }
    return find_named(compiler, name, space);
}

static const struct avro_type *parse_source(struct avro_compiler *compiler, struct bytes text) {
    json_error_t cause;
    /* Read as an integer, a large default would be an error. */
    json_t *json = json_loadb(text.data, text.size,
                              JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &cause);
    if (json == NULL) {
        error_set(compiler->error, "it is not JSON: %s", cause.text);
        return NULL;
    }
    const struct avro_type *type = parse_type(compiler, json, "");
    json_decref(json);
    return type;
}

void *avro_compile(const struct schema_source *sources, size_t count, struct error *error) {
    struct avro_schema *schema = xcalloc(1, sizeof *schema);
    struct avro_compiler compiler = {.schema = schema, .indexes = json_object(), .error = error};
    for (size_t i = 0; i < count && schema != NULL; i++) {
        schema->root = parse_source(&compiler, sources[i].text);
        if (schema->root == NULL) {
            if (i + 1 < count) {
                error_wrap(error, "in the reference %.200s", sources[i].name);
            }
            avro_free(schema);
            schema = NULL;
        }
    }
    json_decref(compiler.indexes);
    free(compiler.named);
    return schema;
}

void avro_free(void *schema) {
    for (struct avro_type *type = ((struct avro_schema *)schema)->types, *next; type != NULL;
         type = next) {
        next = type->next;
        for (size_t i = 0; i < type->member_count; i++) {
            free((void *)type->members[i].name.data);
        }
        free(type->members);
        free(type);
    }
    free(schema);
}
