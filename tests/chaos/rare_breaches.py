"""Gives the checker made-up evidence: of each breach, and of its nearest innocent neighbour."""

from dataclasses import replace
from types import SimpleNamespace

import campaign
import check
import soak
from commits import Commit, epoch_in, ranges_in
from evidence import Call
from fleet import ATTEMPTS, Life
from load import Event
from setups import Setup, setup_of
from sifting import Sieve
from tenures import tenures_in

SECOND = 1_000_000
ASSIGNED = "rebalance: assigned t[0-1,3] in 1 ms"


def call(offset, weir, start_s, end_s, ending="ok", attempt=1):
    return Call((0, offset), attempt, (weir, "main"), start_s * SECOND, end_s * SECOND, ending)


def forward(offset, sent_s, reason, version=b"bad"):
    headers = {"weir.partition": b"0", "weir.offset": b"%d" % offset, "weir.reason": reason}
    headers["weir.handler.version"] = version
    return SimpleNamespace(headers=headers.items, timestamp=lambda: (0, sent_s * 1000))


def life(weir, *lines, killed=False):
    """Each line is a second and what the main lane logs then."""
    log = "".join(f"1970-01-01T00:00:{s:02}.000Z info  main: {text}\n" for s, text in lines)
    return Life(weir, log, (lines[-1][0] + 1) * SECOND, killed)


def evidence(calls, retries=(), faults=(), mode="watermark", commits=(), lives=()):
    events = {(0, id): Event(id, "fine", b"%d" % id, b"", ()) for id in (1, 2)}
    setup = Setup(mode, "none", "eager", static=False)
    history = "t", {("t", 0): commits}, tenures_in(lives)
    return check.Evidence(
        setup, events, calls, list(retries), [], [], {}, [], set(), faults, *history
    )


def judge_ranges():
    for metadata in "weir1:1:id:BBhBC:", "weir-copy:weir2:1:id:BBhBC::xyB:C":
        assert ranges_in(1, metadata) == (range(2, 3), range(36, 38))
    assert ranges_in(1, "weir3:1:id:BBhBC::xyB:C:FGkBHoB") == (range(2, 3), range(36, 37))

    def runs_again(offset, *commits):
        lives = [life(8, (4, ASSIGNED))]
        return check.finished_and_run(
            evidence([call(offset, 8, 6, 6)], commits=commits, lives=lives)
        )

    early = Commit(SECOND, 1, (range(2, 3),))
    assert runs_again(2, early)
    assert runs_again(2, early, Commit(2 * SECOND, 1))
    assert not runs_again(1, early)
    assert not runs_again(2, Commit(5 * SECOND, 1, early.ranges))


def judge_losses():
    def loses(*lives, faults=(), later=()):
        commits = [Commit(2 * SECOND, 3), *later]
        return check.lost(evidence([], (), faults, "at-most-once", commits, lives))

    held, revoked = (1, ASSIGNED), (4, "rebalance: revoked t[0] in 1 ms")
    owned_up = (3, "records lost: up to 2 that had not started")
    frozen = [("freeze_broker", "kafka", 0, 3 * SECOND)]
    assert loses(life(7, held))
    assert loses(life(7, held, revoked, killed=True))
    assert loses(life(7, held, owned_up, revoked))
    assert loses(life(7, held, revoked), faults=frozen)
    assert not loses(life(7, held, killed=True))
    assert not loses(life(7, held, owned_up, revoked), faults=frozen)
    assert not loses(life(7, held), later=[Commit(3 * SECOND, 1)])


def judge_bad_releases():
    def ended(id, reason, ending, attempt, release="bad", retries=()):
        calls = [replace(call(id, 7, 0, 0, ending, attempt), release=release)]
        events = {(0, id): Event(id, "fine", b"", b"", ())}
        letters = [forward(id, 1, reason)]
        return replace(evidence(calls, retries), events=events, dead_letters=letters)

    spoiled, refused = check.SPOILED_ONE_IN, check.REFUSED_ONE_IN
    assert not check.wrongly_dead_lettered(ended(spoiled, b"failed", "failed", ATTEMPTS))
    assert not check.wrongly_dead_lettered(ended(refused, b"rejected", "rejected", 1))
    assert check.wrongly_dead_lettered(ended(spoiled, b"failed", "failed", ATTEMPTS - 1))
    assert check.wrongly_dead_lettered(ended(spoiled, b"failed", "failed", ATTEMPTS, "good"))
    assert check.wrongly_dead_lettered(ended(spoiled, b"rejected", "failed", ATTEMPTS))
    assert check.wrongly_dead_lettered(ended(spoiled + 1, b"failed", "failed", ATTEMPTS))

    assert not check.blamed_on_another(ended(refused, b"rejected", "rejected", 1))
    assert check.blamed_on_another(ended(refused, b"rejected", "rejected", 1, "good"))

    def is_lost(*retries):
        return check.lost(ended(refused, b"rejected", "rejected", 1, retries=retries))

    assert is_lost(forward(refused, 2, b"replay"))
    assert not is_lost(forward(refused, 0, b"replay"))
    assert not is_lost()


def judge_aborted_letters():
    def overtaken(mode, ending, attempt=1):
        events = {(0, id): Event(id, "fine", b"key", b"", ()) for id in (1, 2)}
        run = evidence([call(1, 7, 0, 0, ending, attempt), call(1, 8, 2, 2)], mode=mode)
        return check.out_of_order(replace(run, events=events, rows=[(0, 2), (0, 1)]))

    assert not overtaken("transaction", "rejected")
    assert not overtaken("transaction", "failed", check.ATTEMPTS)
    assert overtaken("transaction", "ok", check.ATTEMPTS)
    assert overtaken("transaction", "failed") and overtaken("watermark", "rejected")


def judge_calls():
    first = evidence([]).events[0, 1]
    sound = replace(call(1, 7, 0, 0), digest=first.digest)
    assert not check.altered(evidence([sound])) and not check.misrouted(evidence([sound]))
    assert check.altered(evidence([replace(sound, digest=first.digest + 1)]))
    assert check.misrouted(evidence([replace(sound, route="billing")]))


def judge_cuts():
    """Event 1 lay at offset 1 until an election gave that to event 2. Event 3 is ignored."""

    def message(offset, value, epoch):
        parts = {"partition": 0, "offset": offset, "value": value, "leader_epoch": epoch}
        return SimpleNamespace(**{name: lambda part=part: part for name, part in parts.items()})

    sent = {id: Event(id, "fine", b"", b"", (), "noise" if id == 3 else "") for id in range(4)}
    load = SimpleNamespace(sent=sent, acknowledged=set(sent), at_risk={1, 2})
    sieve = Sieve([message(0, 0, 0), message(1, 2, 1), message(2, 3, 1)], load)
    assert [sieve.effect(text) for text in ("1 0 1", "2 0 1")] == [None, (0, 1)]
    assert not sieve.strays
    assert not any(map(sieve.effect, ["0 0 1", "3 0 2"])) and len(sieve.strays) == 2

    assert epoch_in("weir2:10::BnBBxB:AD8B::C", 5) == 2 and epoch_in("weir2:10:::::", 5) == 5
    commits = [Commit(0, 2, epoch=epoch) for epoch in (0, 1, -1)]
    meant = sieve.commits({("t", 0): commits}, "t")["t", 0]
    assert [(each.covers(0), each.covers(1)) for each in meant] == [(1, 0), (1, 1), (1, 1)]


def judge_growth():
    def samples(name, of_minute):
        return [dict.fromkeys(soak.ALLOWED, 50) | {name: of_minute(at)} for at in range(60)]

    for name, allowed in soak.ALLOWED.items():
        assert soak.grown_in(samples(name, lambda at, step=allowed: at * step // 10)) == [name]
        assert not soak.grown_in(samples(name, lambda at: min(at, 10) * 1000))


def judge_plan():
    first = [seed for seed, _ in zip(campaign.plan(), range(16))]
    assert not campaign.REQUIRED_SETUPS.difference(*map(campaign.traits_of, map(setup_of, first)))


def main():
    hung = [call(1, 7, 0, 3, "alive")]
    assert check.forwarded_while_running(evidence(hung, [forward(1, 2, b"timeout")]))
    assert not check.forwarded_while_running(evidence(hung, [forward(1, 4, b"timeout")]))

    charged = [call(1, 7, 0, 0, "start"), call(1, 7, 1, 1, attempt=2)]
    assert check.wrongly_charged(evidence(charged))
    assert not check.wrongly_charged(evidence(charged, faults=[("kill_hosts", "handler", 0, 1)]))

    repeated = [call(1, 7, 0, 0), call(2, 7, 1, 1), call(1, 8, 5, 5)]
    assert check.needlessly_repeated(evidence(repeated))
    assert not check.needlessly_repeated(evidence([*repeated, call(2, 8, 5, 5)]))

    judge_ranges()
    judge_losses()
    judge_bad_releases()
    judge_aborted_letters()
    judge_calls()
    judge_cuts()
    judge_growth()
    judge_plan()


if __name__ == "__main__":
    main()
