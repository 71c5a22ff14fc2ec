/* The inspector's own process: it decodes records and follows pointers into them, one at a time. */
#ifndef WEIR_INSPECTOR_SERVE_H
#define WEIR_INSPECTOR_SERVE_H

#include "base/error.h"

/* Returns when the lane has closed the socket. */
int inspector_serve(struct error *error);

#endif
