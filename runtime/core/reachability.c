/* A condition is split into cases, each with one value of each `is`. The route is out of reach if
 * every case contradicts itself, names no topic that is read, or satisfies an earlier route.
 *
 * A value with stars is matched as text, in which only another star matches one. So a match means
 * that whatever the value stands for would match. */
#include "core/reachability.h"

#define CASES_MAX 10000

struct condition_case {
    const struct condition *condition;
    size_t choices[CLAUSES_MAX];
    const char *topic; /* or NULL for any */
};

static struct bytes bytes_of(const struct wildcard *wildcard) {
    return (struct bytes){wildcard->text, wildcard->size};
}

static bool excludes_all(const struct clause *known, const struct clause *asked) {
    for (size_t i = 0; i < asked->count; i++) {
        if (!clause_lists(known, bytes_of(&asked->values[i]))) {
            return false;
        }
    }
    return true;
}

/* Whether in this case the clause's field is surely one of its values or, unless `is_listed`,
 * surely none. */
static bool is_sure(const struct condition_case *one, const struct clause *asked, bool is_listed) {
    if (asked->field->kind == FIELD_TOPIC && one->topic != NULL) {
        return clause_lists(asked, (struct bytes){one->topic, strlen(one->topic)}) == is_listed;
    }
    for (size_t i = 0; i < one->condition->count; i++) {
        const struct clause *known = &one->condition->clauses[i];
        const struct wildcard *value = &known->values[one->choices[i]];
        if (known->field == asked->field &&
            (known->is_negated ? !is_listed && excludes_all(known, asked)
                               : clause_lists(asked, bytes_of(value)) == is_listed &&
                                     (is_listed || !value->has_star))) {
            return true;
        }
    }
    return false;
}

static bool is_impossible(const struct condition_case *one) {
    for (size_t i = 0; i < one->condition->count; i++) {
        struct clause clause = one->condition->clauses[i];
        if (!clause.is_negated) {
            clause.values += one->choices[i];
            clause.count = 1;
        }
        if (is_sure(one, &clause, clause.is_negated)) {
            return true;
        }
    }
    return false;
}

static bool satisfies(const struct condition_case *one, const struct condition *other) {
    for (size_t i = 0; i < other->count; i++) {
        if (!is_sure(one, &other->clauses[i], !other->clauses[i].is_negated)) {
            return false;
        }
    }
    return true;
}

static bool next_case(struct condition_case *one) {
    for (size_t i = 0; i < one->condition->count; i++) {
        const struct clause *clause = &one->condition->clauses[i];
        if (!clause->is_negated && ++one->choices[i] < clause->count) {
            return true;
        }
        one->choices[i] = 0;
    }
    return false;
}

/* Sets `taker` if an earlier route takes a case that is possible. */
static bool has_free_case(const struct classifier *classifier, size_t index, const char *topic,
                          const char **taker) {
    struct condition_case one = {&classifier->routes[index].when, .topic = topic};
    size_t cases = 0;
    do {
        size_t earlier = 0;
        if (++cases > CASES_MAX) {
            return true;
        }
        if (is_impossible(&one)) {
            continue;
        }
        while (earlier < index && !satisfies(&one, &classifier->routes[earlier].when)) {
            earlier++;
        }
        if (earlier == index) {
            return true;
        }
        *taker = classifier->routes[earlier].name;
    } while (next_case(&one));
    return false;
}

bool route_is_reachable(const struct classifier *classifier, size_t index,
                        const struct strings *topics, struct error *why) {
    const char *taker = NULL;
    for (size_t i = 0; i < (topics != NULL ? topics->count : 1); i++) {
        if (has_free_case(classifier, index, topics != NULL ? topics->items[i] : NULL, &taker)) {
            return true;
        }
    }
    if (taker != NULL) {
        error_set(why,
                  "earlier routes, such as [route.%s], take all its records; move it above "
                  "them, or narrow them",
                  taker);
    } else if (has_free_case(classifier, index, NULL, &taker) || taker != NULL) {
        error_set(why, "it matches none of [main] topics; add its topic there, or correct `when`");
    } else {
        error_set(why, "its conditions contradict each other; to allow several values, list them "
                       "with commas");
    }
    return false;
}
