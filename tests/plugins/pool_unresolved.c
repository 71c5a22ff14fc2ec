/* A plugin that was not linked with a library that it needs. */
#include <weir.h>

weir_verdict from_a_missing_library(weir_call *call, const weir_record *record, void *state);

WEIR_HANDLER(.handle = from_a_missing_library);
