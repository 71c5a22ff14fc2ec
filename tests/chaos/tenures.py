"""Who held each partition when. Only the instances' logs tell that."""

import re
from dataclasses import dataclass
from datetime import datetime

NEVER = float("inf")
LINE = re.compile(
    r"^(\S+) \w+ +\w+: (?:rebalance: (assigned|revoked|lost) (\S+)\[(\S+)\]|.*records lost)",
    re.MULTILINE,
)


@dataclass
class Tenure:
    weir: int  # its process id
    from_us: int
    to_us: float = NEVER
    ending: str = "stopped"  # or revoked, lost or killed
    owned_up_us: int | None = None  # when it logged that it was losing records


def partitions_in(text):
    for part in text.split(","):
        first, _, last = part.partition("-")
        yield from range(int(first), int(last or first) + 1)


def tenures_in(lives):
    """By (topic, partition), oldest first."""
    tenures = {}
    for life in lives:
        held = {}
        for time, verb, topic, partitions in LINE.findall(life.log):
            at_us = int(datetime.fromisoformat(time).timestamp() * 1e6)
            if not verb:
                for tenure in held.values():
                    tenure.owned_up_us = at_us
                continue
            for name in ((topic, partition) for partition in partitions_in(partitions)):
                if verb == "assigned" and name not in held:
                    held[name] = Tenure(life.pid, at_us)
                    tenures.setdefault(name, []).append(held[name])
                elif verb != "assigned" and (tenure := held.pop(name, None)):
                    tenure.to_us, tenure.ending = at_us, verb
        for tenure in held.values():
            tenure.to_us, tenure.ending = life.ended_us, "killed" if life.killed else "stopped"
    return {name: sorted(each, key=lambda one: one.from_us) for name, each in tenures.items()}
