"""ZAB for one server: hands each input to the rule for it. A single voter makes a standalone server."""

from refimpl.zab.effects import Halt, Prepare, ToTheLeader
from refimpl.zab.inputs import (
    Elected,
    FromLeader,
    FromLearner,
    Input,
    LeaderLost,
    LearnerLost,
    LogFailed,
    Logged,
    Propose,
    Submit,
    Timeout,
)
from refimpl.zab.leader import Leader, forget
from refimpl.zab.learner import Learner
from refimpl.zab.messages import Request
from refimpl.zab.replica import Out
from refimpl.zab.state import Leading, Learning, Looking, Phase, Server


class Zab(Leader, Learner):
    def start(self, s: Server) -> tuple[Server, Out]:
        """The first step of a server that `recover` has made."""
        out: Out = []
        return self.look(s, out), out

    def step(self, s: Server, input: Input) -> tuple[Server, Out]:
        out: Out = []
        return self.handle(s, input, out), out

    def handle(self, s: Server, input: Input, out: Out) -> Server:
        match s.role, input:
            case Learning(), FromLeader(message):
                return self.from_leader(s, message, out)
            case Leading(), FromLearner(learner, message):
                return self.from_learner(s, learner, message, out)
            case Learning(), Logged(zxid):
                return self.on_logged(s, zxid, out)
            case Leading(), Logged(zxid):
                return self.on_ack(s, self.sid, zxid, out)
            case Leading(Phase.BROADCAST), Propose(payload):
                return self.propose(s, payload, out)
            case Leading(Phase.BROADCAST), Submit(request):
                out.append(Prepare(self.sid, request))
            case Learning(phase=Phase.BROADCAST), Submit(request):
                out.append(ToTheLeader(Request(request)))
            case Looking(), Elected(leader):
                return self.lead(s, out) if leader == self.sid else self.follow(s, leader, out)
            case Learning(), LeaderLost():
                return self.leave(s, out)
            case Leading(), LearnerLost(learner):
                return forget(s, learner)
            case Leading(), Timeout():
                return self.on_timeout(s, out)
            case _, FromLearner(learner):
                self.drop([learner], "this server does not lead", out)
            case _, LogFailed():
                return self.on_log_failed(s, out)
        return s

    def on_log_failed(self, s: Server, out: Out) -> Server:
        """Memory may now hold what the log never will, so the server must start again from its disk."""
        out.append(Halt())
        return s
