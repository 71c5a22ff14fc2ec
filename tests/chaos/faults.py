"""The faults, and a seeded schedule of them.

A fault is a function of the run, a random generator of its own and a length in seconds. It returns
once it has healed. Faults overlap, except those that need the same thing."""

import random
import signal
import threading
import time
from contextlib import ExitStack, contextmanager

from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    ResourceType,
)
from nodes import CAN_PARTITION, children_of, send
from servers import answer

FAULTS = {}
PATIENCE_S = 20  # of calm, for a witness to be called


def fault(needs, weight=1, only_if=lambda setup: True):
    """`needs` names a lane of the schedule. The faults of one lane happen one after another."""

    def register(function):
        FAULTS[function.__name__] = (function, needs, weight, only_if)
        return function

    return register


@contextmanager
def some_weir(run, chance):
    weir = chance.choice(run.fleet.steady)
    with weir.lock:
        yield weir


@contextmanager
def some_broker(run, chance):
    """Half the time it is the coordinator of the main lane's group."""
    id = chance.choice([1, 2, 3, None, None, None]) or run.kafka.coordinator(run.group)
    yield run.kafka.brokers[id]
    run.kafka.await_replicas(run.topic)


def freeze(pids, seconds):
    send(pids, signal.SIGSTOP)
    time.sleep(seconds)
    send(pids, signal.SIGCONT)


def cut(node, others, seconds):
    node.cut_off(others)
    time.sleep(seconds)
    node.reconnect()


def raise_flag(run, name, seconds):
    (run.folder / name).touch()
    time.sleep(seconds)
    (run.folder / name).unlink()


def broker_nodes(run):
    return [broker.node for broker in run.kafka.brokers.values()]


@fault("weir", weight=4)
def kill_weir(run, chance, seconds):
    with some_weir(run, chance) as weir:
        weir.kill()
        time.sleep(seconds / 2)
        weir.start()


@fault("weir", weight=2)
def freeze_weir(run, chance, seconds):
    with some_weir(run, chance) as weir:
        run.frozen.add(weir.process.pid)
        freeze(chance.choice([weir.family(), [weir.process.pid]]), seconds)


@fault("weir", weight=2, only_if=lambda setup: CAN_PARTITION)
def cut_off_weir(run, chance, seconds):
    with some_weir(run, chance) as weir:
        brokers = broker_nodes(run)
        choices = [brokers, [chance.choice(brokers)], [*brokers, run.redis.node, run.postgres.node]]
        cut(weir.node, chance.choice(choices), seconds)


@fault("weir")
def restart_in_turn(run, chance, seconds):
    for weir in run.fleet.steady:
        with weir.lock:
            weir.terminate()
            weir.start()
        time.sleep(seconds / 3)


@fault("weir", only_if=lambda setup: setup.mode == "at-most-once")
def restart_in_a_commit(run, chance, seconds):
    """The coordinator stalls for a moment, far too short to excuse a loss."""
    process = run.kafka.brokers[run.kafka.coordinator(run.group)].process
    stall = threading.Thread(target=freeze, args=([process.pid] if process else [], 0.6))
    with some_weir(run, chance) as weir:
        stall.start()
        time.sleep(0.3)
        weir.terminate()
        stall.join()
        weir.start()


@fault("weir")
def scale_up_and_down(run, chance, seconds):
    run.fleet.spare.start()
    time.sleep(seconds)
    run.fleet.spare.terminate()


@fault("handler", weight=2)
def kill_hosts(run, chance, seconds):
    """A first host that dies while it opens ends its instance, as a bad release should."""
    weir = chance.choice(run.fleet.steady)
    process = weir.process
    if process and "joining group" in weir.log():
        send(children_of(process.pid), signal.SIGKILL)


@fault("handler")
def freeze_hosts(run, chance, seconds):
    process = chance.choice(run.fleet.steady).process
    freeze(children_of(process.pid) if process else [], seconds / 2)


@fault("handler")
def handlers_hang(run, chance, seconds):
    raise_flag(run, "hang", seconds / 3)


@fault("handler")
def handlers_crash(run, chance, seconds):
    raise_flag(run, "crash", seconds / 3)


@fault("handler")
def handlers_fail(run, chance, seconds):
    raise_flag(run, "fail", seconds)


@fault("handler")
def dependency_outage(run, chance, seconds):
    raise_flag(run, "outage", seconds / 3)


@fault("handler")
def reload(run, chance, seconds):
    run.fleet.configure(workers=chance.randint(8, 32))


@fault("app", weight=3, only_if=lambda setup: setup.format)
def kill_app(run, chance, seconds):
    run.app.stop()
    time.sleep(seconds / 6)
    run.app.restart()


@fault("app", only_if=lambda setup: setup.format)
def freeze_app(run, chance, seconds):
    freeze([run.app.process.pid], seconds / 3)


@fault("kafka", weight=2)
def kill_broker(run, chance, seconds):
    with some_broker(run, chance) as broker:
        broker.stop()
        time.sleep(seconds)
        broker.restart()


@fault("kafka")
def restart_broker(run, chance, seconds):
    with some_broker(run, chance) as broker:
        broker.stop(signal.SIGTERM)
        broker.restart()


@fault("kafka", weight=2)
def freeze_broker(run, chance, seconds):
    with some_broker(run, chance) as broker:
        freeze([broker.process.pid], seconds)


@fault("kafka", weight=2, only_if=lambda setup: CAN_PARTITION)
def cut_off_broker(run, chance, seconds):
    with some_broker(run, chance) as broker:
        others = [node for node in broker_nodes(run) if node is not broker.node]
        cut(broker.node, others + chance.choice([[], run.weir_nodes]), seconds)


@fault("kafka")
def move_leaders(run, chance, seconds):
    run.kafka.move_leaders(chance.choice(run.topics))


@fault("kafka")
def move_coordinators(run, chance, seconds):
    run.kafka.move_leaders("__consumer_offsets")


@fault("kafka")
def add_partition(run, chance, seconds):
    topic = chance.choice(run.topics)
    count = len(run.kafka.partitions(topic))

    def grow():
        if len(run.kafka.partitions(topic)) == count:
            answer(run.kafka.admin.create_partitions([NewPartitions(topic, count + 1)]))

    run.kafka.insist(grow)


@fault("kafka")
def refuse_dead_letters(run, chance, seconds):
    """The limit lets transaction markers through: a broker that cannot write one never ends that
    transaction."""

    def alter(operation):
        entry = ConfigEntry("max.message.bytes", "120", incremental_operation=operation)
        topic = ConfigResource(ResourceType.TOPIC, f"{run.topic}.dlq", incremental_configs=[entry])
        run.kafka.insist(lambda: answer(run.kafka.admin.incremental_alter_configs([topic])))

    with ExitStack() as undo:
        alter(AlterConfigOpType.SET)
        undo.callback(alter, AlterConfigOpType.DELETE)
        time.sleep(seconds)


@fault("store", weight=2, only_if=lambda setup: setup.has_database)
def restart_store(run, chance, seconds):
    run.store.stop()
    time.sleep(seconds / 3)
    run.store.restart()


@fault("store", only_if=lambda setup: setup.has_database)
def freeze_store(run, chance, seconds):
    freeze(run.store.family(), seconds / 2)


def trouble_tenant(run, tenant, seconds):
    """The trouble lasts until every witness has been called, so a slow machine makes no breach.
    It ends without that only once nothing else has been wrong for a long time."""
    flag = run.folder / tenant
    flag.touch()
    burst = run.load.send_burst(tenant)
    time.sleep(seconds)
    calm_since = time.monotonic()
    while time.monotonic() - calm_since < PATIENCE_S and not all(
        (run.folder / f"witness-{id}").exists() for id in burst.witnesses
    ):
        time.sleep(0.1)
        if run.troubled_lanes != {"tenant"}:
            calm_since = time.monotonic()
    run.bursts.append((burst, time.time() * 1e6))
    flag.unlink()


@fault("tenant", only_if=lambda setup: setup.tenants)
def tenant_floods(run, chance, seconds):
    trouble_tenant(run, "flood", seconds)


@fault("tenant", only_if=lambda setup: setup.tenants)
def tenant_is_down(run, chance, seconds):
    trouble_tenant(run, "down", seconds)


# The mean seconds of calm between the faults of each lane.
CALM_S = {"weir": 3, "handler": 5, "kafka": 5, "store": 20, "app": 6, "tenant": 2}
LONGEST_S = 9  # which outlasts a session


def schedules(seed, setup, wanted):
    """For each lane an endless list of (seconds of calm, fault, seconds that it lasts, seed)."""

    def lane(name, choices):
        chance = random.Random(f"{seed} {name}")
        while True:
            (function,) = chance.choices(list(choices), list(choices.values()))
            calm = chance.uniform(0, 2 * CALM_S[name])
            yield calm, function, chance.uniform(1, LONGEST_S), chance.random()

    lanes = {}
    for name, (function, needs, weight, only_if) in FAULTS.items():
        if only_if(setup) and (not wanted or name in wanted):
            lanes.setdefault(needs, {})[function] = weight
    return [lane(name, choices) for name, choices in lanes.items()]
