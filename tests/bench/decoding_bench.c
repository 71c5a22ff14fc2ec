/* CPU to turn one order of about 200 bytes into JSON: weir's decoders beside the official Java
 * libraries. */
#include <time.h>

#include "schema/decoder.h"
#include "tests/support/bench.h"
#include "tests/support/protoc.h"

enum {
    RECORDS = 1000000,
    JAVA_LIMIT_S = 900,
};

static const char java[] = "tests/bench/decoders/run";

static const char avro_schema[] =
    "{'type':'record','name':'Order','fields':["
    "{'name':'order_id','type':'string'},{'name':'customer','type':'long'},"
    "{'name':'email','type':['null','string']},"
    "{'name':'status','type':{'type':'enum','name':'Status','symbols':['NEW','PAID']}},"
    "{'name':'placed_at','type':{'type':'long','logicalType':'timestamp-millis'}},"
    "{'name':'lines','type':{'type':'array','items':{'type':'record','name':'Line','fields':["
    "{'name':'sku','type':'string'},{'name':'quantity','type':'int'},"
    "{'name':'price','type':'double'}]}}},"
    "{'name':'tags','type':{'type':'map','values':'string'}},"
    "{'name':'gift','type':'boolean'},{'name':'note','type':'string'}]}";

static const char avro_order[] =
    "{'order_id':'3f2b8c1e-7a44-4c1d-9e55-0a1b2c3d4e5f','customer':123456789,"
    "'email':{'string':'someone@example.com'},'status':'PAID','placed_at':1700000000123,"
    "'lines':[{'sku':'SKU-10001','quantity':2,'price':19.99},"
    "{'sku':'SKU-10002','quantity':1,'price':5.25},{'sku':'SKU-10003','quantity':4,'price':120.5}],"
    "'tags':{'channel':'web'},'gift':true,"
    "'note':'leave it at the back door, behind the larger of the two pots'}";

static const char proto[] =
    "syntax = 'proto3'; import 'google/protobuf/timestamp.proto';"
    "message Order { string order_id = 1; int64 customer = 2; string email = 3; Status status = 4;"
    "  google.protobuf.Timestamp placed_at = 5; repeated Line lines = 6;"
    "  map<string, string> tags = 7; bool gift = 8; string note = 9; }"
    "message Line { string sku = 1; int32 quantity = 2; double price = 3; }"
    "enum Status { NEW = 0; PAID = 1; }";

static const char proto_order[] =
    "order_id: '3f2b8c1e-7a44-4c1d-9e55-0a1b2c3d4e5f' customer: 123456789 "
    "email: 'someone@example.com' status: PAID placed_at {seconds: 1700000000 nanos: 123000000} "
    "lines {sku: 'SKU-10001' quantity: 2 price: 19.99} "
    "lines {sku: 'SKU-10002' quantity: 1 price: 5.25} "
    "lines {sku: 'SKU-10003' quantity: 4 price: 120.5} "
    "tags {key: 'channel' value: 'web'} gift: true note: 'please leave it at the garage'";

struct java_job {
    const char *name;
    bool has_same_json;
};

static const struct decoder *decoder;
static struct bytes schema, record;
static struct builder json; /* weir's */

static struct bytes with_double_quotes(const char *text) {
    char *copy = keep(strdup(text));
    for (char *quote = copy; (quote = strchr(quote, '\'')) != NULL;) {
        *quote = '"';
    }
    return (struct bytes){copy, strlen(copy)};
}

static void save(const char *name, struct bytes bytes) {
    FILE *file = fopen(in_folder(name), "w");
    ck_assert(file != NULL && fwrite(bytes.data, bytes.size, 1, file) == 1 && fclose(file) == 0);
}

static struct bytes load(const char *name) {
    char *data = keep(malloc(BUFSIZ));
    FILE *file = fopen(in_folder(name), "r");
    ck_assert(file != NULL);
    size_t size = fread(data, 1, BUFSIZ, file);
    fclose(file);
    return (struct bytes){data, size};
}

static char *output_of(const char *const *arguments) {
    struct child child = child_start((struct child_options){
        .arguments = arguments, .output = in_folder("java.out"), .errors = in_folder("java.log")});
    WAIT_LONG_UNTIL(JAVA_LIMIT_S, child_has_ended(&child));
    ck_assert_int_eq(child.exit_status, 0);
    return keep(file_contents(in_folder("java.out"), 0));
}

/* The serial collector takes the least CPU. */
static char *run_java(const char *job) {
    return output_of(WORDS(java, "-XX:+UseSerialGC", formatted("-Djob=%s", job),
                           formatted("-Dfolder=%s", in_folder(".")),
                           formatted("-Drecords=%lld", (long long)scaled(RECORDS))));
}

static struct sample by_java(const void *argument) {
    const struct java_job *job = argument;
    char *figure = run_java(job->name), *text = strsep(&figure, "\n");
    ck_assert(figure != NULL);
    json_t *theirs = json_loads(text, 0, NULL), *ours = json_loads(json.data, 0, NULL);
    ck_assert_msg(job->has_same_json ? json_equal(theirs, ours) : theirs != NULL,
                  "Java wrote %s, and weir %s", text, json.data);
    json_decref(theirs);
    json_decref(ours);
    return (struct sample){.cpu_us = strtod(figure, NULL)};
}

static struct sample by_weir(const void *unused) {
    (void)unused;
    struct error error;
    void *compiled = decoder->compile(&(struct schema_source){"", schema}, 1, &error);
    ck_assert_msg(compiled != NULL, "%s", error.text);
    int64_t records = scaled(RECORDS);
    clock_t start = clock();
    for (int64_t i = 0; i < records; i++) {
        json.size = 0;
        if (decoder->decode(compiled, NULL, 0, record, &json, &error) != 0) {
            ck_abort_msg("%s", error.text);
        }
    }
    double cpu_us = (double)(clock() - start) * 1e6 / CLOCKS_PER_SEC;
    builder_text(&json);
    decoder->free(compiled);
    return (struct sample){.cpu_us = cpu_us / (double)records};
}

static void prepare(void) {
    printf("\nThe libraries run on Java %s", output_of(WORDS(java, "--prepare")));
    save("schema", schema);
    save("record", record);
}

START_TEST(avro_to_json) {
    decoder = &avro_decoder;
    schema = with_double_quotes(avro_schema);
    record = with_double_quotes(avro_order);
    prepare();
    run_java("avro-write");
    record = load("record");
    struct contender contenders[] = {
        {.name = "weir", .run = by_weir},
        {.name = "Java, GenericData.toString",
         .run = by_java,
         .argument = &(struct java_job){"avro-plain", true}},
        {.name = "Java, JsonEncoder",
         .run = by_java,
         .argument = &(struct java_job){"avro-encoder", false}},
    };
    compare(formatted("Avro to JSON, %zu bytes", record.size), contenders, COUNT_OF(contenders));
}
END_TEST

START_TEST(protobuf_to_json) {
    struct error error;
    decoder = protobuf_decoder(&error);
    ck_assert_msg(decoder != NULL, "%s", error.text);
    schema = protoc_describe(proto);
    record = protoc_encode(proto, "Order", proto_order);
    prepare();
    struct contender contenders[] = {
        {.name = "weir", .run = by_weir},
        {.name = "Java, DynamicMessage and JsonFormat",
         .run = by_java,
         .argument = &(struct java_job){"protobuf", true}},
    };
    compare(formatted("Protobuf to JSON, %zu bytes", record.size), contenders,
            COUNT_OF(contenders));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("decoding benchmark");
    add_benchmark(suite, avro_to_json);
    add_benchmark(suite, protobuf_to_json);
    return suite;
}
