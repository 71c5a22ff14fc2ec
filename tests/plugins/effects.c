/* The scripted plugin, with effects that come before each script runs.
 *
 * The record is emitted, unchanged, to each topic of `[handler] emit`, a list separated by spaces.
 * With a database, its key is inserted into the table `effects`. `[handler] scripted` is the path
 * of the plugin that does the rest. */
#include <dlfcn.h>
#include <libpq-fe.h>
#include <weir.h>

static _Atomic(const weir_plugin *) scripted;

static weir_verdict open_worker(weir_call *call, void **state) {
    const weir_plugin *(*entry)(void);
    *(void **)&entry = dlsym(dlopen(weir_setting(call, "scripted"), RTLD_NOW), "weir_plugin_v1");
    scripted = entry();
    return scripted->open(call, state);
}

static void emit_to_each(weir_call *call, const weir_record *record, const char *topics) {
    char list[1024];
    snprintf(list, sizeof list, "%s", topics);
    char *rest = list;
    for (const char *topic; (topic = strsep(&rest, " ")) != NULL;) {
        weir_emit(call, record,
                  &(weir_message){topic, record->key, record->value, record->headers,
                                  record->header_count});
    }
}

static weir_verdict handle(weir_call *call, const weir_record *record, void *state) {
    if (weir_setting(call, "emit") != NULL) {
        emit_to_each(call, record, weir_setting(call, "emit"));
    }
    if (weir_postgres(call) != NULL) {
        PQclear(PQexecParams(weir_postgres(call), "INSERT INTO effects VALUES ($1::text)", 1, NULL,
                             (const char *[]){record->key.data}, (int[]){(int)record->key.size},
                             (int[]){1}, 0));
    }
    return scripted->handle(call, record, state);
}

WEIR_HANDLER(.handle = handle, .open = open_worker);
