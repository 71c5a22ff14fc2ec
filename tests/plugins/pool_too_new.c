/* A plugin built against a header from the future. */
#include <weir.h>

#undef WEIR_LEVEL
#define WEIR_LEVEL 999

WEIR_HANDLER(.handle = NULL);
