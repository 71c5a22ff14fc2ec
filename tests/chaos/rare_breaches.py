"""Gives the checker made-up evidence: of each breach, and of its nearest innocent neighbour."""

from types import SimpleNamespace

import check
from commits import Commit, ranges_in
from evidence import Call
from fleet import Life, Setup
from load import Event
from tenures import tenures_in

SECOND = 1_000_000
ASSIGNED = "rebalance: assigned t[0-1,3] in 1 ms"


def call(offset, weir, start_s, end_s, ending="ok", attempt=1):
    return Call((0, offset), attempt, (weir, "main"), start_s * SECOND, end_s * SECOND, ending)


def timed_out(offset, sent_s):
    headers = {"weir.partition": b"0", "weir.offset": b"%d" % offset, "weir.reason": b"timeout"}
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


def main():
    hung = [call(1, 7, 0, 3, "alive")]
    assert check.forwarded_while_running(evidence(hung, [timed_out(1, 2)]))
    assert not check.forwarded_while_running(evidence(hung, [timed_out(1, 4)]))

    charged = [call(1, 7, 0, 0, "start"), call(1, 7, 1, 1, attempt=2)]
    assert check.wrongly_charged(evidence(charged))
    assert not check.wrongly_charged(evidence(charged, faults=[("kill_hosts", "handler", 0, 1)]))

    repeated = [call(1, 7, 0, 0), call(2, 7, 1, 1), call(1, 8, 5, 5)]
    assert check.needlessly_repeated(evidence(repeated))
    assert not check.needlessly_repeated(evidence([*repeated, call(2, 8, 5, 5)]))

    judge_ranges()
    judge_losses()


if __name__ == "__main__":
    main()
