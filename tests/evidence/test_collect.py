"""Whole incidents: what is found, whose it is taken to be, and what a bad file costs."""

import gc
import gzip
import io
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from conformance.evidence import events, inputs, limits, walk
from conformance.evidence.collect import collect
from tests.support import recordings

NAME = "trunc-3.8.0"


@pytest.fixture
def run(tmp_path):
    return recordings.unpack(NAME, tmp_path)


@pytest.fixture(scope="module")
def expected():
    return gist(collect([recordings.archive(NAME)]))


def gist(evidence):
    """All but where it was found."""
    return {
        server.id: (
            [event.but(at=None) for event in server.events],
            [config.settings for config in server.configs],
            server.data and [(f.zxid, f.path.read_bytes()) for f in server.data.txn_logs + server.data.snapshots],
            server.data and server.data.current_epoch.epoch,
        )
        for server in evidence.servers
    }


def kinds(evidence):
    return sorted({problem.kind for problem in evidence.problems})


def move(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def tar_of(path, entries, mode="w:gz"):
    with tarfile.open(path, mode) as tar:
        for name, content in entries.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("name", recordings.names())
def test_a_recording_is_read_in_full(name):
    label, evidence = recordings.label(name), collect([recordings.archive(name)])
    assert not evidence.problems and not evidence.unassigned and evidence.history
    assert all(
        server.data and server.configs and server.releases == (label["zookeeper"],) for server in evidence.servers
    )
    assert all(server.standalone == (not label["epochs"]) for server in evidence.servers)
    established = {
        (event.zxid >> 32, server.id)
        for server in evidence.servers
        for event in server.events
        if isinstance(event, events.Established)
    }
    assert established == {(epoch["epoch"], epoch["leader"]) for epoch in label["epochs"]}


def test_dynamic_configs_are_in_the_order_of_their_versions():
    configs = collect([recordings.archive("reconfig-3.8.0")]).servers[0].configs
    assert [config.kind for config in configs] == ["static", "dynamic", "dynamic", "dynamic", "backup"]
    assert [len(config.membership.voters) for config in configs[1:4]] == [3, 5, 3]
    assert configs[3].version == 0x10000002B


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "bztar"])
def test_an_archive_is_as_good_as_its_folder(run, expected, form):
    archive = shutil.make_archive(run, form, run)
    assert gist(collect([Path(archive).rename(run.parent / "attachment")])) == expected


def test_one_archive_for_each_server_inside_another(run, expected):
    with zipfile.ZipFile(run.parent / "ticket.zip", "w") as ticket:
        for home in run.glob("zk*"):
            ticket.write(shutil.make_archive(home, "gztar", home), f"{home.name}.tgz")
    evidence = collect([run.parent / "ticket.zip"])
    assert gist(evidence) == expected
    assert evidence.servers[0].logs[0].endswith("ticket.zip/zk1.tgz/zookeeper.log")


def test_copies_out_of_an_archive_go_with_the_evidence():
    evidence = collect([recordings.archive(NAME)])
    copy = evidence.servers[0].data.txn_logs[0].path
    assert copy.exists()
    del evidence
    gc.collect()
    assert not copy.exists()


@pytest.mark.parametrize(
    ("log", "config", "data", "txn_logs"),
    [
        ("{host}/var/log/out.txt", "{host}/etc/zookeeper.properties", "{host}/var/lib/zk", "{host}/ssd/version-2"),
        ("logs/node{n}.log", "conf/node{n}.cfg", "data/node{n}", "datalog/node{n}/version-2"),
        ("10.0.0.{n}-zookeeper.out", "10.0.0.{n}.cfg", "10.0.0.{n}-data", "10.0.0.{n}-datalog"),
    ],
)
def test_files_are_placed_however_they_are_laid_out(run, expected, log, config, data, txn_logs):
    for n, host in enumerate(["ash", "birch", "cedar"], 1):
        home, names = run / f"zk{n}", {"n": n, "host": host}
        for file in list(home.glob("data/version-2/log.*")):
            move(file, run / txn_logs.format(**names) / file.name)
        for source, target in ("zookeeper.log", log), ("zoo.cfg", config), ("data", data):
            move(home / source, run / target.format(**names))
    evidence = collect([run])
    assert gist(evidence) == expected and not evidence.problems


def test_one_config_beside_all_servers_is_everyones(run):
    move(run / "zk1/zoo.cfg", run / "zoo.cfg")
    (run / "zk2/zoo.cfg").unlink()
    names = [server.configs[0].name.removeprefix(str(run)) for server in collect([run]).servers]
    assert names == ["/zoo.cfg", "/zoo.cfg", "/zk3/zoo.cfg"]


def test_data_with_no_myid_goes_with_the_log_beside_it(run, expected):
    for myid in run.glob("*/data/myid"):
        myid.unlink()
    assert gist(collect([run])) == expected


def test_data_of_an_unknown_server_is_not_given_to_the_only_known_one(run):
    for gone in "zk1/data", "zk3":
        shutil.rmtree(run / gone)
    for gone in "zk2/data/myid", "zk2/zookeeper.log":
        (run / gone).unlink()
    evidence = collect([run])
    assert [(server.id, server.data) for server in evidence.servers] == [(1, None)]
    [problem] = (problem for problem in evidence.problems if problem.kind == "ambiguous")
    assert f"--server ID={run}/zk2/data/version-2" in problem.message
    settled = collect([run], [(2, run / "zk2")])
    assert settled.servers[1].data and not settled.problems


def test_a_backup_with_the_same_myid_is_a_question_that_the_option_answers(run, expected):
    shutil.copytree(run / "zk1/data", run / "zk1/backup")
    evidence = collect([run])
    assert evidence.servers[0].data is None and evidence.servers[0].events and kinds(evidence) == ["ambiguous"]
    settled = collect([run], [(1, run / "zk1/data")])
    assert gist(settled) == expected and kinds(settled) == ["ignored"]


def test_a_copy_of_version_2_beside_it_is_not_read(run, expected):
    shutil.copytree(run / "zk2/data/version-2", run / "zk1/data/version-2.bak")
    evidence = collect([run])
    assert gist(evidence) == expected and kinds(evidence) == ["ignored"]


def test_two_ensembles_are_not_taken_for_one():
    evidence = collect([recordings.archive(NAME), recordings.archive("leader-kill-3.8.0")])
    assert not any(server.events or server.data for server in evidence.servers)
    assert kinds(evidence) == ["ambiguous"]


def test_the_option_reaches_into_archives_and_shared_logs(tmp_path):
    bundle = tar_of(tmp_path / "a.tgz", {"x/out": b"LOOKING\n", "shared": b"ash | LEADING\nbirch | FOLLOWING\n"})
    evidence = collect([bundle])
    assert len(evidence.unassigned) == 3 and f"--server ID={bundle}/shared#ash" in evidence.problems[1].message
    choices = [(1, f"{bundle}/x"), (2, f"{bundle}/shared#ash"), (3, f"{bundle}/shared#birch")]
    assert [s.events[0].role for s in collect([bundle], choices).servers] == ["looking", "leading", "following"]


def test_an_option_that_the_files_contradict_is_said(run):
    assert kinds(collect([run], [(7, run / "zk1/zookeeper.log")])) == ["ambiguous"]
    assert kinds(collect([run], [(7, run / "nowhere")])) == ["unreadable"]


def test_a_label_is_never_read(run, expected):
    (run / "truth.json").write_text("New election. My id = 9, proposed zxid=0x0\n")
    evidence = collect([run])
    assert gist(evidence) == expected and not evidence.problems


def test_progress_reaches_the_total(run):
    reports = []
    collect([run, run / "zk1"], progress=lambda *report: reports.append(report))
    total = sum(file.stat().st_size for file in run.rglob("*") if file.is_file())
    assert reports == sorted(reports) and reports[-1] == (total, total)


def test_loops_pipes_and_foreign_files_stop_nothing(run, expected):
    (run / "zk1/loop").symlink_to(run)
    (run / "zk1/up").symlink_to("/")
    (run / "zk1/self").symlink_to("self")
    (run / "latest").symlink_to("zk2")
    os.mkfifo(run / "zk2/pipe")
    (run / "zk3/core").write_bytes(bytes(range(256)))
    evidence = collect([run, run / "missing"])
    assert gist(evidence) == expected
    found = {problem.file.rpartition("/")[2]: problem.kind for problem in evidence.problems}
    assert found == {"self": "unreadable", "missing": "unreadable", "pipe": "ignored", "core": "ignored"}


def test_a_bad_epoch_file_marks_only_its_own_directory(run):
    (run / "zk2/data/version-2/currentEpoch").write_text("")
    evidence = collect([run])
    assert [server.data.partial for server in evidence.servers] == [False, True, False]
    assert "empty" in evidence.problems[0].message


def test_a_data_log_dir_that_was_not_collected_is_not_taken_for_lost_transactions(run):
    for log in run.glob("zk3/data/version-2/log.*"):
        log.unlink()
    assert not collect([run]).servers[2].data.partial
    with (run / "zk3/zoo.cfg").open("a") as config:
        config.write("dataLogDir=/ssd\n")
    assert collect([run]).servers[2].data.partial


@pytest.mark.parametrize("form", ["tar", "gztar"])
def test_a_cut_archive_gives_what_it_holds_and_vouches_for_none_of_it(run, form):
    archive = shutil.make_archive(run, form, run)
    os.truncate(archive, Path(archive).stat().st_size * 3 // 4 // 512 * 512)
    evidence = collect([archive])
    assert evidence.servers[0].events and all(server.data.partial for server in evidence.servers if server.data)
    assert "cut short" in evidence.problems[-1].message


def test_a_tar_cut_between_two_entries_is_noticed(tmp_path):
    archive = tar_of(tmp_path / "a.tar", {"a": b"x", "b": b"y"}, "w")
    os.truncate(archive, 1024)
    assert "unreadable" in kinds(collect([archive]))


def test_an_entry_that_points_outside_is_left_out(tmp_path):
    (tmp_path / "in").mkdir()
    line = b"New election. My id = %d, proposed zxid=0x0\n"
    archive = tar_of(tmp_path / "in/a.tgz", {"../log.1": b"ZKLG", "a/../../b": line % 1, "/c": line % 2})
    evidence = collect([archive])
    assert [server.id for server in evidence.servers] == [2] and [path.name for path in tmp_path.iterdir()] == ["in"]
    assert ["points outside" in problem.message for problem in evidence.problems] == [True, True]


def test_a_link_in_an_archive_is_not_followed(run):
    with tarfile.open(run.parent / "a.tar", "w") as tar:
        link = tarfile.TarInfo("zookeeper.log")
        link.type, link.linkname = tarfile.SYMTYPE, str(run / "zk1/zookeeper.log")
        tar.addfile(link)
    evidence = collect([run.parent / "a.tar"])
    assert not evidence.servers and kinds(evidence) == ["unreadable"]


def test_a_bomb_is_refused_and_a_padded_log_is_not(run, expected, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 1 << 20)
    zeros = bytes(8 << 20)
    padded = tar_of(run.parent / "padded.tgz", {"version-2/log.1": b"ZKLG" + zeros})
    [log] = collect([padded]).servers[0].data.txn_logs
    assert log.path.read_bytes() == b"ZKLG" + zeros
    tar_of(run / "bomb.tgz", {"a": zeros, "b": zeros})
    with zipfile.ZipFile(run / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("a", zeros)
    evidence = collect([run])
    assert gist(evidence) == expected and [problem.kind for problem in evidence.problems] == ["limit", "limit"]
    monkeypatch.setattr(inputs, "MAX_PADDING", 1 << 20)
    assert kinds(collect([padded])) == ["limit"]


def test_endless_nesting_is_refused(tmp_path):
    data = b"LOOKING\n"
    for _ in range(limits.MAX_NESTING + 1):
        data = gzip.compress(data)
    (tmp_path / "a").write_bytes(data)
    assert kinds(collect([tmp_path])) == ["limit"]


def test_a_huge_length_in_a_tar_header_is_refused(tmp_path):
    header = tarfile.TarInfo("name")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 1 << 40
    (tmp_path / "a").write_bytes(gzip.compress(header.tobuf(tarfile.GNU_FORMAT) + bytes(4 << 20)))
    assert kinds(collect([tmp_path])) == ["limit"]


def test_endless_filler_after_a_compressed_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(walk, "MAX_FRAMING", 10_000)
    (tmp_path / "a").write_bytes(gzip.compress(b"x") + bytes(100_000))
    assert kinds(collect([tmp_path])) == ["limit"]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    run = recordings.unpack(NAME, tmp_path_factory.mktemp("samples"))
    files = [run / "history.jsonl", *(run / "zk1" / name for name in ("zookeeper.log", "zoo.cfg", "data/myid"))]
    found = {file.name: file.read_bytes()[-6000:] for file in files}
    found["a.tar"] = tar_of(run / "a.tar", found, "w").read_bytes()
    found["a.tar.xz"] = tar_of(run / "a.tar.xz", {"zoo.cfg": found["zoo.cfg"]}, "w:xz").read_bytes()
    found["a.gz"] = gzip.compress(found["zookeeper.log"], mtime=0)
    with zipfile.ZipFile(run / "a.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo("zoo.cfg"), found["zoo.cfg"], zipfile.ZIP_DEFLATED)
    return found | {"a.zip": (run / "a.zip").read_bytes()}


@settings(suppress_health_check=list(HealthCheck))
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=8)), min_size=1, max_size=4))
def test_no_damage_to_one_file_costs_another(tmp_path, samples, edits):
    (tmp_path / "good").write_text("New election. My id = 77, proposed zxid=0x0\n")
    for name, data in samples.items():
        for where, length, junk in edits:
            at = int(where * len(data))
            data = data[:at] + junk + data[at + (length or len(junk)) :]
        (tmp_path / name).write_bytes(data)
    assert any(server.id == 77 and server.events for server in collect([tmp_path]).servers)


def test_a_log_that_quotes_a_few_control_bytes_is_still_a_log(run, expected):
    log = run / "zk1/zookeeper.log"
    log.write_bytes(b"Processing \x16\x03\x01\x02 command from /10.0.0.9\n" + log.read_bytes())
    assert gist(collect([run])) == expected
