"""Ways to falsify an unpacked recording. Each takes the folder and a seeded generator, and returns what it changed."""

import json
import re

from refimpl.formats.txn import Create, SetData, encode_txn
from refimpl.formats.txnlog import FILE_HEADER, LogReader, frame


def txn_logs(run):
    return sorted(run.glob("zk*/data/version-2/log.*"))


def read_txns(path):
    with path.open("rb") as stream:
        return list(LogReader(stream))


def write_txns(path, txns):
    path.write_bytes(FILE_HEADER + b"".join(frame(encode_txn(txn)) for txn in txns))


def acknowledged(run):
    events = map(json.loads, (run / "history.jsonl").read_text().splitlines())
    return [event for event in events if event["type"] == "ok" and event["f"] in ("create", "set", "cas")]


def some_write(run, random):
    """An acknowledged write in the middle of a transaction log: without its last one, a log merely ends earlier."""
    zxids = {event["zxid"] for event in acknowledged(run)}
    places = [
        (path, txn.zxid)
        for path in txn_logs(run)
        for txn in read_txns(path)[:-1]
        if txn.zxid in zxids and isinstance(txn.body, Create | SetData)
    ]
    return random.choice(places)


def rewrite(paths, zxid, change):
    for path in paths:
        write_txns(path, [each for txn in read_txns(path) for each in (change(txn) if txn.zxid == zxid else [txn])])


def altered(txn):
    return [txn.but(body=txn.body.but(data=b"forged"))]


def change_one_copy(run, random):
    path, zxid = some_write(run, random)
    rewrite([path], zxid, altered)
    return path, hex(zxid)


def change_every_copy(run, random):
    _, zxid = some_write(run, random)
    rewrite(txn_logs(run), zxid, altered)
    return hex(zxid)


def remove_one_copy(run, random):
    path, zxid = some_write(run, random)
    rewrite([path], zxid, lambda txn: [])
    return path, hex(zxid)


def remove_every_copy(run, random):
    _, zxid = some_write(run, random)
    rewrite(txn_logs(run), zxid, lambda txn: [])
    return hex(zxid)


def edit_line(run, random, pattern, edit):
    """`edit(lines, index, server)` changes the lines of a log, at a random one that matches."""
    logs = {path: path.read_text().splitlines(keepends=True) for path in sorted(run.glob("zk*/zookeeper.log"))}
    places = [(path, n) for path, lines in logs.items() for n, line in enumerate(lines) if re.search(pattern, line)]
    if not places:
        return None
    path, index = random.choice(places)
    edit(logs[path], index, int(path.parent.name[2:]))
    path.write_text("".join(logs[path]))
    return path, index + 1


def establish_by_minority(run, random):
    def edit(lines, index, server):
        lines[index] = re.sub(r"\[ ?\d[\d, ]*\]", f"[{server}]", lines[index])

    return edit_line(run, random, "Have quorum of supporters", edit)


def reorder_sync(run, random):
    def edit(lines, index, _):
        earlier = random.choice(["Learner received NEWLEADER", "Getting a |Truncating log"])
        other = next(n for n in range(index, 0, -1) if re.search(earlier, lines[n]))
        lines[index], lines[other] = lines[other], lines[index]

    return edit_line(run, random, "Learner received UPTODATE", edit)


def forge_vote(run, random):
    def edit(lines, index, _):
        lines[index] = re.sub(r"(?<=n\.zxid:)0x\w+|0x\w+(?= \(n\.zxid\))", "0x6300000007", lines[index])

    return edit_line(run, random, r"- Notification: .*n\.zxid", edit)


def invent_write(run, random):
    """A twin of an acknowledged write, for a znode that no transaction names."""
    done = random.choice(acknowledged(run)) | {"process": 99, "f": "create", "path": "/nowhere", "version": 0}
    sent = done | {"type": "invoke", "zxid": None, "version": None, "time_ns": done["time_ns"] - 1}
    with (run / "history.jsonl").open("a") as history:
        history.write(f"{json.dumps(sent)}\n{json.dumps(done)}\n")
    return hex(done["zxid"])
