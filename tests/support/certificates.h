/* Keys and certificates, made for one test and thrown away with its folder. */
#ifndef WEIR_TESTS_CERTIFICATES_H
#define WEIR_TESTS_CERTIFICATES_H

#define KEY_PASSWORD "opens-the-key"

/* Puts NAME.crt and NAME.key, and NAME.pem with both, in the test's folder for each of:
 *     ca        an authority
 *     server    for 127.0.0.1, from that authority
 *     client    for CN=client, from that authority; locked.key is its key under KEY_PASSWORD
 *     stranger  another authority, which nobody trusts */
void make_certificates(void);

#endif
