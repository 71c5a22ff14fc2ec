"""A steady flow of events, and a record of each one that Kafka acknowledged."""

import itertools
import random
import threading
import time
from dataclasses import dataclass

from confluent_kafka import Producer
from servers import QUIET

# Of every 10,000 events. tests/plugins/chaos.c acts on these.
NATURES = {"fine": 9650, "fail": 290, "reject": 30, "poison": 10, "slow": 10, "crash": 6, "hang": 4}
PARTITIONS = 6  # at the start
HOT_KEYS = 20
KEYS = 3000
TENANTS = 4
ABSENT_ONE_IN = 60
BURST = 2400
BURST_KEYS = 300


@dataclass(frozen=True)
class Event:
    id: int
    nature: str
    key: bytes
    value: bytes
    headers: tuple


@dataclass(frozen=True)
class Burst:
    """The ids of one tenant's backlog, and of other tenants' events that lie behind it."""

    backlog: list
    witnesses: list


class Load(threading.Thread):
    """With `copies`, a tenth of the events are sent twice, the second time under another key.
    With `tenants`, a key belongs to one tenant, and until `absent_until` some events are always
    unavailable."""

    def __init__(self, bootstrap, topic, seed, rate, copies, tenants):
        super().__init__(daemon=True)
        self.topic, self.rate, self.copies = topic, rate, copies
        self.tenants, self.absent_until = tenants, 0
        self.burst_ids = itertools.count(10**9)
        self.random = random.Random(seed)
        self.sent = {}  # by value, which no two share
        self.acknowledged = set()
        self.stopping = threading.Event()
        settings = {"enable.idempotence": True, "topic.metadata.refresh.interval.ms": 2000}
        self.producer = Producer({"bootstrap.servers": bootstrap, **settings, **QUIET})

    def send(self, id, nature, key, tenant=None, partition=-1):
        value = f"{id} {nature} ".encode() + self.random.randbytes(100)
        headers = (("id", b"%d" % id), ("raw", value[-8:]), ("null", None), ("empty", b""))
        if self.tenants:
            headers += (("tenant", (tenant or f"t{sum(key.encode()) % TENANTS}").encode()),)
        self.sent[value] = Event(id, nature, key.encode(), value, headers)

        def note(error, message):
            if error is None:
                self.acknowledged.add(value)

        self.producer.produce(
            self.topic, value, key, partition, headers=list(headers), on_delivery=note
        )

    def send_burst(self, tenant):
        """The events' nature is the tenant's name. Each partition gets a witness."""
        backlog = list(itertools.islice(self.burst_ids, BURST))
        witnesses = list(itertools.islice(self.burst_ids, PARTITIONS))
        for id in backlog:
            self.send(id, tenant, f"{tenant}-{id % BURST_KEYS}", tenant, id % PARTITIONS)
        for partition, id in enumerate(witnesses):
            self.send(id, "witness", f"witness-{id}", partition=partition)
        return Burst(backlog, witnesses)

    def run(self):
        began = time.monotonic()
        for id in itertools.count(1):
            (nature,) = self.random.choices(list(NATURES), list(NATURES.values()))
            keys = HOT_KEYS if self.random.random() < 0.1 else KEYS
            if id % ABSENT_ONE_IN == 1 and time.monotonic() < self.absent_until:
                nature, keys = "absent", KEYS
            self.send(id, nature, f"order-{self.random.randrange(keys)}")
            if self.copies and id % 10 == 0:
                self.send(id, nature, f"copy-{id}")
            self.producer.poll(0)
            if id % 10 == 0 and self.stopping.wait(began + id / self.rate - time.monotonic()):
                break

    def finish(self):
        self.stopping.set()
        self.join()
        assert self.producer.flush(120) == 0, "the producer could not send everything"
