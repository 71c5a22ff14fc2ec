"""Gives the checker made-up evidence: of each breach, and of its nearest innocent neighbour."""

from types import SimpleNamespace

import check
from evidence import Call
from fleet import Setup
from load import Event

SECOND = 1_000_000


def call(offset, weir, start_s, end_s, ending="ok", attempt=1):
    return Call((0, offset), attempt, (weir, "main"), start_s * SECOND, end_s * SECOND, ending)


def timed_out(offset, sent_s):
    headers = {"weir.partition": b"0", "weir.offset": b"%d" % offset, "weir.reason": b"timeout"}
    return SimpleNamespace(headers=headers.items, timestamp=lambda: (0, sent_s * 1000))


def evidence(calls, retries=(), faults=()):
    events = {(0, id): Event(id, "fine", b"%d" % id, b"", ()) for id in (1, 2)}
    setup = Setup("watermark", "none", "eager", static=False)
    return check.Evidence(setup, events, calls, list(retries), [], [], {}, [], set(), faults)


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


if __name__ == "__main__":
    main()
