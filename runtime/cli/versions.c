/* Each version comes from the loaded library, except that of hiredis, which only its header gives.
 */
#include "cli/versions.h"

#include <curl/curl.h>
#include <ev.h>
#include <hiredis/hiredis.h>
#include <jansson.h>
#include <libpq-fe.h>
#include <librdkafka/rdkafka.h>
#include <microhttpd.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/version.h"

void print_versions(void) {
    unsigned xxhash = XXH_versionNumber();
    printf("weir %s\n", WEIR_RELEASE);
    printf("librdkafka %s\n", rd_kafka_version_str());
    printf("libev %d.%d\n", ev_version_major(), ev_version_minor());
    printf("libpq %d.%d\n", PQlibVersion() / 10000, PQlibVersion() % 10000);
    printf("hiredis %d.%d.%d\n", HIREDIS_MAJOR, HIREDIS_MINOR, HIREDIS_PATCH);
    printf("libcurl %s\n", curl_version_info(CURLVERSION_NOW)->version);
    printf("libmicrohttpd %s\n", MHD_get_version());
    printf("jansson %s\n", jansson_version_str());
    printf("xxhash %u.%u.%u\n", xxhash / 10000, xxhash / 100 % 100, xxhash % 100);
}
