"""The example apps with their own runtime.conf, side by side on one Postgres."""

import json
import os
from collections import Counter
from pathlib import Path

from rig import JAVA, Postgres, Weir, assert_equal, create_topic, produce, read_topic
from stage import wait_for

COMMANDS = {
    "fastapi": [Path(os.environ["FASTAPI"], "bin/uvicorn"), "--app-dir", "examples/fastapi"]
    + ["--port", "0", "app:app"],
    "express": ["node", Path(os.environ["EXPRESS"], "app.js")],
    "net-http": [Path(os.environ["NET_HTTP"], "shop")],
    "spring-boot": [*JAVA, "-jar", Path(os.environ["SPRING_BOOT"], "target/shop-1.jar")],
}
PORT = r"(?:running on http://127.0.0.1:|listening on \D*(?:127.0.0.1:)?|started on port )(\d+)\s"
REJECTION = "the app answered reject: an order needs a sku and a positive quantity"
REJECTED = [
    b'{"sku":"tea"}',
    b'{"sku":"tea","quantity":2.5}',
    b'{"sku":"tea","quantity":"2"}',
    b'{"sku":7,"quantity":2}',
    b'{"sku":null,"quantity":2}',
    b"[]",
    b"no JSON",
    b"\xff\x00",
    None,
]
DEEP = b"[" * 5000 + b"]" * 5000  # some frameworks refuse a whole request that holds this
POISON = b'{"sku":"poison","quantity":1}'  # passes the app's checks, and fails its transaction


class Example:
    def __init__(self, rig, postgres, name):
        self.name, self.postgres = name, postgres
        postgres.query("postgres", f'CREATE DATABASE "{name}"')
        self.query(Path("examples/shop.sql").read_text())
        self.query("ALTER TABLE shipments ADD CHECK (sku <> 'poison')")

        url = postgres.url(name)
        command = ["env", "PORT=0", f"DATABASE_URL={url}", f"JDBC_DATABASE_URL=jdbc:{url}"]
        _, port = rig.start(name, command + COMMANDS[name], PORT)
        self.weir = Weir(
            rig,
            name,
            f"{rig.topic}-{name}-orders",
            f"http://127.0.0.1:{port}/orders",
            Path("examples", name, "runtime.conf"),
            DATABASE_URL=url,
            WEIR_RETRY_ATTEMPTS=2,
            WEIR_RETRY_BACKOFF="100ms",
        )
        self.weir.ask("migrate")
        # The topic `invoices` is shared, so the skus name the group.
        self.orders = {f"{self.weir.group} crème '{n}'": n for n in range(1, 601)}

    def query(self, sql):
        return self.postgres.query(self.name, sql)

    def try_the_sample(self):
        for options in [], ["--batch", "3"]:
            output = self.weir.ask("try", "--json", *options, "examples/orders.jsonl")
            lines = [json.loads(line) for line in output.splitlines()]
            assert_equal(
                [(line["verdict"], line["error"], len(line["emits"])) for line in lines],
                [("ok", None, 1), ("reject", REJECTION, 0), ("ok", None, 1)],
            )
        assert_equal(self.query("DELETE FROM shipments RETURNING *"), ["tea|2", "crème|1"])

    def produce_orders(self):
        values = []
        for sku, n in self.orders.items():
            # A run of these fills batch.bytes, and one is nearly as large as Kafka allows.
            padding = 990_000 if n == 400 else 40_000 if 450 < n <= 500 else 0
            values.append(json.dumps({"sku": sku, "quantity": n, "note": "x" * padding}))
        for place, value in enumerate([*REJECTED, DEEP, POISON]):
            values.insert(15 + 30 * place, value)
        create_topic(self.weir.topic, 2)
        keys = ["deep" if value is DEEP else f"k{n}" for n, value in enumerate(values)]
        produce(self.weir.topic, [{"key": k, "value": v} for k, v in zip(keys, values)])

    def check(self, deliveries):
        self.weir.wait_until_done()
        self.weir.stop()

        shipments = self.query("SELECT sku, quantity FROM shipments ORDER BY quantity")
        assert_equal(shipments, [f"{sku}|{n}" for sku, n in self.orders.items()])
        # Rows with one xmin were written by one transaction, and so came in one request.
        largest = max(map(int, self.query("SELECT count(*) FROM shipments GROUP BY xmin::text")))
        assert 10 <= largest <= 100, f"the largest batch had {largest} records"

        letters = self.weir.letters()
        deep = [letter["note"] for letter in letters if letter["key"] == "deep"]
        assert_equal([(n["reason"], n["attempts"]) for n in deep], [("rejected", 1)] * deliveries)
        notes = [letter["note"] for letter in letters if letter["key"] != "deep"]
        for note in notes:  # each framework words a 500 in its own way
            note["error"] = "HTTP 500" if note["error"].startswith("HTTP 500") else note["error"]
        assert_equal(
            Counter((n["reason"], n["attempts"], n["error"]) for n in notes),
            {
                ("rejected", 1, REJECTION): deliveries * len(REJECTED),
                ("failed", 2, "HTTP 500"): deliveries,
            },
        )
        retried = [message.value() for message in read_topic(f"{self.weir.group}.retry")]
        assert_equal(retried, [POISON] * deliveries)

        # A repeat that emitted other bytes would count as an invoice of its own.
        invoices = Counter((m.key().decode(), m.value()) for m in read_topic("invoices"))
        seen = [
            (key, json.loads(value)["quantity"], count)
            for (key, value), count in invoices.items()
            if key in self.orders
        ]
        assert_equal(sorted(seen), sorted((sku, n, deliveries) for sku, n in self.orders.items()))


def examples_ship_each_order_once(rig):
    postgres = Postgres(rig)
    create_topic("invoices", 1)
    examples = [Example(rig, postgres, name) for name in COMMANDS]
    for example in examples:
        example.try_the_sample()
        example.produce_orders()
        example.weir.start()
    for example in examples:
        example.check(deliveries=1)

    # Everything comes again, and first meets a database that is down.
    postgres.stop()
    for example in examples:
        example.weir.ask("group", "reset", "--to", "earliest", "--execute")
        example.weir.start()
    for example in examples:
        wait_for(f"a 503 from {example.name}", lambda e=example: "HTTP 503" in e.weir.log())
    postgres.start()
    for example in examples:
        example.check(deliveries=2)
