"""Runs weir under seeded faults on a real cluster, and checks its guarantees afterwards.

Exits with 0 if they all held, 3 if one did not, and 1 if the run itself went wrong."""

import argparse
import random
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import check
import check_app
import evidence
from commits import history_of
from faults import FAULTS, schedules
from fleet import BUILD, PROTOCOLS, Fleet, Setup
from load import PARTITIONS, Load
from nodes import CAN_PARTITION, Network, run, wait_for
from servers import App, Kafka, Postgres, Redis
from tenures import tenures_in

# The commit mode, the store, and for an HTTP app the format.
MODES = [
    ("watermark", "none", None),
    ("postgres", "postgres", None),
    ("transaction", "none", None),
    ("watermark", "redis", None),
    ("at-most-once", "none", None),
    ("watermark", "postgres", None),
    ("transaction", "postgres", None),
    ("watermark", "none", "json"),
    ("watermark", "none", "raw"),
    ("transaction", "none", "json"),
]
RATE = 150
APP_RATE = 50  # which one Python process keeps up with on a busy machine
KEEP_S = 30  # so that keys are pruned during a run, but outlast a frozen sender
STILL_S = 90  # with every fault healed, a lag that stands this long is stuck
FIRST_SEED_WITH_TENANTS = 101
ABSENT_LIFE_S = 15  # about how long a record that is always unavailable takes to use its attempts
ABSENT_STILL_S = 30


def setup_of(seed):
    """Any 30 seeds in a row cover each mode under each protocol that weir allows for it. With
    tenants any 12 do, of the modes that keep a backlog."""
    tenants = seed >= FIRST_SEED_WITH_TENANTS
    with_backlog = [each for each in MODES if each[0] in ("watermark", "postgres") and not each[2]]
    modes = with_backlog if tenants else MODES
    mode, store, format = modes[(seed - 1) % len(modes)]
    protocol = list(PROTOCOLS)[(seed - 1) % len(PROTOCOLS)]
    if (mode, protocol) == ("transaction", "kip-848"):
        protocol = "cooperative"
    return Setup(mode, store, protocol, seed % (5 if tenants else 4) == 0, format, tenants)


class Cluster:
    def __init__(self, stack):
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        network = Network(stack)
        self.kafka = Kafka(stack, network, self.folder)
        self.redis = Redis(stack, network, self.folder)
        self.postgres = Postgres(stack, network, self.folder)
        self.weir_nodes = [network.add_node() for _ in range(4)]
        self.app_node = network.add_node()


class Run:
    def __init__(self, stack, cluster, seed, program, manner="careful"):
        self.seed, self.setup = seed, setup_of(seed)
        self.kafka, self.redis, self.postgres = cluster.kafka, cluster.redis, cluster.postgres
        self.weir_nodes = cluster.weir_nodes
        self.store = {"redis": self.redis, "postgres": self.postgres}.get(self.setup.store)
        self.folder = Path(tempfile.mkdtemp(prefix=f"seed{seed}-", dir=cluster.folder))
        self.topic = self.folder.name.replace("_", "x")
        self.group = f"{self.topic}-service"
        self.groups = [self.group, f"{self.group}.retry"]
        self.topics = [self.topic] + [f"{self.topic}.retry"] * self.setup.has_retry_topic
        self.frozen, self.faults = set(), []
        self.troubled_lanes, self.bursts = set(), []

        self.kafka.create_topic(self.topic, PARTITIONS)
        self.kafka.create_topic(f"{self.topic}.output", 2)
        settings = {
            "bootstrap": self.kafka.bootstrap,
            "topic": self.topic,
            "handler": BUILD / "tests/plugins/chaos.so",
            "handler_settings": f"output = {self.topic}.output",
            "store_settings": "",
        }
        if self.setup.format:
            self.store = self.postgres
            self.app = App(stack, cluster.app_node, self.folder, self.postgres, manner)
            self.app.restart()
            settings["handler"] = f"{self.app.url}/{self.setup.format}"
            settings["handler_settings"] = f"format = {self.setup.format}"
            settings["store_settings"] = (
                f"{'id = header:id' if self.setup.has_event_ids else ''}\n"
                f"keep = {KEEP_S}s\n[postgres]\nurl = {self.postgres.url}"
            )
        elif self.store is not None:
            settings["store_settings"] = (
                f"id = header:id\n[{self.setup.store}]\nurl = {self.store.url}"
            )
        self.fleet = Fleet(stack, self.weir_nodes, self.folder, self.setup, settings, program)
        # First, since the user weir would create the table in the schema of its own name.
        self.postgres.sql("DROP SCHEMA IF EXISTS weir CASCADE")
        self.postgres.sql(
            "DROP TABLE IF EXISTS effects; CREATE TABLE effects (n serial, event text)"
        )
        if self.store is self.postgres:
            run(program, "migrate", "-c", self.fleet.config_path)
        rate = APP_RATE if self.setup.format else RATE
        self.load = Load(
            self.kafka.bootstrap,
            self.topic,
            seed,
            rate,
            self.setup.has_event_ids,
            self.setup.tenants,
        )
        stack.callback(self.load.stopping.set)

    @property
    def injected(self):
        return Counter(name for name, *_ in self.faults)

    def follow(self, schedule, over):
        for calm_s, fault, seconds, seed in schedule:
            if over.wait(calm_s):
                return
            with (self.folder / "faults.log").open("a") as log:
                now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
                print(f"{now} {fault.__name__} for {seconds:.1f} s", file=log)
            name, began = fault.__name__, time.time()
            self.troubled_lanes.add(FAULTS[name][1])
            fault(self, random.Random(seed), seconds)
            self.troubled_lanes.remove(FAULTS[name][1])
            self.faults.append((name, FAULTS[name][1], began * 1e6, time.time() * 1e6))

    def torment(self, seconds, wanted, meanwhile=time.sleep):
        self.fleet.start()
        self.load.start()
        ledger = self.folder / "ledger"
        wait_for("the first call", lambda: ledger.exists() and ledger.stat().st_size > 0)
        if self.setup.tenants:
            self.load.absent_until = time.monotonic() + max(seconds - ABSENT_LIFE_S, 3)
        over = threading.Event()
        with ThreadPoolExecutor(8) as threads:
            lanes = [
                threads.submit(self.follow, schedule, over)
                for schedule in schedules(self.seed, self.setup, wanted)
            ]
            try:
                meanwhile(seconds)
            finally:
                over.set()
        for lane in lanes:
            lane.result()
        if self.setup.tenants:
            self.outlast_the_absent()
        self.load.finish()

    def outlast_the_absent(self):
        """Only others' successes show that those records are at fault, so the load goes on while
        they get nearer to their end. Any that are left then succeed, and the checker tells."""

        def absent_in(suffix):
            messages = evidence.read_topic(self.kafka, f"{self.topic}.{suffix}")
            return [each.value() for each in messages if sent[each.value()].nature == "absent"]

        sent, copies, since = self.load.sent, 0, time.monotonic()
        while time.monotonic() - since < ABSENT_STILL_S:
            dead = absent_in("dlq")
            if all(each.value in dead for each in list(sent.values()) if each.nature == "absent"):
                break
            if (now := len(dead) + len(absent_in("retry"))) != copies:
                copies, since = now, time.monotonic()
            time.sleep(2)
        (self.folder / "mended").touch()

    def lag(self):
        return sum(map(evidence.lag_of, [self.kafka] * 2, self.groups, self.topics))

    def settle(self):
        """Returns how many records are stuck."""
        lag, since = self.lag(), time.monotonic()
        while lag > 0 and time.monotonic() - since < STILL_S:
            time.sleep(1)
            if (now := self.lag()) != lag:
                lag, since = now, time.monotonic()
        for weir in self.fleet.steady if lag > 0 else []:
            weir.log_path.with_suffix(".status").write_text(weir.ask("status"))
        self.fleet.finish()
        return lag

    def gather(self):
        def read(suffix):
            return evidence.read_topic(self.kafka, f"{self.topic}.{suffix}")

        # An acknowledgement can come without an offset, or get lost, so the topic gives the places.
        source = evidence.read_topic(self.kafka, self.topic)
        assert self.load.acknowledged <= {each.value() for each in source}, "Kafka lost records"
        rows = self.postgres.sql("SELECT event FROM effects ORDER BY n")
        outputs = [(check.parse_effect(each.value()), each.partition()) for each in read("output")]
        return check.Evidence(
            self.setup,
            {(each.partition(), each.offset()): self.load.sent[each.value()] for each in source},
            [] if self.setup.format else evidence.read_calls(self.folder / "ledger"),
            read("retry") if self.setup.has_retry_topic else [],
            read("dlq"),
            [place for place, _ in outputs],
            dict(outputs),
            [check.parse_effect(row) for row in rows],
            self.frozen,
            self.faults,
            self.topic,
            history_of(evidence.read_topic(self.kafka, "__consumer_offsets"), self.groups),
            tenures_in(self.fleet.lives),
            self.bursts,
        )

    def judge(self, found):
        """Returns the breaches, and figures of what is allowed."""
        if not self.setup.format:
            return check.breaches(found), check.allowed(found)
        steps = evidence.read_app_steps(self.folder / "ledger")
        (keys,) = self.postgres.sql("SELECT count(*) FROM weir.idempotency_keys")
        return check_app.breaches(found, steps), check_app.allowed(found, steps, int(keys))


def keep_files(cluster, run):
    kept = BUILD / "failed" / run.folder.name
    shutil.copytree(run.folder, kept, ignore=shutil.ignore_patterns("*.sock"))
    for log in cluster.folder.glob("*.log"):
        shutil.copy(log, kept)
    print(f"  its files are in {kept}")


def run_seed(cluster, seed, options):
    """Returns its figures, and whether every guarantee held."""
    with ExitStack() as stack:
        run = Run(stack, cluster, seed, options.program, options.manner)
        try:
            run.torment(60 * options.minutes, options.faults)
            stuck = run.settle()
            found = run.gather()
            breaches, allowed = run.judge(found)
            breaches["bad exits"] = run.fleet.complaints
        except Exception:
            keep_files(cluster, run)
            raise
    figures = {"faults": run.injected.total(), "records": len(found.events), "stuck": stuck}
    figures |= {name: len(cases) for name, cases in breaches.items()} | allowed
    print(f"seed {seed} ({run.setup}): {describe(figures)}")
    for cause, count in Counter(run.fleet.exits).items():
        print(f"  exited {count} times with: {cause[:160]}")
    for name, cases in breaches.items():
        if cases:
            print(f"  {name}, such as: {cases[:3]}")
    held = stuck == 0 and not any(breaches.values())
    if not held and options.keep:
        keep_files(cluster, run)
    return figures, run.injected, held


def describe(figures):
    return ", ".join(f"{name} {count:,}" for name, count in figures.items())


def seeds_in(text):
    seeds = []
    for part in text.split(","):
        first, _, last = part.partition("-")
        seeds += range(int(first), int(last or first) + 1)
    return seeds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=seeds_in, default=[1, 8], help="such as 7, or 1-30, or 2,5")
    parser.add_argument("--minutes", type=float, default=2, help="of faults, for each seed")
    parser.add_argument("--faults", nargs="+", choices=FAULTS, help="inject only these")
    parser.add_argument("--program", type=Path, default=BUILD / "weir")
    parser.set_defaults(keep=True, manner="careful")
    options = parser.parse_args()
    if not CAN_PARTITION:
        print("Not root, so there are no network partitions.")

    totals, injected, failed = Counter(), Counter(), []
    with ExitStack() as stack:
        cluster = Cluster(stack)
        for seed in options.seeds:
            figures, faults, held = run_seed(cluster, seed, options)
            totals.update(figures)
            injected.update(faults)
            failed += [] if held else [seed]
    print(f"injected: {describe(dict(sorted(injected.items())))}")
    print(f"total: {describe(totals)}")
    if failed:
        print(f"a guarantee broke in seeds {failed}")
    return 3 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
