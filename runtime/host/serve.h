/* The life of a host process. */
#ifndef WEIR_HOST_SERVE_H
#define WEIR_HOST_SERVE_H

#include "base/error.h"

/* Returns once the parent has had the plugin closed, or -1 if no pool started this process. */
int serve_parent(struct error *error);

#endif
