"""The `lock` model: each client takes the lock once, writes to an outside store with a fencing token, and releases."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from model_check.engine.model import Cell, Kind, Model, Predicate, Property, Reaction, Signal
from model_check.models.entry import Entry
from model_check.models.recipes.queue import (
    ROOT,
    Phase,
    Place,
    Queueing,
    among_open,
    closed,
    holds,
    is_in,
    never_stuck,
    number,
)
from model_check.models.service import wire
from model_check.models.service.assembly import recipe, server_views, someone
from model_check.models.service.client import Act, Ask, Handle, Link
from model_check.models.service.setup import Setup
from refimpl.formats.codes import Code, Op
from refimpl.formats.requests import EPHEMERAL
from refimpl.tree.watches import FrozenWatches
from refimpl.value import Value

STORE = "store"


class Write(Value):
    token: int
    turn: int  # the writer's place among the holders, which the store cannot see


class Lock(Queueing):
    def holding(self, state: Place) -> Iterator[Ask | Act]:
        write, after = Write(self.token(state), number(state.node)), state.but(phase=Phase.RELEASING)
        yield Act(f"writes to the store with token {write.token}", after, (Signal(STORE, write),))

    def token(self, state: Place) -> int:
        """Anything that grows from each holder to the next."""
        return number(state.node)

    def store_takes(self, token: int, highest: int) -> bool:
        return token >= highest


class SingleNodeLock(Lock):
    """Whoever creates the one node holds the lock, and all others watch it. `Place.node` is its czxid, the token."""

    path = f"{ROOT}/holder"

    def wishes(self, state: Place) -> Iterator[Ask | Act]:
        match state.phase:
            case Phase.CREATING:
                yield Ask(wire.Request(Op.CREATE, self.path, self.prefix, EPHEMERAL))
            case Phase.WATCHING:
                yield Ask(wire.Request(Op.GET_DATA, self.path, watch=True))
            case Phase.HOLDING:
                yield from self.holding(state)
            case Phase.RELEASING:
                yield Ask(wire.Request(Op.DELETE, self.path))
            case Phase.PRUNING:
                yield Ask(wire.Request(Op.CLOSE_SESSION))

    def replied(self, state: Place, request: wire.Request, reply: wire.Reply) -> Place:
        if request.op is Op.DELETE:
            return Place(Phase.DONE)
        if reply.code is not Code.OK:
            return Place(Phase.WATCHING if request.op is Op.CREATE else Phase.CREATING)
        if request.op is Op.CREATE or reply.data == self.prefix:  # its own, from a create whose reply was lost
            return Place(Phase.HOLDING, str(reply.czxid))
        return Place(Phase.WAITING)

    def woken(self, state: Place) -> Place:
        return Place(Phase.CREATING)

    def disconnected(self, state: Place, unanswered: wire.Request | None) -> Place:
        """A second delete could remove the next holder's node. Closing the session removes only its own."""
        return Place(Phase.PRUNING) if unanswered and state.phase is Phase.RELEASING else state


class Stored(Value):
    highest: int = -1
    turn: int = -1  # the latest whose write was taken
    fenced: bool = False
    clobbered: bool = False


class Store(Cell[Stored]):
    """What the lock protects. It knows nothing of ZooKeeper."""

    name = STORE
    initial = Stored()

    def __init__(self, rules: Lock) -> None:
        self.rules = rules

    def react(self, value: Stored, input: Write) -> Reaction:
        if not self.rules.store_takes(input.token, value.highest):
            return Reaction(value.but(fenced=True))
        return Reaction(
            Stored(max(input.token, value.highest), max(input.turn, value.turn), value.fenced, input.turn < value.turn)
        )

    def tell(self, value: Stored, input: Write) -> str | None:
        if input.token >= value.highest and input.turn >= value.turn:
            return None
        fate = "takes" if self.rules.store_takes(input.token, value.highest) else "rejects"
        return f"the store has seen token {value.highest}, and {fate} the write"

    def show(self, value: Stored) -> Mapping[str, str]:
        return {"highest token": str(value.highest) if value.highest >= 0 else "none"}


def build(rules: type[Lock], spec_dir: Path | None, **bounds: Any) -> Model:
    setup = Setup(**bounds, nodes=(ROOT,))
    programs = [rules(session) for session in setup.sessions]
    return recipe("lock", setup, programs, properties(setup), bounds, [Store(programs[0])])


def properties(setup: Setup) -> Iterator[Property]:
    def wakes_one(ended: frozenset[int], *servers: FrozenWatches) -> bool:
        """A server that lags may still hold a watch of a session that has ended."""
        waiting = {(client, path) for watches in servers for client, path, _ in watches if client not in ended}
        return len({path for _, path in waiting}) == len(waiting)

    def lost_reply(client: Handle) -> bool:
        return client.link is Link.CONNECTED and client.program == Place(Phase.LISTING)

    yield Property(
        "two-holders",
        Kind.ALWAYS,
        "Of the clients whose sessions are open, at most one holds the lock.",
        among_open(setup, holds, lambda holding: sum(holding.values()) <= 1),
    )
    yield Property(
        "stale-write-taken",
        Kind.ALWAYS,
        "The store takes no write of an earlier holder after one of a later holder.",
        Predicate({STORE: lambda store: not store.clobbered}, bool),
    )
    watched = {wire.LOG: closed} | server_views(setup, lambda host: host.watches)
    yield Property("herd", Kind.ALWAYS, "A release wakes at most one client.", Predicate(watched, wakes_one))
    yield never_stuck(setup)
    yield someone(setup, "waits", "A client waits for the lock.", lambda client: is_in(client, Phase.WAITING))
    yield someone(setup, "lost-reply", "A client looks for its node after a lost create reply.", lost_reply)
    yield someone(setup, "two-believe", "Two clients believe that they hold the lock, as one has expired.", holds, 2)
    sentence = "The store rejects a write of an expired holder."
    yield Property("fenced", Kind.SOMETIMES, sentence, Predicate({STORE: lambda store: store.fenced}, bool))


MODELS = [
    Entry(
        "lock",
        "The lock of sequential ephemerals, with fencing tokens",
        build,
        Lock,
        {"servers": 1, "clients": 3, "epochs": 1, "faults": 1},
    )
]
