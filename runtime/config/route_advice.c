#include "config/route_advice.h"

#include <string.h>

#include "config/entries.h"

static void replace(struct error *error, const char *old, const char *fresh) {
    const char *at = strstr(error->text, old);
    if (at != NULL) {
        error_set(error, "%.*s%s%s", (int)(at - error->text), error->text, fresh, at + strlen(old));
    }
}

void route_reword_advice(const struct config *route, struct error *error) {
    if (route->root == NULL || strcmp(route->route_name, DEFAULT_ROUTE) == 0) {
        return;
    }
    const struct entry *handler = entries_find(route->entries, "main", "handler");
    if (handler != NULL && handler->typed_as != NULL) {
        replace(error, "[main] handler", handler->typed_as);
    }
    struct error keys;
    error_set(&keys, "[" ROUTE_PREFIX "%s] handler.*, [handler]", route->route_name);
    replace(error, "its [handler] settings", keys.text);
    replace(error, "or [handler] format", "or handler.format");
}
