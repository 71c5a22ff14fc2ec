/* The rules of [schema]. */
#include <curl/curl.h>
#include <string.h>

#include "base/strings.h"
#include "config/entries.h"
#include "config/load_steps.h"
#include "config/settings.h"

#define HEADER_NAME_CHARACTERS                                                                     \
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~"

static bool has_part(CURLU *url, CURLUPart which) {
    char *part = NULL;
    bool has = curl_url_get(url, which, &part, 0) == CURLUE_OK;
    curl_free(part);
    return has;
}

static bool fits_a_header(const char *value) {
    return value == NULL || !MATCHES(value, "*[\001-\010\012-\037\177]*");
}

static int add_header(struct schema_config *schema, const struct entry *entry,
                      struct error *error) {
    const char *name = entry->key + strlen(HEADER_KEY);
    if (name[0] == '\0' || name[strspn(name, HEADER_NAME_CHARACTERS)] != '\0') {
        return error_set(error, "a header's name is made of letters, digits and '-'");
    }
    if (entry->value[0] == '\0' || !fits_a_header(entry->value)) {
        return error_set(error, "a header's value is one line of text");
    }
    properties_add(&schema->headers, name, entry->value);
    return 0;
}

static int check_entries(struct config *config, struct error *error) {
    for (size_t i = 0; i < config->entries->count; i++) {
        const struct entry *entry = &config->entries->items[i];
        if (strcmp(entry->section, "schema") != 0 || entry->is_default) {
            continue;
        }
        /* The printed settings restate the defaults, and must load again. */
        if (config->schema_registry == NULL &&
            setting_find("schema", entry->key)->fallback == NULL) {
            error_set(error, "nothing is decoded without a registry; add [schema] registry, such "
                             "as registry = http://registry:8081");
            return entry_blame(entry, error);
        }
        if (starts_with(entry->key, HEADER_KEY) && add_header(&config->schema, entry, error) != 0) {
            return entry_blame(entry, error);
        }
    }
    return 0;
}

static int check_url(const struct config *config, bool *has_login, struct error *error) {
    const char *text = config->schema_registry;
    CURLU *url = curl_url();
    bool is_valid = is_http_url(text) && strpbrk(text, "?#") == NULL && !MATCHES(text, "*,*://*") &&
                    curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
    *has_login = is_valid && has_part(url, CURLUPART_USER);
    curl_url_cleanup(url);
    if (is_valid) {
        return 0;
    }
    struct entry *entry = entries_find(config->entries, "schema", "registry");
    entry->secret = strchr(text, '@') != NULL;
    error_set(error, "expected one URL, as http://HOST[:PORT][/PATH] or the same with https://");
    return entry_blame(entry, error);
}

static int check_login(const struct config *config, bool in_url, struct error *error) {
    const struct schema_config *schema = &config->schema;
    bool is_basic = in_url || schema->user != NULL;
    bool in_header = properties_find(&schema->headers, "authorization") != NULL;
    const struct {
        bool is_broken;
        const char *key, *reason;
    } rules[] = {
        {in_url && schema->user != NULL, "user", "the URL names a user too; remove one"},
        {schema->password != NULL && schema->user == NULL, "password",
         "a password needs a user; add [schema] user"},
        {schema->token != NULL && is_basic, "token",
         "a login is a user with a password, or a token; remove one"},
        {in_header && (is_basic || schema->token != NULL), HEADER_KEY "authorization",
         "the user or the token already sets this header; remove one"},
        {!fits_a_header(schema->token), "token", "a token is one line of text"},
        {schema->tls_key != NULL && schema->tls_cert == NULL, "tls.key",
         "a key needs its certificate; add [schema] tls.cert"},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i].is_broken) {
            error_set(error, "%s", rules[i].reason);
            return entry_blame(entries_find(config->entries, "schema", rules[i].key), error);
        }
    }
    return 0;
}

int schema_section_load(struct config *config, struct error *error) {
    if (check_entries(config, error) != 0) {
        return -1;
    }
    if (config->schema_registry == NULL) {
        return 0;
    }
    config->schema_delivers_json = config->schema.delivery == DELIVER_JSON;
    bool has_login = false;
    return check_url(config, &has_login, error) != 0 ? -1 : check_login(config, has_login, error);
}
