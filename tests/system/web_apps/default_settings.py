"""Ordinary apps behind a weir that has been told little more than their URL."""

import json

from rig import Weir, assert_equal, create_topic, produce
from stage import wait_for


def by_id(orders):
    return sorted(orders, key=lambda order: order["id"])


def raw_records_outlast_failures_and_a_kill(rig):
    """The topic is JSON without content-type headers. Some calls are slow, and some fail."""
    # One key has all the slow orders, so they are still being worked off when weir is killed.
    kinds = ["flaky" if n % 25 == 3 else "slow" if n % 60 == 7 else "plain" for n in range(300)]
    orders = [{"id": n, "kind": kind, "name": "Zoë"} for n, kind in enumerate(kinds)]
    create_topic(rig.topic, 3)
    produce(
        rig.topic,
        [{"key": f"k{o['id'] % 30}", "value": json.dumps(o, ensure_ascii=False)} for o in orders],
    )

    def distinct_orders(name):
        return by_id({order.get("id"): order for order in rig.printed_by(name)}.values())

    weirs = []
    for name in "express", "fastapi":
        url = rig.start_plain_app(name) + "/orders"
        # The static id only saves the wait for the killed instance's session.
        weir = Weir(rig, name, rig.topic, url, KAFKA_GROUP_INSTANCE_ID="only")
        weir.start()
        wait_for("a slow order", lambda name=name: orders[7] in rig.printed_by(name))
        weir.process.kill()
        weir.process.wait()
        assert distinct_orders(name) != orders, f"{name} was done before weir was killed"
        weir.start()
        weirs.append(weir)

    for weir in weirs:
        weir.wait_until_done()
        weir.stop()
        assert_equal(distinct_orders(weir.name), orders)
        assert "to be retried: HTTP 500" in weir.log(), f"no call to {weir.name} failed"
        assert "(timeout)" not in weir.log(), f"weir gave up on a call to {weir.name}"
        assert_equal(weir.letters(), [])


def feed_two_workers(rig, **variables):
    """Returns weir's metrics."""
    orders = [{"id": n} for n in range(400)]
    create_topic(rig.topic, 3)
    produce(rig.topic, [{"key": f"k{o['id']}", "value": json.dumps(o)} for o in orders])
    weir = Weir(rig, "gunicorn", rig.topic, rig.start_plain_app("gunicorn"), **variables)
    weir.start()
    weir.wait_until_done()
    metrics = weir.metrics()
    weir.stop()
    assert_equal(by_id(rig.printed_by("gunicorn")), orders)
    for counter in "breaker_opens", "records_retried", "calls_unavailable":
        assert_equal((counter, metrics[f"{counter}_total"]), (counter, 0))
    return metrics


def two_workers_get_each_record_once(rig):
    feed_two_workers(rig)


def two_workers_are_not_flooded(rig):
    """64 calls at once would each wait for 3.2 s, and nine in ten would be overdue."""
    metrics = feed_two_workers(rig, WEIR_MAIN_DEADLINE="2s")
    assert metrics["concurrency_limit"] < 64 and metrics["calls_overdue_total"] < 200, metrics
