"""The same requests go to Debian's ZooKeeper and to us; replies, errors and watch events must be the same.

Both start empty and see the same writes, so even zxids agree. Times, session ids and the order of children may differ.
Debian's 3.8.0 predates two rules that we take from 3.9: exists needs READ, and so does hearing of a change. It also
keeps one kind of watch for a path. So every ACL here grants READ, and persistent watches have their own client.
Its checkWatches counts other clients' watches, so that is left out.
"""

import os
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from conformance.record.ensemble import Ensemble
from conformance.record.programs import SMALL_JVM, reference
from refimpl.formats import requests as r
from refimpl.formats.codes import Op
from refimpl.formats.jute import Buffer, Int, reader
from refimpl.formats.znode import ADMIN, ALL, ANYONE, CREATE, OPEN_ACL, READ, Ace, Acl, Id, Stat
from tests.support.wire_client import WireClient
from tests.support.zookeeper import java_or_skip

STRINGS = tuple[str, ...]
REPLIES = {
    Op.ERROR: [Int],
    Op.CREATE: [str],
    Op.CREATE2: [str, Stat],
    Op.CREATE_CONTAINER: [str, Stat],
    Op.SET_DATA: [Stat],
    Op.SET_ACL: [Stat],
    Op.EXISTS: [Stat],
    Op.GET_DATA: [Buffer, Stat],
    Op.GET_ACL: [Acl, Stat],
    Op.GET_CHILDREN: [STRINGS],
    Op.GET_CHILDREN2: [STRINGS, Stat],
    Op.GET_EPHEMERALS: [STRINGS],
}
PATHS = st.sampled_from(["/a", "/a", "/a", "/b", "/b", "/a/x", "/a/x", "/a/x/y", "", "/a/", "/a/.", "/a\0"])
DATA = st.sampled_from([b"", b"v", None])
VERSIONS = st.sampled_from([-1, -1, 0, 1])
READABLE = Ace(READ, ANYONE)
SCHEMES = [("auth", ""), ("ip", "127.0.0.0/8"), ("ip", "10.0.0.1"), ("ip", "x"), ("digest", "u:h"), ("world", "x")]
ACES = st.builds(Ace, st.sampled_from([ALL, CREATE, ADMIN]), st.sampled_from([Id(*who) for who in SCHEMES]))
ACLS = st.sampled_from([OPEN_ACL, OPEN_ACL, (), (READABLE, READABLE)]) | st.tuples(st.just(READABLE), ACES)
CLIENTS = st.integers(0, 1)
OBSERVER = 2


def of(ops, kind, *fields):
    return st.tuples(st.sampled_from(ops), st.builds(kind, PATHS, *fields))


IN_MULTI = st.one_of(
    of([Op.CREATE], r.CreateRequest, DATA, ACLS, st.integers(0, 3)),
    of([Op.SET_DATA], r.SetDataRequest, DATA, VERSIONS),
    of([Op.DELETE, Op.CHECK], r.VersionRequest, VERSIONS),
)
CREATES = of([Op.CREATE, Op.CREATE2], r.CreateRequest, DATA, ACLS, st.sampled_from([0, 0, 0, 1, 2, 3, 9]))
WRITES = st.one_of(
    CREATES,
    of([Op.CREATE_CONTAINER], r.CreateRequest, DATA, ACLS, st.just(r.CONTAINER)),
    of([Op.SET_DATA], r.SetDataRequest, DATA, VERSIONS),
    of([Op.DELETE], r.VersionRequest, VERSIONS),
    st.tuples(st.just(Op.MULTI), st.builds(r.MultiRequest, st.lists(IN_MULTI, max_size=3).map(tuple))),
)
READS = st.one_of(
    of([Op.EXISTS, Op.GET_DATA, Op.GET_CHILDREN, Op.GET_CHILDREN2], r.ReadRequest, st.booleans()),
    of([Op.GET_ACL, Op.SYNC, Op.GET_EPHEMERALS, Op.GET_ALL_CHILDREN_NUMBER], r.PathRequest),
    of([Op.REMOVE_WATCHES], r.WatchRequest, st.integers(1, 3)),
)


def fields(op, data, at):
    values = []
    for kind in REPLIES.get(op, ()):
        value, at = reader(kind)(data, at)
        if kind is Stat:
            value = value.but(ctime=0, mtime=0, owner=bool(value.owner))
        values.append(sorted(value) if kind is STRINGS else value)
    return values, at


def comparable(op, reply):
    values, at = fields(op, reply.body, 0) if not reply.code else ([], 0)
    while op == Op.MULTI and not reply.code:
        header, at = reader(r.MultiHeader)(reply.body, at)
        if header.done:
            break
        part, at = fields(header.op, reply.body, at)
        values.append((header, part))
    return reply.xid, reply.code, values, reply.body[at:]


class Twins(RuleBasedStateMachine):
    roots = count()

    def __init__(self, ports):
        super().__init__()
        self.ports = ports
        self.root = f"/run{next(self.roots)}"
        self.clients = [[WireClient(port) for port in ports] for _ in range(3)]
        self.seen = 0
        self.ask(0, *((Op.CREATE, r.CreateRequest(path)) for path in ("", "/a")))
        self.ask(OBSERVER, (Op.ADD_WATCH, r.WatchRequest("", 1)))

    def rooted(self, request):
        if isinstance(request, r.MultiRequest):
            return r.MultiRequest(tuple((op, self.rooted(part)) for op, part in request.operations))
        return request.but(path=self.root + request.path) if hasattr(request, "path") else request

    def ask(self, client, *requests):
        answers = []
        for twin in self.clients[client]:
            twin.send(*((op, self.rooted(request)) for op, request in requests))
            replies = [twin.receive() for _ in requests]
            answers.append([comparable(op, reply) for (op, _), reply in zip(requests, replies, strict=True)])
            self.seen = max(self.seen, replies[-1].zxid)
        assert answers[0] == answers[1]

    @rule(client=CLIENTS, requests=st.lists(WRITES | READS, min_size=1, max_size=5))
    def pipeline(self, client, requests):
        self.ask(client, *requests)

    @rule(client=CLIENTS, request=CREATES | of([Op.SET_ACL], r.SetAclRequest, ACLS, VERSIONS))
    def alone(self, client, request):
        """Java judges a write by the old ACL until a setACL before it has committed; we never do."""
        self.ask(client, request)

    @rule(client=CLIENTS)
    def authenticate(self, client):
        self.ask(client, (Op.AUTH, r.AuthRequest(0, "digest", b"user:secret")))

    @rule(client=CLIENTS, back=st.integers(0, 5), lists=st.tuples(*[st.lists(PATHS, max_size=2)] * 3))
    def reconnect(self, client, back, lists):
        for side, old in enumerate(self.clients[client]):
            old.close()
            self.clients[client][side] = WireClient(self.ports[side], old.granted.session, old.granted.password)
        watched = (tuple(self.root + path for path in paths) for paths in lists)
        self.ask(client, (Op.SET_WATCHES, r.SetWatches(self.seen - back, *watched)))

    @rule(client=CLIENTS)
    def start_a_new_session(self, client):
        self.close(client)
        self.clients[client] = [WireClient(port) for port in self.ports]
        # A session's ephemeral nodes go in no set order.
        self.compare_events(sorted)

    @invariant()
    def events_agree(self):
        self.compare_events(list)

    def compare_events(self, order):
        for client, (java, ours) in enumerate(self.clients):
            self.ask(client, (Op.EXISTS, r.ReadRequest("")))
            assert order(java.events) == order(ours.events)
            java.events, ours.events = [], []

    def close(self, client):
        self.ask(client, (Op.CLOSE_SESSION, r.Empty()))
        for twin in self.clients[client]:
            twin.close()

    def teardown(self):
        for client in range(len(self.clients)):
            self.close(client)


@pytest.fixture
def ports(tmp_path):
    # Each would delete empty containers by its own clock.
    key, never = "znode.container.checkIntervalMs", str(10**9)
    with (
        Ensemble(tmp_path / "java", [java_or_skip(options=(*SMALL_JVM, f"-D{key}={never}"))]) as java,
        Ensemble(tmp_path / "ours", [reference()], settings={key: never}) as ours,
    ):
        for server in (java, ours):
            server.start()
        for server in (java, ours):
            server.wait_until_serving()
        yield java.client_ports[1], ours.client_ports[1]


def test_java_and_we_answer_alike(ports):
    examples = int(os.environ.get("ZAB_EXAMPLES", "15"))
    run_state_machine_as_test(lambda: Twins(ports), settings=settings(max_examples=examples, stateful_step_count=30))
