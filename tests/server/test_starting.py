"""zoo.cfg, the data directory, and what stops a server."""

import io
import re
import resource
import signal
import socket
import subprocess
from itertools import product

import psutil
import pytest

from conformance.record.ensemble import Ensemble
from conformance.record.programs import reference
from refimpl.formats import requests as r
from refimpl.formats import txn as t
from refimpl.formats.codes import Op
from refimpl.formats.config import Address, read_config
from refimpl.formats.znode import OPEN_ACL
from refimpl.server.journal import Journal
from refimpl.server.settings import Fatal, load_settings
from refimpl.server.storage import Storage
from refimpl.tree.tree import Tree
from refimpl.zab.messages import Txn
from refimpl.zab.zxid import make_zxid
from tests.support.command import refusal
from tests.support.wire_client import WireClient

PEERS = "server.1=127.0.0.1:1:2\nserver.2=127.0.0.1:3:4\n"


@pytest.fixture
def config(tmp_path):
    def write(text="clientPort=2181"):
        (tmp_path / "myid").write_text("1\n")
        (tmp_path / "zoo.cfg").write_text(f"dataDir={tmp_path}\n{text}\n")
        return tmp_path / "zoo.cfg"

    return write


@pytest.mark.parametrize(
    ("text", "host"),
    [
        ("clientPort=2181", "127.0.0.1"),
        ("clientPort=2181\nclientPortAddress=0.0.0.0", "0.0.0.0"),
        ("server.1=a:1:2;2181\nserver.2=b:1:2", "127.0.0.1"),
        ("server.1=a:1:2;10.0.0.1:2181\nserver.2=b:1:2", "10.0.0.1"),
    ],
)
def test_the_client_port_is_on_loopback_unless_an_address_is_named(text, host, config):
    assert load_settings(config(text)).client == Address(host, 2181)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("clientPort=1\nsslQuorum=true", "sslQuorum requires"),
        ("clientPort=1\nquorum.auth.serverRequireSasl=TRUE", "serverRequireSasl requires"),
        ("clientPort=1\nquorum.auth.learnerRequireSasl=true", "learnerRequireSasl requires"),
        ("clientPort=1\nenforce.auth.enabled=true", "enforce.auth.enabled requires"),
        ("clientPort=1\nzookeeper.sessionRequireClientSASLAuth=true", "SASLAuth requires"),
        ("secureClientPort=2281", "lacks TLS"),
        (f"clientPort=1\n{PEERS}group.1=1:2", "only majorities"),
        ("clientPort=1\nserver.2=a:1:2\nserver.3=b:1:2", "no server.1"),
        ("clientPort=1\ntickTime=0", "tickTime must be"),
        ("", "clientPort is not set"),
    ],
)
def test_settings_that_stop_the_start(text, cause, config):
    assert cause in refusal("serve", str(config(text)))


def test_settings_that_only_offer_security_are_named_and_left_off(config):
    text = "clientPort=1\nsecureClientPort=2\nssl.keyStore.password=x\nsslQuorum=false"
    assert load_settings(config(text)).ignored == ("secureClientPort", "ssl.keyStore.password")


def test_a_port_in_use(config):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        path = config(f"clientPort={taken.getsockname()[1]}")
        ended = subprocess.run([*reference().command, path], capture_output=True, text=True, timeout=30, check=False)
    assert ended.returncode == 2
    assert re.fullmatch("zab: cannot listen on .*: Address already in use\n", ended.stderr)


def test_a_throwaway_ensemble(tmp_path):
    command = [*reference().command, "--ensemble", "3"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env={"TMPDIR": str(tmp_path)}, **pipes) as process:
        try:
            ports = list(map(int, re.findall(r":(\d+)", process.stderr.readline())))
            assert {link.laddr.ip for link in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
            with WireClient(ports[0]) as first, WireClient(ports[1]) as second:
                first.create("/a")
                assert second.children() == {"a"}
                # Once the session has moved, a write through its old connection is refused.
                with (
                    WireClient(ports[2], first.granted.session, first.granted.password),
                    pytest.raises(ConnectionError),
                ):
                    first.create("/late")
                assert second.children() == {"a"}
        finally:
            process.send_signal(signal.SIGINT)
    assert (process.returncode, list(tmp_path.iterdir())) == (0, [])


def test_a_failed_write_stops_the_server_before_it_acknowledges(tmp_path):
    with Ensemble(tmp_path, [reference()]) as ensemble:
        ensemble.start()
        ensemble.wait_until_serving()
        psutil.Process(ensemble.pid(1)).rlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        with WireClient(ensemble.client_ports[1]) as client:
            client.create("/kept")
            with pytest.raises(ConnectionError):
                client.call(Op.CREATE, r.CreateRequest("/unwritten", bytes(60_000)))
        with pytest.raises(Exception, match="the disk failed"):
            ensemble.wait_until_serving(timeout=10)
        ensemble.start()
        ensemble.wait_until_serving()
        with WireClient(ensemble.client_ports[1]) as client:
            assert client.children() == {"kept"}


def create(epoch, counter):
    body = t.Create(f"/{epoch}.{counter}", b"", OPEN_ACL, False, -1)
    return t.Txn(1, 0, make_zxid(epoch, counter), 0, Op.CREATE, body)


@pytest.fixture
def storage(config):
    """Its logs hold (1,1) (1,2) | (1,3) | (2,1) (2,2)."""
    storage = Storage(load_settings(config()), Journal(io.StringIO(), 1))
    storage.load()
    for file in ([(1, 1), (1, 2)], [(1, 3)], [(2, 1), (2, 2)]):
        for txn in (create(*zxid) for zxid in file):
            storage.append(Txn(txn.zxid, t.encode_txn(txn)))
        storage.sync()
        storage.roll()
    yield storage
    storage.close()


def names(storage):
    return set(storage.load().tree.children("/")) - {"zookeeper"}


def test_truncation_outranks_later_snapshots(storage):
    storage.save_snapshot(storage.load().tree, make_zxid(2, 2))
    storage.truncate(make_zxid(1, 1))
    assert names(storage) == {"1.1"}


@pytest.mark.parametrize("zxid", [(1, 4), (3, 1)])
def test_a_snapshot_from_the_leader_replaces_all(zxid, storage):
    storage.save_snapshot(storage.load().tree, make_zxid(2, 2))
    tree = Tree()
    tree.apply(create(*zxid))
    storage.save_snapshot(tree, tree.zxid)
    assert names(storage) == {"{}.{}".format(*zxid)}


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("log.100000001", lambda data: data[:-5], "transactions are missing"),
        ("log.100000003", lambda data: data.replace(b"/1.3", b"/1.4"), "wrong checksum"),
        ("log.100000003", lambda data: b"something else", "log.100000003: not a ZooKeeper"),
        ("snapshot.0", lambda data: data[:-70], "no snapshot can be read"),
    ],
)
def test_damaged_data_is_refused_and_left_alone(name, damage, cause, storage, tmp_path):
    path = tmp_path / "version-2" / name
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(Fatal, match=cause):
        storage.load()
    assert path.read_bytes() == damaged


def test_one_server_at_a_time_uses_a_data_directory(storage, config):
    with pytest.raises(Fatal, match="in use"):
        Storage(load_settings(config()), Journal(io.StringIO(), 1))


JUNK = [b"GET / HTTP/1.1\r\n\r\n" * 100, b"\xff" * 64, bytes(64), bytes(7) + b"\2" + b"\x7f" * 2000]


def test_junk_on_the_peer_ports_costs_only_its_connection(tmp_path):
    with Ensemble(tmp_path, [reference()] * 2, observers=1) as ensemble:
        ensemble.start(1)
        ensemble.wait_until_serving(1)
        with (ensemble.home(1) / "zoo.cfg").open("rb") as stream:
            me = read_config(stream).membership.members[0]
        for address, junk in product((me.quorum, me.election), JUNK):
            with socket.create_connection((address.host, address.port), timeout=10) as connection:
                connection.sendall(junk)
                assert connection.recv(1) == b""
        assert ensemble.status(1)["Mode"] == "leader"
