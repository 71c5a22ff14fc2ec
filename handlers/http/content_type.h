/* The type of a value for which neither the record nor the settings name one. */
#ifndef WEIR_HTTP_CONTENT_TYPE_H
#define WEIR_HTTP_CONTENT_TYPE_H

#include <weir.h>

/* Whether it is a well-formed JSON object or array, in UTF-8. A byte-order mark may come first. */
bool is_json_document(weir_bytes value);

#endif
