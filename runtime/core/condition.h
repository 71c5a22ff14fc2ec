/* A route's `when`: clauses such as `header:type is not a, b*`, joined by `and`. Pure. */
#ifndef WEIR_CORE_CONDITION_H
#define WEIR_CORE_CONDITION_H

#include "core/fields.h"

#define CLAUSES_MAX 32
#define CLAUSE_VALUES_MAX 1000

/* Text in which a NUL stands for `*`. */
struct wildcard {
    char *text;
    size_t size;
    bool has_star;
};

struct clause {
    const struct field *field;
    bool is_negated;
    struct wildcard *values;
    size_t count;
};

/* It starts zeroed, and then holds for any record. */
struct condition {
    struct clause *clauses;
    size_t count;
};

/* Free it after a failure too. An error quotes nothing of the text. */
int condition_parse(struct condition *condition, struct field_table *table, const char *text,
                    struct error *error);
void condition_free(struct condition *condition);

bool condition_holds(const struct condition *condition, struct field_reader *reader);
/* Whether any of the clause's values matches. In `bytes`, only a star matches a NUL. */
bool clause_lists(const struct clause *clause, struct bytes bytes);
bool wildcard_matches(const struct wildcard *wildcard, struct bytes bytes);

#endif
