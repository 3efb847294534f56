import io

import pytest
from hypothesis import given

from refimpl.formats.config import Address, Member, parse_config, read_config
from refimpl.formats.datadir import read_number, zxid_in_name
from refimpl.formats.errors import FormatError
from tests.support.damage import damaged

CONFIG = b"""tickTime = 400
# a comment
server.1=zk1:2888:3888;2181
server.2 : [::1]:2889:3889:participant;[::1]:2182
server.3=a:1:2|b:3:4
server.4=zk4:2888:3888:Observer;10.0.0.4:2181
"""


def read(data, name="zoo.cfg"):
    return read_config(io.BytesIO(data), name)


def test_members_in_every_form():
    config = read(CONFIG, "zoo.cfg.dynamic.10000001b")
    members = config.membership
    assert config.number("tickTime", 0) == 400
    assert (members.voters, members.observers, members.version) == ({1, 2, 3}, {4}, 0x10000001B)
    assert members.members[1] == Member(2, Address("::1", 2889), Address("::1", 3889), False, Address("::1", 2182))
    assert str(members).startswith("server.1=zk1:2888:3888:participant;0.0.0.0:2181\n")
    assert str(parse_config(str(members)).membership) == str(members)
    assert members.is_quorum({1, 3})
    assert not members.is_quorum({1, 4, 9})


def test_groups_and_weights():
    servers = "".join(f"server.{n}=h{n}:1:2\n" for n in range(1, 9))
    rule = parse_config(
        servers + "group.1=1:2:3\ngroup.2=4:5:6\ngroup.3=7\ngroup.4=8\nweight.1=3\nweight.8=0"
    ).membership
    assert rule.is_quorum({1, 7})
    assert rule.is_quorum({1, 4, 5})
    assert not rule.is_quorum({2, 3, 4, 7, 8})


@pytest.mark.parametrize("saved", [b"\xef\xbb\xbf" + CONFIG, CONFIG.replace(b"\n", b" \r\n"), CONFIG + b"# caf\xe9"])
def test_a_file_as_editors_save_it(saved):
    assert read(saved) == read(CONFIG)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CONFIG.decode().encode("utf-16"), "UTF-16"),
        (b"server.x=a:1:2", "whole number"),
        (b"server.1=a", "host:port:port"),
        (b"server.1=a:1:99999", "not a port"),
        (b"dataDir=C:\\users", "backslash"),
        (CONFIG + b"group.1=1:2", "server 3"),
        (b"#" * (2 << 20), "too large"),
    ],
    ids=range(7),
)
def test_a_bad_file_names_its_fault(data, cause):
    with pytest.raises(FormatError, match=cause):
        read(data)


@given(damaged(CONFIG + b"group.1=1:2:3\nweight.1=2\n"))
def test_a_damaged_file_parses_or_raises_a_format_error(data):
    try:
        members = read(data).membership
    except FormatError:
        return
    assert not members.is_quorum(())


def test_numbers_and_names():
    assert read_number(io.BytesIO(b"\xef\xbb\xbf12\r\n")) == 12
    for bad in (b"", b"1 2", "1".encode("utf-16"), b"9" * 5000):
        with pytest.raises(FormatError):
            read_number(io.BytesIO(bad))
    assert zxid_in_name("snapshot.1000000c8.snappy", "snapshot") == 0x1000000C8
    assert zxid_in_name("snapshot.1.tmp", "snapshot") is zxid_in_name("snapshot.1", "log") is None
