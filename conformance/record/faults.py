"""The seeded plan of faults, and carrying one out."""

import random
import time
from collections.abc import Sequence
from typing import Literal

from conformance.record.ensemble import Ensemble
from refimpl.value import Value

FaultKind = Literal["kill", "pause", "partition"]
Target = Literal["leader", "follower", "leader's minority", "majority", "all"]

_TARGETS: dict[FaultKind, list[Target]] = {
    "kill": ["leader", "leader", "follower", "leader's minority", "majority", "all"],
    "pause": ["leader", "leader", "follower", "majority"],
    "partition": ["leader", "leader's minority", "follower"],
}


class Fault(Value):
    kind: FaultKind
    target: Target
    seconds: float
    """On either side of the two seconds after which servers give up on one another."""
    order: tuple[int, ...]
    """The servers, shuffled: who leads is up to the run, so victims are picked when the time comes."""


def plan(seed: int, count: int, kinds: Sequence[FaultKind], ids: Sequence[int]) -> list[Fault]:
    """Every kind comes once before any comes again."""
    chance = random.Random(f"{seed} faults")
    rota = [kind for _ in range(count) for kind in chance.sample(kinds, len(kinds))]
    return [
        Fault(kind, chance.choice(_TARGETS[kind]), round(chance.uniform(1, 4), 1), tuple(chance.sample(ids, len(ids))))
        for kind in rota[:count]
    ]


def victims(fault: Fault, leader: int | None, voters: Sequence[int]) -> list[int]:
    leader = leader or voters[0]
    others = [sid for sid in fault.order if sid != leader]
    other_voters = [sid for sid in others if sid in voters]
    chosen = {
        "leader": [leader],
        "follower": others[:1],
        "leader's minority": [leader, *other_voters[: max(0, (len(voters) - 1) // 2 - 1)]],
        "majority": other_voters[: len(voters) // 2 + 1],
        "all": [leader, *others],
    }
    return sorted(chosen[fault.target]) or [leader]


def inject(fault: Fault, servers: Sequence[int], ensemble: Ensemble) -> None:
    """Returns once the fault is undone."""
    do, undo = {
        "kill": (ensemble.kill, ensemble.start),
        "pause": (ensemble.pause, ensemble.resume),
        "partition": (ensemble.partition, lambda *_: ensemble.heal()),
    }[fault.kind]
    do(*servers)
    time.sleep(fault.seconds)
    undo(*servers)
