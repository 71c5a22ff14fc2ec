"""Kafka, Postgres, apps and weir, as the scenarios need them."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from stage import BUILD, LIMIT_S, Stage, free_address, wait_for

HERE = Path(__file__).parent
KAFKA = {"bootstrap.servers": os.environ["TEST_BROKER"], "log_level": 3}
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]  # starts soonest
PLAIN_APPS = {
    "express": ["node", HERE / "express_app.js"],
    "fastapi": [sys.executable, "-m", "uvicorn", "--app-dir", HERE, "--port", "0"]
    + ["--no-access-log", "fastapi_app:app"],
    "gunicorn": [sys.executable, "-m", "gunicorn", "-w", "2", "-b", "127.0.0.1:0"]
    + ["--no-control-socket", "--chdir", HERE, "wsgi_app:app"],
}


def run(*command, **options):
    """Returns the command's standard output."""
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, timeout=LIMIT_S, **options
    )
    assert done.returncode == 0, f"{command}: {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def assert_equal(got, expected):
    assert got == expected, f"got {str(got)[:2000]}\nexpected {str(expected)[:2000]}"


def code_block(page, text):
    """The first block of code on the page that has the text."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", Path(page).read_text(), re.MULTILINE | re.DOTALL)
    return next(block for block in blocks if text in block)


def create_topic(topic, partitions):
    admin = AdminClient(KAFKA)
    if topic not in admin.list_topics(timeout=LIMIT_S).topics:
        admin.create_topics([NewTopic(topic, partitions)])[topic].result()


def produce(topic, records):
    """Each record is a dict of any of key, value and headers."""
    errors = []
    producer = Producer(KAFKA | {"enable.idempotence": True})
    for record in records:
        producer.produce(topic, on_delivery=lambda error, _: errors.append(error), **record)
    producer.flush(LIMIT_S)
    assert_equal(errors, [None] * len(records))


def end_offsets(consumer, topic):
    """Those of the partitions that are not empty."""
    partitions = consumer.list_topics(topic, LIMIT_S).topics[topic].partitions
    ends = {p: consumer.get_watermark_offsets(TopicPartition(topic, p))[1] for p in partitions}
    return {partition: end for partition, end in ends.items() if end > 0}


def read_topic(topic):
    with closing(Consumer(KAFKA | {"group.id": "reader", "enable.auto.commit": False})) as consumer:
        ends = end_offsets(consumer, topic)
        consumer.assign([TopicPartition(topic, partition, 0) for partition in ends])
        messages = consumer.consume(sum(ends.values()), LIMIT_S)
        assert_equal(len(messages), sum(ends.values()))
        return messages


def wait_for_commits(group, topic):
    with closing(Consumer(KAFKA | {"group.id": group})) as consumer:
        ends = end_offsets(consumer, topic)
        partitions = [TopicPartition(topic, partition) for partition in ends]

        def committed():
            return {p.partition: p.offset for p in consumer.committed(partitions, LIMIT_S)}

        wait_for(f"{group} to finish {topic}", lambda: not ends or committed() == ends)


class Rig(Stage):
    """A stage that shows the ends of its logs if the scenario fails."""

    def __exit__(self, kind, error, traceback):
        for log in sorted(self.folder.glob("*.log")) if error else []:
            lines = [line[:300] for line in log.read_text().splitlines()[-15:]]
            print(f"==> {log.name}", *lines, sep="\n", file=sys.stderr)
        return super().__exit__(kind, error, traceback)

    def start_plain_app(self, name):
        """Returns its URL."""
        return self.start(name, PLAIN_APPS[name], r"(http://127\.0\.0\.1:\d+)\s")[1]

    def printed_by(self, name):
        """The JSON objects that the app has printed."""
        lines = (self.folder / f"{name}.log").read_bytes().split(b"\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith(b"{")]


class Weir:
    """A group of one instance. `variables` override the config file, which is empty by default."""

    def __init__(self, rig, name, topic, handler, config=None, **variables):
        self.rig, self.name, self.topic = rig, name, topic
        self.group = f"{rig.topic}-{name}"
        self.config = config or rig.folder / "empty.conf"
        (rig.folder / "empty.conf").touch()
        self.variables = {
            "KAFKA_BOOTSTRAP_SERVERS": KAFKA["bootstrap.servers"],
            "KAFKA_GROUP_ID": self.group,
            "WEIR_MAIN_TOPICS": topic,
            "WEIR_MAIN_HANDLER": handler,
            "WEIR_ADMIN_LISTEN": "off",
            "WEIR_ADMIN_SOCKET": rig.folder / f"{name}.sock",
        } | variables
        self.process = None
        self.starts = 0

    def command(self, *arguments):
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        return ["env", *variables, BUILD / "weir", *arguments, "-c", self.config]

    def ask(self, *arguments):
        return run(*self.command(*arguments))

    def start(self):
        self.starts += 1
        name = f"weir-{self.name}-{self.starts}"
        self.process, _ = self.rig.start(name, self.command("run"), r"(rebalance: assigned)")

    def stop(self):
        self.process.terminate()
        assert_equal(self.process.wait(LIMIT_S), 0)

    def log(self):
        return "".join(log.read_text() for log in self.rig.folder.glob(f"weir-{self.name}-*.log"))

    def metrics(self):
        """Those of the main lane."""
        return json.loads(self.ask("status", "--json"))["lanes"][0]["metrics"]

    def letters(self):
        return [json.loads(line) for line in self.ask("dlq", "list", "--json").split("\n")[:-1]]

    def wait_until_done(self):
        wait_for_commits(self.group, self.topic)
        wait_for_commits(f"{self.group}.retry", f"{self.group}.retry")


class Postgres:
    """A server that lasts as long as the rig."""

    def __init__(self, rig):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self.programs = (found[-1] if found else Path(shutil.which("initdb"))).parent
        self.address = free_address()
        self.home = rig.enter_context(tempfile.TemporaryDirectory())
        self.owner = {}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            self.owner = {"user": 65534, "group": 65534, "extra_groups": []}
            os.chown(self.home, 65534, 65534)
        self.as_owner("initdb", "-U", "shop", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        self.is_running = False
        rig.callback(self.stop)
        self.start()

    def as_owner(self, program, *arguments):
        run(self.programs / program, "-D", "data", *arguments, cwd=self.home, **self.owner)

    def start(self):
        host, port = self.address.split(":")
        self.as_owner("pg_ctl", "start", "-l", "log", "-o", f"-h {host} -p {port} -k ''")
        self.is_running = True

    def stop(self):
        if self.is_running:
            self.as_owner("pg_ctl", "stop", "-m", "fast")
            self.is_running = False

    def url(self, database):
        return f"postgresql://{self.address}/{database}?user=shop"

    def query(self, database, sql):
        """Returns a line for each row."""
        psql = [self.programs / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", self.url(database)]
        return run(*psql, input=sql, env={"PGCLIENTENCODING": "UTF8"}).splitlines()
