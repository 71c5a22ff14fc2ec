"""Usage: compare.py WEIR BROKER APICURIO_JAR SEED SCHEMAS

Writes records to a dead-letter topic with Confluent's serializers, and compares what
`weir dlq list --json` makes of them. That is done twice: with an Apicurio server, and with the
registry that Confluent's client has for tests, which unlike that server has GUIDs and descriptors.
"""

import contextlib
import http.server
import io
import json
import pathlib
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse

import fastavro
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import (
    IntegerSerializer,
    MessageField,
    SerializationContext,
)
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from random_avro import Inventor, agree

WEIR, BROKER, JAR, SEED, SCHEMAS = sys.argv[1:]
RECORDS_PER_SCHEMA = 10


class Topic:
    """A dead-letter topic, and what each of its records should decode to."""

    def __init__(self, folder, name, url):
        self.name = f"{folder.name}-{name}"
        self.config = folder / f"{name}.conf"
        self.config.write_text(
            f"[kafka]\nbootstrap.servers = {BROKER}\ngroup.id = {self.name}\n"
            f"[main]\ntopics = orders\nhandler = http://127.0.0.1/unused\n"
            f"[dlq]\ntopic = {self.name}\n[schema]\nregistry = {url}\n"
        )
        admin = AdminClient({"bootstrap.servers": BROKER})
        admin.create_topics([NewTopic(self.name, 1)])[self.name].result()
        self.producer = Producer({"bootstrap.servers": BROKER, "enable.idempotence": True})
        self.expected = []

    def context(self, field=MessageField.VALUE):
        return SerializationContext(self.name, field, [])

    def write(self, expected, headers=None, **parts):
        self.producer.produce(self.name, headers=headers, **parts)
        self.expected.append(expected)

    def write_value(self, serializer, value, expected):
        context = self.context()
        data = serializer(value, context)
        self.write({"value": expected}, context.headers, value=data)

    def decoded(self):
        assert self.producer.flush(60) == 0
        output = subprocess.check_output([WEIR, "dlq", "list", "--json", "-c", self.config])
        return [json.loads(line).get("decoded", {}) for line in output.decode("ascii").splitlines()]

    def compare(self):
        for ours, theirs in zip(self.decoded(), self.expected, strict=True):
            assert agree(ours, theirs), f"seed {SEED}: weir read\n{ours}\nand not\n{theirs}"
        print(f"{self.name}: {len(self.expected)} records agree")


def under(subject, framing=None):
    """A serializer's settings."""
    settings = {"subject.name.strategy": lambda context, name: subject}
    return settings | ({"schema.id.serializer": framing} if framing else {})


def guid_prefix(payload, context, schema_id):
    return schema_id.guid_to_bytes() + payload


def id_header(payload, context, schema_id):
    context.headers.append(("__value_schema_id", schema_id.id_to_bytes()))
    return payload


def write_random_avro(topic, client, rng, framings):
    for number in range(int(SCHEMAS)):
        inventor = Inventor(rng)
        schema, make = (inventor.record if number % 4 else inventor.any)(3, "")
        if schema == "bytes" or (isinstance(schema, dict) and schema["type"] == "bytes"):
            continue  # written without a length; see write_bytes
        settings = under(f"random{number}", rng.choice(framings))
        serializer = AvroSerializer(client, json.dumps(schema), conf=settings)
        parsed = fastavro.parse_schema(schema)
        for _ in range(RECORDS_PER_SCHEMA):
            context = topic.context()
            data = serializer(make(rng), context)
            if data is not None:
                start = 0 if context.headers else 5 if data[0] == 0 else 17
                value = fastavro.schemaless_reader(io.BytesIO(data[start:]), parsed)
                topic.write({"value": value}, context.headers, value=data)


def write_keys(topic, client):
    serializer = AvroSerializer(client, '"string"', conf=under(f"{topic.name}-key"))
    for length in range(20):
        key = "k" * length
        topic.write({"key": key}, key=serializer(key, topic.context(MessageField.KEY)))
    topic.write({}, key=IntegerSerializer()(7))


def write_bytes(topic, client):
    topic.write_value(AvroSerializer(client, '"bytes"', conf=under("bytes")), b"\2hi", b"\2hi")


def write_json(topic, client):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A", "type": "object"}
    serializer = JSONSerializer(json.dumps(schema), client, conf=under("json"))
    value = {"name": "Zoë 😀", "total": 19.99, "count": 2**63 - 1}
    topic.write_value(serializer, value, value)


def write_avro_references(topic, client):
    def record(name, field_type, *references):
        text = {"type": "record", "name": name, "fields": [{"name": "a", "type": field_type}]}
        return Schema(json.dumps(text), "AVRO", [SchemaReference(r, r, 1) for r in references])

    client.register_schema("shop.Money", record("shop.Money", "long"))
    client.register_schema("shop.Line", record("shop.Line", "shop.Money", "shop.Money"))
    schema = record("shop.Order", "shop.Line", "shop.Line")
    value = {"a": {"a": {"a": 5}}}
    topic.write_value(AvroSerializer(client, schema, conf=under("order")), value, value)


def write_protobuf(topic, client, framings):
    pool = descriptor_pool.DescriptorPool()
    for text in (
        """name: "shop/money.proto" syntax: "proto3"
           message_type { name: "Money" field { name: "in_cents" number: 1 type: TYPE_INT32 } }""",
        """name: "order.proto" syntax: "proto3" dependency: "shop/money.proto"
           message_type { name: "First" field { name: "total" number: 1 type_name: ".Money" } }
           message_type { name: "Second" field { name: "total" number: 2 type_name: ".Money" }
               nested_type { name: "In" field { name: "total" number: 3 type_name: ".Money" } } }""",
    ):
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    value = {"total": {"in_cents": 5}}
    for name in ("First", "Second", "Second.In"):
        message = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        for framing in framings:
            serializer = ProtobufSerializer(message, client, under("proto", framing))
            topic.write_value(serializer, message(**value), value)


@contextlib.contextmanager
def apicurio(folder):
    log = folder / "apicurio.log"
    options = ["-XX:TieredStopAtLevel=1", "-Dquarkus.http.host=127.0.0.1", "-Dquarkus.http.port=0"]
    with log.open("w") as output:
        server = subprocess.Popen(
            ["java", *options, "-jar", JAR], stdout=output, stderr=output, cwd=folder
        )
    try:
        until = time.monotonic() + 300
        while not (url := re.search(r"Listening on: (http://[\d.]+:\d+)\s", log.read_text())):
            assert server.poll() is None and time.monotonic() < until, log.read_text()
            time.sleep(0.1)
        yield url[1] + "/apis/ccompat/v6"
    finally:
        server.kill()
        server.wait()


def serve(client):
    """Puts the client's own registry on a port."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path = urllib.parse.urlsplit(self.path).path
            match [urllib.parse.unquote(part) for part in path.split("/")[1:]]:
                case ["schemas", "ids", number]:
                    body = client.get_schema(int(number)).to_dict()
                case ["schemas", "guids", guid]:
                    body = client.get_schema_by_guid(guid).to_dict()
                case ["subjects", subject, "versions", version]:
                    body = client.get_version(subject, int(version)).schema.to_dict()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def with_apicurio(folder, rng):
    with apicurio(folder) as url:
        client = SchemaRegistryClient({"url": url})
        topic = Topic(folder, "apicurio", url)
        write_random_avro(topic, client, rng, [None, id_header])
        write_avro_references(topic, client)
        write_keys(topic, client)
        write_bytes(topic, client)
        write_json(topic, client)
        for prefix, cause in (
            (b"\0\0\1\0\0", "65536: the registry has no such schema"),
            (b"\1" * 17, "01010101-0101-0101-0101-010101010101: the registry has no GUIDs"),
        ):
            topic.write(
                {"value_error": f"cannot decode the value with schema {cause}"}, value=prefix
            )
        topic.compare()

        topic.config.write_text(topic.config.read_text().replace("/ccompat/", "/wrong/"))
        errors = [line["value_error"] for line in topic.decoded()[-2:]]
        assert all("check the URL" in error for error in errors), errors


def with_client_registry(folder, rng):
    client = SchemaRegistryClient.new_client({"url": "mock://"})
    topic = Topic(folder, "guids", serve(client))
    framings = [None, id_header, guid_prefix, header_schema_id_serializer]
    write_random_avro(topic, client, rng, framings)
    write_avro_references(topic, client)
    write_protobuf(topic, client, framings)
    topic.compare()


with tempfile.TemporaryDirectory(prefix="weir-schemas-") as name:
    with_client_registry(pathlib.Path(name), random.Random(f"{SEED} guids"))
    with_apicurio(pathlib.Path(name), random.Random(f"{SEED} apicurio"))
