#include "tests/support/certificates.h"

#include "tests/support/e2e/child.h"
#include "tests/support/e2e/scenario.h"

static const char script[] =
    "cd \"$1\"\n"
    "make() {\n"
    "    name=$1 && shift\n"
    "    openssl req -config /dev/null -x509 -days 2 -subj \"/CN=$name\" -noenc -newkey ec \\\n"
    "        -pkeyopt ec_paramgen_curve:P-256 -keyout \"$name.key\" -out \"$name.crt\" \"$@\"\n"
    "    cat \"$name.key\" \"$name.crt\" >\"$name.pem\"\n"
    "}\n"
    "make ca -addext basicConstraints=critical,CA:true\n"
    "make stranger -addext basicConstraints=critical,CA:true\n"
    "make server -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1\n"
    "make client -CA ca.crt -CAkey ca.key -addext extendedKeyUsage=clientAuth\n"
    "openssl pkey -in client.key -aes128 -passout pass:" KEY_PASSWORD " -out locked.key\n";

void make_certificates(void) {
    struct child shell = child_start((struct child_options){
        .arguments = WORDS("/bin/sh", "-ec", script, "sh", the.folder),
        .output = in_folder("openssl.log"),
    });
    ck_assert_msg(child_wait(&shell) == 0, "cannot make certificates: see openssl.log");
}
