/* Finite floating-point numbers as JSON, with as few digits as read back to the same value. */
#ifndef WEIR_BASE_REAL_H
#define WEIR_BASE_REAL_H

#include "base/builder.h"

void real_add(struct builder *out, double value);
void real_add_float(struct builder *out, float value);

#endif
