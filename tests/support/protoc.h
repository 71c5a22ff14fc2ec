/* Schemas and messages, written by the official compiler. A `proto` is the text of a .proto file
 * that imports only google/protobuf files. The bytes last as long as the test. */
#ifndef WEIR_TESTS_PROTOC_H
#define WEIR_TESTS_PROTOC_H

#include "core/record.h"

/* Its FileDescriptorProto. */
struct bytes protoc_describe(const char *proto);
/* A FileDescriptorProto from its text format, which may say what no .proto file can. */
struct bytes protoc_descriptor(const char *text);
/* A message of that full name, from its text format. */
struct bytes protoc_encode(const char *proto, const char *type, const char *text);

#endif
