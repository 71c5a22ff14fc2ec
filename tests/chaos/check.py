"""Holds a run's evidence against docs/guarantees.md and docs/delivery.md. It shares no code with
weir, and takes weir's word only for which instance held a partition when.

A place is a record's (partition, offset). Copies of an event have one id and different places."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from fleet import ATTEMPTS, BUFFER_RECORDS, GOOD_RELEASE
from tenures import NEVER

DEATH_US = 2 * (1_000_000 + 300_000)  # twice the deadline and the grace
SLACK_US = 3_000_000  # for a loaded machine
# As in tests/plugins/chaos.c. A bad release fails the spoiled records, and rejects the refused.
STORM_ONE_IN, SPOILED_ONE_IN, REFUSED_ONE_IN = 20, 7, 49
# These can kill or stall a call that has done nothing wrong, where it cannot be told from a culprit.
INDISCRIMINATE = {"kill_hosts", "freeze_hosts", "freeze_weir", "freeze_store", "cut_off_weir"}
# These can cost an instance its session, or hold a commit back for longer than a drain.
CUTTING = {"freeze_weir", "cut_off_weir", "kill_broker", "freeze_broker", "cut_off_broker"}
CUTTING |= {"unclean_election", "lose_packets", "reset_connections"}
# So can a rebalance that waits for a dead member, and a coordinator that is being looked for.
DISORDERLY = CUTTING | {"kill_weir", "restart_broker", "move_coordinators", "refuse_dead_letters"}
AFTERMATH_US = 15_000_000  # a session, and a revoke that runs out of time


def place_of(letter):
    headers = dict(letter.headers())
    return int(headers["weir.partition"]), int(headers["weir.offset"])


def header_of(message, name):
    return dict(message.headers()).get(f"weir.{name}", b"").decode()


def earns_letter(call):
    return call.ending == "rejected" or (call.attempt >= ATTEMPTS and call.ending != "ok")


def repeats(things):
    return [thing for thing, count in Counter(things).items() if count > 1]


@dataclass
class Evidence:
    setup: object
    events: dict  # by place: all that the producer wrote
    calls: list
    retries: list  # messages
    dead_letters: list
    outputs: list  # places, in the order of the output topic
    output_partitions: dict  # by place
    rows: list  # places, in the order of the table
    frozen: set  # process ids of weirs that were frozen at some time
    faults: list  # (name, lane of the schedule, start, end), in microseconds
    topic: str
    commits: dict  # by (topic, partition), oldest first
    tenures: dict  # likewise
    bursts: tuple = ()  # (burst, when its tenant's trouble ended)
    strays: tuple = ()
    steps: tuple = ()  # of an app, which notes no calls

    def follows(self, names, moment_us):
        """Whether the moment is in one of those faults, or in its aftermath."""
        return any(
            name in names and start <= moment_us <= end + AFTERMATH_US
            for name, _, start, end in self.faults
        )

    def ids(self, places):
        return [self.events[place].id for place in places]

    @property
    def dead_places(self):
        return [place_of(letter) for letter in self.dead_letters]

    @cached_property
    def calls_by_place(self):
        calls = defaultdict(list)
        for call in self.calls:
            calls[call.place].append(call)
        return dict(calls)

    @property
    def still_dead(self):
        """A replay takes a record out of these, unless it ends as a letter once more."""
        replays = [each for each in self.retries if header_of(each, "reason") == "replay"]
        latest = {}
        for message in sorted(replays + self.dead_letters, key=lambda each: each.timestamp()[1]):
            latest[place_of(message)] = header_of(message, "reason")
        return {place for place, reason in latest.items() if reason != "replay"}

    @cached_property
    def reaches(self):
        """For each commit, an offset from which neither it nor an earlier one covers anything."""
        return {
            name: list(accumulate((each.reach for each in commits), max))
            for name, commits in self.commits.items()
        }

    @cached_property
    def turned_away(self):
        """The places of records that earned a dead letter. A transaction that is aborted takes the
        letter with it, while the record's key has gone on."""
        calls = filter(earns_letter, self.calls)
        last_steps = (each for each in self.steps if each.attempt >= ATTEMPTS)
        steps = [each for each in self.steps if each.name == "refused"] + [
            each  # a request that the app's death cuts short leaves no step, but its repeat does
            for each in last_steps
            if each.name == "spoiled" or self.follows({"kill_app"}, each.at_us)
        ]
        aborted = [each.place for each in (*calls, *steps)] * (self.setup.mode == "transaction")
        return {*self.dead_places, *aborted}

    def by_key(self, places):
        keys = defaultdict(list)
        for place in places:
            keys[place[0], self.events[place].key].append(place)
        return keys.values()


def without_effect(run):
    """Neither dead-lettered nor, itself or through a copy, in each place where effects go. A quiet
    event emits nothing, and its success stands for that."""
    dead = run.still_dead
    succeeded = (call.place for call in run.calls if call.ending == "ok")
    outputs = run.outputs + [place for place in succeeded if run.events[place].nature == "quiet"]
    stores = [outputs, run.rows] if run.setup.store == "postgres" else [outputs]
    done = set.intersection(*(set(run.ids(places)) for places in stores))
    return [at for at, event in run.events.items() if event.id not in done and at not in dead]


def passed_at(run, place):
    """When the commits came to call it finished for good, or None if the last gave it back."""
    moment = None
    for commit in reversed(run.commits.get((run.topic, place[0]), [])):
        if not commit.covers(place[1]):
            break
        moment = commit.at_us
    return moment


def owners_at(run, partition, moment_us):
    """The latest to be assigned it, and any other that still thought so."""
    begun = [each for each in run.tenures[run.topic, partition] if each.from_us <= moment_us]
    return begun[-1:] + [each for each in begun[:-1] if moment_us <= each.to_us]


def may_lose(run, tenure):
    """It was killed; or a fault kept it from its last commit or dead letter, and it said so."""
    return tenure.ending == "killed" or (
        tenure.owned_up_us is not None and run.follows(DISORDERLY, tenure.owned_up_us)
    )


def given_up(run):
    """For at-most-once: by place, when a record without an effect was passed."""
    moments = {place: passed_at(run, place) for place in without_effect(run)}
    return {place: moment for place, moment in moments.items() if moment is not None}


def lost(run):
    """An event has neither an effect nor a dead letter. At-most-once may give up a buffer for each
    fault of an instance, but nothing when it stops or hands over in order."""
    if run.setup.mode != "at-most-once":
        return without_effect(run)
    missing = given_up(run)
    upsets = sum(lane == "weir" for _, lane, _, _ in run.faults)
    return [
        place
        for count, (place, moment) in enumerate(missing.items())
        if count >= BUFFER_RECORDS * max(upsets, 1)
        or not any(may_lose(run, tenure) for tenure in owners_at(run, place[0], moment))
    ]


def tenure_of(run, call, name):
    own = (each for each in reversed(run.tenures.get(name, [])) if each.weir == call.lane[0])
    return next((each for each in own if each.from_us <= call.started_us), None)


def was_told_finished(run, call, name, offset):
    """Whether a commit had called that offset finished when the call's instance took over, or None
    if the instance never held the partition."""
    if (tenure := tenure_of(run, call, name)) is None:
        return None
    if (tenure.ending == "lost" or tenure.weir in run.frozen) and run.follows(
        {"freeze_weir", "cut_off_weir"}, tenure.from_us
    ):
        return False  # it may have read the commit long before it could say so

    def count_before(moment_us):
        return bisect_left(commits, moment_us, key=lambda commit: commit.at_us)

    commits = run.commits.get(name, [])
    earlier = range(count_before(tenure.from_us - 1000))
    if not earlier or offset >= run.reaches[name][earlier[-1]]:
        return False
    last = next((i for i in reversed(earlier) if commits[i].covers(offset)), None)
    if last is None:
        return False
    # At-most-once gives records back. Otherwise only a commit that comes late may undo another.
    later = commits[last + 1 : count_before(call.started_us)]
    undone = next((commit for commit in later if not commit.covers(offset)), None)
    return undone is None or not (
        run.setup.mode == "at-most-once" or run.follows(CUTTING, undone.at_us)
    )


def finished_and_run(run):
    """A record that a commit calls finished, by its offset or its ranges, is not run by a later
    owner. The retry topic may hold several copies of a record, and a call may be for any."""
    copies = defaultdict(list)
    for message in run.retries:
        copies[place_of(message)].append(((message.topic(), message.partition()), message.offset()))

    def is_wrong(call):
        partition, offset = call.place
        main = [((run.topic, partition), offset)]
        sources = main if call.lane[1] == "main" else copies[call.place]
        verdicts = {was_told_finished(run, call, *source) for source in sources}
        return verdicts - {None} == {True}

    return [call for call in run.calls if is_wrong(call)]


def repeated_effects(run):
    """A second row, output or call, where the mode promises that there is none."""
    found = repeats(run.ids(run.rows))
    if run.setup.mode == "transaction":
        # The producer can write an event twice, and only a store tells that they are one.
        outputs = run.outputs if run.setup.store == "none" else run.ids(run.outputs)
        found += repeats(outputs) + repeats(run.dead_places)
    if run.setup.mode == "at-most-once":
        found += repeats(call.place for call in run.calls)
    return found


def first_finishes(run):
    """By event id: when it first succeeded or was dead-lettered."""
    moments = [(call.place, call.last_seen_us) for call in run.calls if call.ending == "ok"]
    moments += [(place_of(letter), letter.timestamp()[1] * 1000) for letter in run.dead_letters]
    if run.setup.mode == "transaction":  # a dead letter waits for its transaction; its key goes on
        moments += [(call.place, call.last_seen_us) for call in run.calls if earns_letter(call)]
    finishes = {}
    for place, moment in sorted(moments, key=lambda pair: pair[1]):
        finishes.setdefault(run.events[place].id, moment)
    return finishes


def started_early(run):
    finishes = first_finishes(run)
    free_from = {}
    for places in run.by_key(sorted(run.events)):
        moment = 0
        for place in places:
            free_from[place] = moment
            moment = max(moment, finishes.get(run.events[place].id, NEVER))
    return [call for call in run.calls if call.started_us < free_from[call.place]]


def calls_by_lane_and_key(run):
    groups = defaultdict(list)
    for call in run.calls:
        groups[call.lane, call.place[0], run.events[call.place].key].append(call)
    return groups.values()


def out_of_order(run):
    """A call starts before an earlier record of its key has finished, or beside another of its
    key; or effects are out of order."""
    neighbours = [pair for calls in calls_by_lane_and_key(run) for pair in pairwise(calls)]
    found = [after for before, after in neighbours if after.started_us < before.last_seen_us]
    if run.setup.mode == "at-most-once":  # a record that was lost holds nothing up
        return found + [after for before, after in neighbours if after.place < before.place]

    # A record that was dead-lettered may still succeed in a repeat, and so late.
    outputs = run.outputs if run.setup.mode == "transaction" else []
    for effects, dead in (run.rows, run.turned_away), (outputs, set(run.dead_places)):
        for places in run.by_key(place for place in effects if place not in dead):
            found += [after for before, after in pairwise(places) if after < before]
    return found + started_early(run)


def outlived_deadline(run):
    """A hung call is alive 3 s after it should have been killed."""
    return [
        call
        for call in run.calls
        if call.ending == "alive"
        and call.lane[0] not in run.frozen
        and call.last_seen_us - call.started_us > DEATH_US + SLACK_US
    ]


def forwarded_while_running(run):
    """Other instances may run the record too, but one call must have stopped."""

    def is_early(message):
        sent_us = (message.timestamp()[1] + 1) * 1000
        calls = run.calls_by_place.get(place_of(message), [])
        begun = [call for call in calls if call.started_us < sent_us]
        return begun and all(call.last_seen_us > sent_us for call in begun)

    return [
        place_of(message)
        for message in run.retries + run.dead_letters
        if dict(message.headers())["weir.reason"] == b"timeout" and is_early(message)
    ]


def wrongly_charged(run):
    """A call that died beside another record's crash or hang, or met an outage, costs no attempt."""
    blind = [(start, end) for name, _, start, end in run.faults if name in INDISCRIMINATE]

    def is_blameless(call):
        event = run.events[call.place]
        return (
            call.ending in ("start", "unavailable")
            and event.nature in ("fine", "quiet")
            and event.id % STORM_ONE_IN != 0
        )

    def is_wrong(calls):
        first = [call for call in calls if call.attempt == 1]
        second = next((call for call in calls if call.attempt > 1), None)
        return (
            first
            and second is not None
            and all(map(is_blameless, first))
            and sum(call.ending == "unavailable" for call in first) <= 5  # as the guarantee says
            and not any(
                start < second.started_us and first[0].started_us < end + SLACK_US
                for start, end in blind
            )
        )

    return [place for place, calls in run.calls_by_place.items() if is_wrong(calls)]


def needlessly_repeated(run):
    """A commit holds all that has finished. So if a success never ran again, neither may one that
    its instance had clearly before it, from and to the same partitions: what it emitted was then
    acknowledged first. A store would hide the repeats."""
    if (run.setup.mode, run.setup.store) != ("watermark", "none"):
        return []

    def route(call):
        return call.lane, call.place[0], run.output_partitions.get(call.place)

    def vouches(later, call):
        """Unless a fault took the partition and its last commit in between, and it came back."""
        name = run.topic, call.place[0]
        return tenure_of(run, later, name) is tenure_of(run, call, name) or not run.follows(
            CUTTING, later.started_us
        )

    kept = defaultdict(list)
    for *_, last in run.calls_by_place.values():
        if last.ending == "ok":
            kept[route(last)].append(last)
    return [
        again
        for calls in run.calls_by_place.values()
        for call, again in pairwise(calls)
        if call.ending == "ok"
        and call.lane[1] == "main"
        and call.lane[0] != again.lane[0]
        and len(calls) == 2
        and any(
            call.last_seen_us + 300_000
            < later.last_seen_us
            < min(call.last_seen_us + 2_000_000, again.started_us)
            and vouches(later, call)
            for later in kept[route(call)]
        )
    ]


def killed_by(run, letter):
    """The bad releases that gave the very verdict which the letter reports, on a last attempt."""
    place, reason = place_of(letter), header_of(letter, "reason")
    id = run.events[place].id
    verdict = "rejected" if id % REFUSED_ONE_IN == 0 else "failed"
    if id % SPOILED_ONE_IN != 0 or reason != verdict:
        return set()
    return {
        call.release
        for call in run.calls_by_place.get(place, [])
        if call.ending == reason and (reason == "rejected" or call.attempt >= ATTEMPTS)
    } - {GOOD_RELEASE}


def wrongly_dead_lettered(run):
    """No outage, crash or hang of another record may use up an innocent one's attempts. Its own
    call can overrun while frozen, the next fault can kill the host in which it runs alone, and a
    bad release can reject it or fail its last attempt."""
    if run.setup.mode == "at-most-once":
        return []
    return [
        place_of(letter)
        for letter in run.dead_letters
        if run.events[place_of(letter)].nature not in ("reject", "poison", "absent")
        and dict(letter.headers())["weir.reason"] not in (b"timeout", b"crash")
        and not killed_by(run, letter)
    ]


def blamed_on_another(run):
    """The letter of a rejected record names a version of the handler that did not reject it."""
    return [
        place_of(letter)
        for letter in run.dead_letters
        if header_of(letter, "reason") == "rejected"
        and not any(
            (call.ending, call.release) == ("rejected", header_of(letter, "handler.version"))
            for call in run.calls_by_place.get(place_of(letter), [])
        )
    ]


def misrouted(run):
    """A call is on another route than its record's, or there is a call, an effect, a retry or a
    letter for a record that is ignored or does not lie at that position."""
    calls = [call for call in run.calls if call.route != run.events[call.place].route]
    return calls + list(run.strays)


def kept_waiting(run):
    """A witness starts while the tenant before it is still in trouble, and before three quarters
    of that tenant's burst in its partition have succeeded."""
    places = {event.id: place for place, event in run.events.items()}
    finishes = first_finishes(run)

    def is_late(place, burst, ended_us):
        calls = run.calls_by_place.get(place)
        before = sorted(
            finishes.get(id, NEVER) for id in burst.backlog if places[id][0] == place[0]
        )
        return not calls or calls[0].started_us > min(ended_us, before[len(before) * 3 // 4])

    return [
        places[id]
        for burst, ended_us in run.bursts
        for id in burst.witnesses
        if is_late(places[id], burst, ended_us)
    ]


def taken_for_an_outage(run):
    """A record that is always unavailable, among others that succeed, ends as a dead letter."""
    dead = set(run.dead_places)
    return [at for at, event in run.events.items() if event.nature == "absent" and at not in dead]


def altered(run):
    """What a handler is given, a retry or a dead letter differs from its source."""

    def is_intact(message):
        event = run.events[place_of(message)]
        headers = tuple(pair for pair in message.headers() if not pair[0].startswith("weir."))
        return (message.key(), message.value(), headers) == (event.key, event.value, event.headers)

    calls = [call.place for call in run.calls if call.digest != run.events[call.place].digest]
    return calls + [place_of(one) for one in run.retries + run.dead_letters if not is_intact(one)]


CHECKS = {
    "lost": lost,
    "out of order": out_of_order,
    "repeated effects": repeated_effects,
    "outlived deadline": outlived_deadline,
    "forwarded while running": forwarded_while_running,
    "finished and run": finished_and_run,
    "needlessly repeated": needlessly_repeated,
    "wrongly charged": wrongly_charged,
    "wrongly dead-lettered": wrongly_dead_lettered,
    "blamed on another": blamed_on_another,
    "misrouted": misrouted,
    "kept waiting": kept_waiting,
    "taken for an outage": taken_for_an_outage,
    "altered": altered,
}


def breaches(run):
    return {name: check(run) for name, check in CHECKS.items()}


def allowed(run):
    """What the mode permits, for the record."""
    successes = [call.place for call in run.calls if call.ending == "ok"]
    return {
        "repeated calls": len(successes) - len(set(run.ids(successes))),
        "witnesses": sum(len(burst.witnesses) for burst, _ in run.bursts),
        "always unavailable": sum(event.nature == "absent" for event in run.events.values()),
        "waived": len(given_up(run)) if run.setup.mode == "at-most-once" else 0,
    }
