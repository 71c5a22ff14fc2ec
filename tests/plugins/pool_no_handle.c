/* A plugin that forgot its handler. */
#include <weir.h>

WEIR_HANDLER(.handle = NULL);
