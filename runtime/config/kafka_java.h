/* Help for a [kafka] section that was copied from a Java client. */
#ifndef WEIR_CONFIG_KAFKA_JAVA_H
#define WEIR_CONFIG_KAFKA_JAVA_H

#include "base/error.h"

/* What to use instead of a property or value that only Java has, or NULL. */
const char *java_advice(const char *name, const char *value);
/* A list of assignors, by librdkafka's names or Java's, as a new string in librdkafka's. */
char *assignors_translate(const char *list, struct error *error);

#endif
