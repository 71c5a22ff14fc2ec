"""The faults, and a seeded schedule of them.

A fault is a function of the run, a random generator of its own and a length in seconds. It returns
once it has healed, and tells whether it struck anything: only then is it counted. Faults overlap,
except those that need the same thing."""

import random
import signal
import threading
import time
from contextlib import contextmanager

from check import INDISCRIMINATE
from confluent_kafka.admin import NewPartitions
from evidence import read_app_steps, read_calls
from fleet import BACKOFF, GOOD_RELEASE
from nodes import CAN_PARTITION, children_of, comes_true, send, wait_for
from servers import PORT, answer

FAULTS = {}
PATIENCE_S = 20  # of calm, for a witness to be called
NOTICE_S = 4  # for a call or an instance to meet a fault that has been set up
LONG_BACKOFF = "12s"  # which a rollback should cut short
LAX_TOPIC = [("min.insync.replicas", "1"), ("unclean.leader.election.enable", "true")]
SURGE = 300  # more than an election cuts off a partition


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
    return bool(pids)


def cut(node, others, seconds):
    node.cut_off(others)
    time.sleep(seconds)
    node.reconnect()


def has_struck(run, name):
    return comes_true((run.folder / f"{name}.struck").exists, NOTICE_S)


@contextmanager
def raised(run, name):
    (run.folder / f"{name}.struck").unlink(missing_ok=True)
    (run.folder / name).touch()
    yield
    (run.folder / name).unlink()


def raise_flag(run, name, seconds):
    with raised(run, name):
        time.sleep(seconds)
        return has_struck(run, name)


def broker_nodes(run):
    return [broker.node for broker in run.kafka.brokers.values()]


def is_dense(setup):
    return setup.dense


def is_dense_with_a_network(setup):
    return setup.dense and CAN_PARTITION


@fault("weir", weight=4)
def kill_weir(run, chance, seconds):
    with some_weir(run, chance) as weir:
        was_running = weir.is_running()
        weir.kill()
        time.sleep(seconds / 2)
        weir.start()
    return was_running


@fault("weir", weight=2)
def freeze_weir(run, chance, seconds):
    with some_weir(run, chance) as weir:
        run.frozen.add(weir.process.pid)
        pids = chance.choice([weir.family(), [weir.process.pid]])
        return weir.is_running() and freeze(pids, seconds)


@fault("weir", weight=2, only_if=lambda setup: CAN_PARTITION)
def cut_off_weir(run, chance, seconds):
    with some_weir(run, chance) as weir:
        brokers = broker_nodes(run)
        choices = [brokers, [chance.choice(brokers)], [*brokers, run.redis.node, run.postgres.node]]
        cut(weir.node, chance.choice(choices), seconds)
        return weir.is_running()


@fault("weir")
def restart_in_turn(run, chance, seconds):
    for weir in run.fleet.steady:
        with weir.lock:
            weir.terminate()
            weir.start()
        time.sleep(seconds / 3)
    return True


@fault("weir", only_if=lambda setup: setup.mode == "at-most-once")
def restart_in_a_commit(run, chance, seconds):
    """The coordinator stalls for a moment, far too short to excuse a loss."""
    process = run.kafka.brokers[run.kafka.coordinator(run.group)].process
    stall = threading.Thread(target=freeze, args=([process.pid] if process else [], 0.6))
    with some_weir(run, chance) as weir:
        was_running = weir.is_running()
        stall.start()
        time.sleep(0.3)
        weir.terminate()
        stall.join()
        weir.start()
    return was_running and process is not None


@fault("weir")
def scale_up_and_down(run, chance, seconds):
    run.fleet.spare.start()
    time.sleep(seconds)
    has_joined = comes_true(lambda: "joining group" in run.fleet.spare.log(), NOTICE_S)
    run.fleet.spare.terminate()
    return has_joined


@fault("network", only_if=is_dense_with_a_network)
def reset_connections(run, chance, seconds):
    return chance.choice(run.fleet.steady).node.reset_connections(PORT) > 0


@fault("network", only_if=is_dense_with_a_network)
def lose_packets(run, chance, seconds):
    node = chance.choice(run.fleet.steady).node
    node.drop_incoming(f"tcp sport {PORT} numgen random mod 100 < {chance.randint(5, 30)}")
    time.sleep(seconds)
    return node.stop_dropping() > 0


@fault("hosts", weight=2)
def kill_hosts(run, chance, seconds):
    """A first host that dies while it opens ends its instance, as a bad release should."""
    weir = chance.choice(run.fleet.steady)
    process = weir.process
    hosts = children_of(process.pid) if process and "joining group" in weir.log() else []
    send(hosts, signal.SIGKILL)
    return bool(hosts)


@fault("hosts")
def freeze_hosts(run, chance, seconds):
    process = chance.choice(run.fleet.steady).process
    return freeze(children_of(process.pid) if process else [], seconds / 2)


@fault("handler")
def handlers_hang(run, chance, seconds):
    return raise_flag(run, "hang", seconds / 3)


@fault("handler")
def handlers_crash(run, chance, seconds):
    return raise_flag(run, "crash", seconds / 3)


@fault("handler")
def handlers_fail(run, chance, seconds):
    return raise_flag(run, "fail", seconds)


@fault("handler")
def dependency_outage(run, chance, seconds):
    return raise_flag(run, "outage", seconds / 3)


@fault("handler", only_if=lambda setup: setup.routes)
def route_is_down(run, chance, seconds):
    return raise_flag(run, "billing", seconds)


@fault("config")
def reload(run, chance, seconds):
    has_reloaded = run.fleet.watch_for(" reloaded ")
    run.fleet.workers = chance.choice([n for n in range(8, 33) if n != run.fleet.workers])
    run.fleet.configure()
    return comes_true(has_reloaded, NOTICE_S)


@contextmanager
def paused(run, scope=()):
    """Yields whether an instance has obeyed. An order that reports a failure may yet stand."""
    has_obeyed = run.fleet.watch_for(" paused everywhere ")
    yield run.fleet.order("pause", "--everywhere", *scope) and comes_true(has_obeyed, NOTICE_S)
    wait_for("a resume", lambda: run.fleet.order("resume", "--everywhere"))


@fault("config", weight=2, only_if=is_dense)
def roll_back(run, chance, seconds):
    """A bad release is taken back, with some of the steps of docs/bad-release.md."""

    def deploy(release, backoff):
        run.fleet.release, run.fleet.backoff = release, backoff
        run.fleet.configure()

    bad = f"bad-{chance.getrandbits(32):08x}"
    deploy(bad, chance.choice([BACKOFF, LONG_BACKOFF]))
    struck = has_struck(run, bad)
    time.sleep(seconds)
    has_reloaded = run.fleet.watch_for(" reloaded ")
    if chance.random() < 0.15:
        with paused(run):
            deploy(GOOD_RELEASE, BACKOFF)
    else:
        deploy(GOOD_RELEASE, BACKOFF)
    comes_true(has_reloaded, 0 if run.setup.format else NOTICE_S)
    if chance.random() < 0.3:
        run.fleet.order("retry", "--now")
    if chance.random() < 0.5 and run.setup.has_retry_topic:
        run.fleet.order("dlq", "replay", "--version", bad)
    return struck


@fault("operator", only_if=is_dense)
def pause_everywhere(run, chance, seconds):
    scopes = [[], *([run.topic, str(chance.randrange(6))] for _ in range(3))]
    scopes += [["--lane", "retry"]] * run.setup.has_retry_topic
    scopes += [["--route", "billing"]] * run.setup.routes
    scopes += [["--tenant", "flood"]] * run.setup.tenants
    with paused(run, chance.choice(scopes)) as has_obeyed:
        time.sleep(seconds / 3)
    return has_obeyed


@fault("operator", only_if=lambda setup: setup.dense and setup.mode != "at-most-once")
def retry_now(run, chance, seconds):
    has_obeyed = run.fleet.watch_for(" come forward, as ")
    return run.fleet.order("retry", "--now") and comes_true(has_obeyed, NOTICE_S)


@fault("app", weight=3, only_if=lambda setup: setup.format)
def kill_app(run, chance, seconds):
    run.app.stop()
    time.sleep(seconds / 6)
    run.app.restart()
    return True


@fault("app", only_if=lambda setup: setup.format)
def freeze_app(run, chance, seconds):
    return freeze([run.app.process.pid], seconds / 3)


@fault("kafka", weight=2)
def kill_broker(run, chance, seconds):
    with some_broker(run, chance) as broker:
        broker.stop()
        time.sleep(seconds)
        broker.restart()
    return True


@fault("kafka")
def restart_broker(run, chance, seconds):
    with some_broker(run, chance) as broker:
        broker.stop(signal.SIGTERM)
        broker.restart()
    return True


@fault("kafka", weight=2)
def freeze_broker(run, chance, seconds):
    with some_broker(run, chance) as broker:
        return freeze([broker.process.pid], seconds)


@fault("kafka", weight=2, only_if=lambda setup: CAN_PARTITION)
def cut_off_broker(run, chance, seconds):
    with some_broker(run, chance) as broker:
        others = [node for node in broker_nodes(run) if node is not broker.node]
        cut(broker.node, others + chance.choice([[], run.weir_nodes]), seconds)
    return True


def depose(run, chance, id, seconds):
    """The followers fall behind that leader, which goes on alone, and then they lose it altogether.
    Half the time it still serves weir. Returns the partitions that got another leader."""
    leader = run.kafka.brokers[id].node
    others = [node for node in broker_nodes(run) if node is not leader]
    addresses = ", ".join(node.address for node in others)
    survivor = f"{others[0].address}:{PORT}"

    def partitions(wanted):
        return {each.id for each in run.kafka.partitions(run.topic, survivor) if wanted(each)}

    leader.drop_incoming(f"ip saddr {{ {addresses} }} tcp dport {PORT}")
    comes_true(lambda: partitions(lambda each: each.isrs == [id]), 20)
    time.sleep(1 + seconds / 3)
    alone = partitions(lambda each: each.isrs == [id])
    leader.cut_off(others + chance.choice([[], run.weir_nodes]))

    def taken():
        return alone & partitions(lambda each: each.leader not in (id, -1))

    if comes_true(taken, 30 if alone else 0) and chance.random() < 0.7:
        run.load.send_surge(survivor, min(alone), SURGE)  # so that the log passes its old end
        time.sleep(0.5)
    deposed = taken()
    leader.stop_dropping()
    leader.reconnect()
    return deposed


@fault("kafka", weight=2, only_if=is_dense_with_a_network)
def unclean_election(run, chance, seconds):
    """Only the source topic may lose records. The group's coordinator is spared if it can be, so
    that commits speak of what is then cut off."""
    with run.load.taking_risks(run.kafka.bootstrap):
        run.kafka.await_replicas(run.topic)
        leaders = {each.leader for each in run.kafka.partitions(run.topic)}
        id = chance.choice(sorted(leaders - {run.kafka.coordinator(run.group)} or leaders))
        with run.kafka.altered(run.topic, LAX_TOPIC):
            deposed = depose(run, chance, id, seconds)
            run.kafka.await_replicas(run.topic)
    return bool(deposed)


@fault("kafka")
def move_leaders(run, chance, seconds):
    run.kafka.move_leaders(chance.choice(run.topics))
    return True


@fault("kafka")
def move_coordinators(run, chance, seconds):
    run.kafka.move_leaders("__consumer_offsets")
    return True


@fault("kafka")
def add_partition(run, chance, seconds):
    topic = chance.choice(run.topics)
    count = len(run.kafka.partitions(topic))

    def grow():
        if len(run.kafka.partitions(topic)) == count:
            answer(run.kafka.admin.create_partitions([NewPartitions(topic, count + 1)]))

    run.kafka.insist(grow)
    return True


@fault("kafka")
def refuse_dead_letters(run, chance, seconds):
    """The limit lets transaction markers through: a broker that cannot write one never ends that
    transaction."""
    was_refused = run.fleet.watch_for(f"cannot write to {run.topic}.dlq")
    with run.kafka.altered(f"{run.topic}.dlq", [("max.message.bytes", "120")]):
        time.sleep(seconds)
        return comes_true(was_refused, NOTICE_S)


@fault("store", weight=2, only_if=lambda setup: setup.has_database)
def restart_store(run, chance, seconds):
    run.store.stop()
    time.sleep(seconds / 3)
    run.store.restart()
    return True


@fault("store", only_if=lambda setup: setup.has_database)
def freeze_store(run, chance, seconds):
    return freeze(run.store.family(), seconds / 2)


def succeeded_since(run, moment_us):
    ledger = run.folder / "ledger"
    if run.setup.format:
        endings = ((step.name, step.at_us, step.id) for step in read_app_steps(ledger))
    else:
        endings = ((call.ending, call.last_seen_us, call.id) for call in read_calls(ledger))
    return {id for ending, at_us, id in endings if ending == "ok" and at_us > moment_us}


def trouble_tenant(run, tenant, seconds):
    """The trouble lasts until every witness has been called, so a slow machine makes no breach.
    It ends without that only once nothing else has been wrong for a long time, and the events from
    before the burst are worked off: a route that is behind comes back in the order of the log."""
    with raised(run, tenant):
        burst = run.load.send_burst(tenant)
        earlier = {event.id for event in list(run.load.sent.values())} - set(burst.backlog)
        time.sleep(seconds)
        calm_since = time.monotonic()
        while not all((run.folder / f"witness-{id}").exists() for id in burst.witnesses):
            time.sleep(0.1)
            if run.troubled_lanes != {"tenant"}:
                calm_since = time.monotonic()
            elif time.monotonic() - calm_since > PATIENCE_S:
                if not earlier & succeeded_since(run, (time.time() - PATIENCE_S / 2) * 1e6):
                    break
                calm_since = time.monotonic()
        run.bursts.append((burst, time.time() * 1e6))
        return has_struck(run, tenant)


@fault("tenant", only_if=lambda setup: setup.tenants)
def tenant_floods(run, chance, seconds):
    return trouble_tenant(run, "flood", seconds)


@fault("tenant", only_if=lambda setup: setup.tenants)
def tenant_is_down(run, chance, seconds):
    return trouble_tenant(run, "down", seconds)


# The mean seconds of calm between the faults of each lane.
CALM_S = {"weir": 3, "handler": 5, "kafka": 5, "store": 20, "app": 6, "tenant": 2}
DENSE_CALM_S = {
    "weir": 1.5,
    "network": 1.5,
    "hosts": 1.5,
    "handler": 1.2,
    "config": 2,
    "operator": 3,
    "kafka": 1,
    "store": 10,
    "app": 8,
    "tenant": 6,
}
SHARED_UNLESS_DENSE = {"hosts": "handler", "config": "handler"}
LONGEST_S = 9  # which outlasts a session


def length_of_fault(setup, chance):
    if not setup.dense:
        return chance.uniform(1, LONGEST_S)
    return chance.uniform(4, LONGEST_S) if chance.random() < 0.15 else chance.uniform(0.3, 2.5)


def schedules(seed, setup, wanted):
    """By lane, an endless list of (seconds of calm, fault, seconds that it lasts, seed). A lane deals
    its faults from a shuffled deck, so that none is left out for long."""

    def deal(lane, deck):
        chance = random.Random(f"{seed} {lane}")
        calm_s = (DENSE_CALM_S if setup.dense else CALM_S)[lane]
        while True:
            for function in chance.sample(deck, len(deck)):
                calm = chance.uniform(0, 2 * calm_s)
                yield calm, function, length_of_fault(setup, chance), chance.random()

    decks = {}
    for name, (function, needs, weight, only_if) in FAULTS.items():
        is_spared = setup.sparing and name in INDISCRIMINATE
        if only_if(setup) and (name in wanted if wanted else not is_spared):
            lane = needs if setup.dense else SHARED_UNLESS_DENSE.get(needs, needs)
            decks.setdefault(lane, []).extend([function] * weight)
    return {lane: deal(lane, deck) for lane, deck in decks.items()}
