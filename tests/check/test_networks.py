"""What each network and fault lets a receiver see."""

import pytest

from model_check.api import Actor, Faults, Network, NotNow, System, action
from tests.support.plain_search import levels


class Sender(Actor):
    def start(self):
        return False

    @action
    def sends(self, done, send):
        if not done:
            send("receiver", "a")
            send("receiver", "b")
        return True


class Receiver(Actor):
    def start(self):
        return ""

    def receive(self, heard, send, sender, message):
        if len(heard) == 3:
            raise NotNow
        return heard + message

    def suspect(self, heard, send, peer):
        return heard + "!"


def heard(network, **faults):
    model = System([Sender("sender"), Receiver("receiver")], [], network, Faults(1, **faults)).cells("test", {})
    return {state["receiver"].state for level in levels(model) for state in level} - {""}


@pytest.mark.parametrize(
    ("network", "faults", "expected"),
    [
        (Network.INSTANT, {}, "ab"),
        (Network.FIFO, {}, "a ab"),
        (Network.UNORDERED, {}, "a b ab ba"),
        (Network.REPEATING, {}, "a b aa ab ba bb aaa aab aba abb baa bab bba bbb"),
        (Network.FIFO, {"lose": True}, "a b ab"),
        (Network.INSTANT, {"crash": ["sender"], "recover": False}, "! ab ab!"),
        # A broken connection loses a tail, never the middle, and is noticed after what did arrive.
        (Network.FIFO, {"crash": ["sender"], "recover": False}, "! a a! ab ab!"),
        (Network.FIFO, {"crash": ["sender"]}, "! !a !ab a a! ab ab!"),
        (Network.FIFO, {"partition": True, "recover": False}, "! a a! ab ab!"),
        (Network.FIFO, {"partition": True}, "! !a !ab a a! ab ab!"),
        (Network.FIFO, {"crash": ["receiver"]}, "a b ab"),
    ],
)
def test_what_can_be_heard(network, faults, expected):
    assert heard(network, **faults) == set(expected.split())
