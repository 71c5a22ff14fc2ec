"""The checks of a run whose handler is tests/chaos/app.py."""

from collections import Counter
from itertools import pairwise

import check
from fleet import ATTEMPTS
from tenures import NEVER

NEVER_SUCCEED = ("reject", "poison")


def identities(run, places):
    """What has one idempotency key."""
    return run.ids(places) if run.setup.has_event_ids else list(places)


def lost(run):
    done, dead = set(identities(run, run.rows)), run.still_dead
    return [
        place
        for place, identity in zip(run.events, identities(run, run.events))
        if identity not in done and place not in dead
    ]


def out_of_order(run):
    """A request that weir has given up on may still commit, after its record's dead letter."""
    keys = run.by_key(place for place in run.rows if place not in run.turned_away)
    return [after for places in keys for before, after in pairwise(places) if after < before]


def places_with(run, name, from_attempt=1):
    return {step.place for step in run.steps if step.name == name and step.attempt >= from_attempt}


def wrongly_dead_lettered(run):
    """A request that the app's death cuts short is a failure, and may be the last attempt. A bad
    release can reject a record, fail its last attempt, or leave it only one that is dropped."""
    dropped = places_with(run, "spoiled") & places_with(run, "dropped", ATTEMPTS)
    excused = {
        "rejected": places_with(run, "refused"),
        "failed": places_with(run, "spoiled", ATTEMPTS) | dropped,
    }

    def is_excused(letter):
        reason = check.header_of(letter, "reason")
        return check.place_of(letter) in excused.get(reason, ()) or (
            reason == "failed" and run.follows({"kill_app"}, letter.timestamp()[1] * 1000)
        )

    suspects = set(check.wrongly_dead_lettered(run))
    return [
        check.place_of(letter)
        for letter in run.dead_letters
        if check.place_of(letter) in suspects
        and check.header_of(letter, "reason") not in ("timeout", "crash")
        and not is_excused(letter)
    ]


def kept_waiting(run):
    seen = {step.id: step.at_us for step in reversed(run.steps) if step.name == "witnessed"}
    return [
        id
        for burst, ended_us in run.bursts
        for id in burst.witnesses
        if seen.get(id, NEVER) > ended_us
    ]


def second_deliveries(run):
    """Of the very record whose effect is in the table, so not of a producer's copy."""
    rows = set(run.rows)
    return [step.place for step in run.steps if step.name == "repeat" and step.place in rows]


def unprovoked(run):
    """A run without these would prove nothing."""
    wanted = {"dropped", "late", "too-late", "held"}
    wanted |= {"batch"} if run.setup.format == "json" else set()
    missing = sorted(wanted - {step.name for step in run.steps})
    return missing + ([] if second_deliveries(run) else ["repeat"])


def breaches(run):
    return {
        "lost": lost(run),
        "out of order": out_of_order(run),
        "repeated effects": check.repeats(identities(run, run.rows)),
        "effects of failures": [at for at in run.rows if run.events[at].nature in NEVER_SUCCEED],
        "wrongly dead-lettered": wrongly_dead_lettered(run),
        "misrouted": [*places_with(run, "misrouted"), *run.strays],
        "kept waiting": kept_waiting(run),
        "altered": check.altered(run),
        "unprovoked": unprovoked(run),
    }


def allowed(run, keys_left):
    counts = Counter(step.name for step in run.steps)
    return {
        "second deliveries": len(second_deliveries(run)),
        "dropped replies": counts["dropped"],
        "replies within grace": counts["late"],
        "replies beyond grace": counts["too-late"] + counts["held"],
        "innocent dead letters": sum(
            run.events[place].nature not in NEVER_SUCCEED for place in set(run.dead_places)
        ),
        "pruned keys": max(len(set(identities(run, run.rows))) - keys_left, 0),
    }
