"""A learner's connection to its leader: FIFO both ways until it ends, which both ends learn at once."""

from collections.abc import Iterator
from enum import Enum, auto

from model_check.api.budget import SPEND
from model_check.engine.model import Arrow, Cell, Move, Reaction, Signal, Urge
from model_check.models.cluster import names, words
from refimpl.value import Value
from refimpl.zab.effects import Connect, HangUp, ToTheLeader
from refimpl.zab.ensemble import Sid
from refimpl.zab.inputs import FromLeader, FromLearner, LeaderLost, LearnerLost
from refimpl.zab.messages import ToLeader, ToLearner


class Connection(Value):
    leader: Sid
    up: tuple[ToLeader, ...] = ()
    down: tuple[ToLearner, ...] = ()


class Down(Value):
    """A server sends a message to the learner, or with None closes the connection. Only its leader can."""

    sender: Sid
    message: ToLearner | None = None


class Wire(Enum):
    UP = auto()
    DOWN = auto()
    BREAK = auto()


class Link(Cell[Connection | None]):
    def __init__(self, learner: Sid) -> None:
        self.name = names.link(learner)
        self.initial = None
        self.learner = learner

    def moves(self, value: Connection | None) -> Iterator[Move]:
        if value:
            if value.up:
                yield Move(Wire.UP)
            if value.down:
                yield Move(Wire.DOWN)
            yield Move(Wire.BREAK, Urge.FAULT)

    def react(self, value: Connection | None, input: Connect | ToTheLeader | HangUp | Down | Wire) -> Reaction:
        if isinstance(input, Connect):
            return Reaction(Connection(input.leader))
        if value is None or (isinstance(input, Down) and input.sender != value.leader):
            return Reaction(value)
        leader, learner = names.server(value.leader), names.server(self.learner)
        tell_leader, tell_learner = Signal(leader, LearnerLost(self.learner)), Signal(learner, LeaderLost())
        match input:
            case ToTheLeader(message):
                return Reaction(value.but(up=(*value.up, message)))
            case Down(_, None):
                return Reaction(None, (tell_learner,))
            case Down(_, message):
                return Reaction(value.but(down=(*value.down, message)))
            case HangUp():
                return Reaction(None, (tell_leader,))
            case Wire.UP:
                return Reaction(value.but(up=value.up[1:]), (Signal(leader, FromLearner(self.learner, value.up[0])),))
            case Wire.DOWN:
                return Reaction(value.but(down=value.down[1:]), (Signal(learner, FromLeader(value.down[0])),))
        return Reaction(None, (Signal(names.FAULTS, SPEND), tell_leader, tell_learner))

    def tell(self, value: Connection | None, input: object) -> str | None:
        if value and input is Wire.BREAK:
            return f"the link between servers {self.learner} and {value.leader} breaks"
        arrow = self.arrow(value, input)
        return arrow and f"{arrow.receiver} receives {arrow.text} from {arrow.sender}"

    def arrow(self, value: Connection | None, input: object) -> Arrow | None:
        if value and input is Wire.UP:
            return Arrow(names.server(self.learner), names.server(value.leader), words.message(value.up[0]))
        if value and input is Wire.DOWN:
            return Arrow(names.server(value.leader), names.server(self.learner), words.message(value.down[0]))
        return None
