"""The checks of a run whose handler is tests/chaos/app.py. `steps` is that app's ledger."""

from collections import Counter
from itertools import pairwise

import check

NEVER_SUCCEED = ("reject", "poison")


def identities(run, places):
    """What has one idempotency key."""
    return run.ids(places) if run.setup.has_event_ids else list(places)


def lost(run):
    done, dead = set(identities(run, run.rows)), set(run.dead_places)
    return [
        place
        for place, identity in zip(run.events, identities(run, run.events))
        if identity not in done and place not in dead
    ]


def out_of_order(run):
    """A request that weir has given up on may still commit, after its record's dead letter."""
    dead = set(run.dead_places)
    keys = run.by_key(place for place in run.rows if place not in dead)
    return [after for places in keys for before, after in pairwise(places) if after < before]


def wrongly_dead_lettered(run):
    """A request that the app's death cuts short is a failure, and may be the last attempt."""
    suspects = set(check.wrongly_dead_lettered(run))
    return [
        check.place_of(letter)
        for letter in run.dead_letters
        if check.place_of(letter) in suspects
        and not (
            dict(letter.headers())["weir.reason"] == b"failed"
            and run.follows({"kill_app"}, letter.timestamp()[1] * 1000)
        )
    ]


def second_deliveries(run, steps):
    """Of the very record whose effect is in the table, so not of a producer's copy."""
    rows = set(run.rows)
    return [place for step, place in steps if step == "repeat" and place in rows]


def unprovoked(run, steps):
    """A run without these would prove nothing."""
    wanted = {"dropped", "late", "too-late", "held"}
    wanted |= {"batch"} if run.setup.format == "json" else set()
    missing = sorted(wanted - {step for step, _ in steps})
    return missing + ([] if second_deliveries(run, steps) else ["repeat"])


def breaches(run, steps):
    return {
        "lost": lost(run),
        "out of order": out_of_order(run),
        "repeated effects": check.repeats(identities(run, run.rows)),
        "effects of failures": [at for at in run.rows if run.events[at].nature in NEVER_SUCCEED],
        "wrongly dead-lettered": wrongly_dead_lettered(run),
        "altered": check.altered(run),
        "unprovoked": unprovoked(run, steps),
    }


def allowed(run, steps, keys_left):
    counts = Counter(step for step, _ in steps)
    return {
        "second deliveries": len(second_deliveries(run, steps)),
        "dropped replies": counts["dropped"],
        "replies within grace": counts["late"],
        "replies beyond grace": counts["too-late"] + counts["held"],
        "innocent dead letters": sum(
            run.events[place].nature not in NEVER_SUCCEED for place in set(run.dead_places)
        ),
        "pruned keys": len(set(identities(run, run.rows))) - keys_left,
    }
