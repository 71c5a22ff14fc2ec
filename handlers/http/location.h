/* Where a redirect points. */
#ifndef WEIR_HTTP_LOCATION_H
#define WEIR_HTTP_LOCATION_H

#include "http/settings.h"

enum {
    LOCATION_SHOWN_MAX = 256,
};

struct location {
    /* Fit for a log. An app may build the URL from the record, so a word that is in the record but
     * not in the handler's URL is a "*". */
    char shown[LOCATION_SHOWN_MAX + 1];
    /* With those words, if there are any and the handler's URL is no secret. Otherwise empty. */
    char quoted[LOCATION_SHOWN_MAX + 1];
};

/* Both forms lack the login, query and fragment. False unless `url` is an absolute URL. */
bool location_read(struct location *location, const char *url, const struct http_settings *settings,
                   const weir_record *record);

#endif
