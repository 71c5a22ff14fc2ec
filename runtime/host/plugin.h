/* Loads a plugin into this process, for good. */
#ifndef WEIR_HOST_PLUGIN_H
#define WEIR_HOST_PLUGIN_H

#include <weir.h>

#include "base/error.h"

/* Fills in `plugin`, with NULL for what it does not provide. */
int plugin_load(weir_plugin *plugin, const char *path, struct error *error);

/* Runs the open hook, if there is one, for a call that has begun. */
int plugin_open(const weir_plugin *plugin, weir_call *call, void **state, struct error *error);

#endif
