"""Throughput and latency of three servers, ours beside Debian's ZooKeeper, under one load generator.

    python benchmarks/server_speed.py            # under 2 minutes
    python benchmarks/server_speed.py --scale    # ours, past a million transactions and a million znodes; 2.5 GB

The generator keeps 200 requests of 100 bytes in flight on one connection to each server. It sends ready-made frames and
only counts replies. To show that it is not the limit, it also runs against a stub that answers at once, and its share
of a core is printed for each run. All servers fsync; Java runs with its optimising compiler, after a warm-up.
"""

import argparse
import multiprocessing
import selectors
import socket
import statistics
import struct
import sys
import tempfile
import time
from pathlib import Path

import psutil

from conformance.record.ensemble import Ensemble
from conformance.record.programs import java, reference
from refimpl.formats import requests as r
from refimpl.formats.codes import Op
from refimpl.formats.jute import encode, pack_buffer

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.wire_client import WireClient

IN_FLIGHT = 200
SETTINGS = {"tickTime": "2000", "initLimit": "30", "preAllocSize": "65536"}
REPLY_HEADER = struct.Struct(">iiqi")


def framed(op, request):
    return pack_buffer(struct.pack(">ii", 1, op) + encode(request))


SET = framed(Op.SET_DATA, r.SetDataRequest("/node", bytes(100)))
GET = framed(Op.GET_DATA, r.ReadRequest("/node"))
CREATE = framed(Op.CREATE, r.CreateRequest("/node/child", bytes(100), flags=r.SEQUENTIAL))


def pump(sockets, frame, seconds=float("inf"), total=float("inf")):
    """Replies, replies a second, and the share of a core that this took."""
    with selectors.DefaultSelector() as selector:
        for connection in sockets:
            selector.register(connection, selectors.EVENT_READ, bytearray())
            connection.sendall(frame * IN_FLIGHT)
        sent, done, started, cpu = IN_FLIGHT * len(sockets), 0, time.perf_counter(), time.process_time()
        while done < sent:
            if not (ready := selector.select(60)):
                raise TimeoutError("no reply in a minute")
            for key, _ in ready:
                replies = take_replies(key.fileobj, key.data)
                done += replies
                if sent < total and time.perf_counter() - started < seconds:
                    key.fileobj.sendall(frame * replies)
                    sent += replies
    elapsed = time.perf_counter() - started
    return done, done / elapsed, (time.process_time() - cpu) / elapsed


def take_replies(connection, buffer):
    if not (data := connection.recv(1 << 18)):
        raise ConnectionError("the server hung up")
    buffer += data
    at = replies = 0
    while at + REPLY_HEADER.size <= len(buffer):
        size, _, _, code = REPLY_HEADER.unpack_from(buffer, at)
        if code:
            raise RuntimeError(f"a request failed with code {code}")
        if at + 4 + size > len(buffer):
            break
        at, replies = at + 4 + size, replies + 1
    del buffer[:at]
    return replies


def answer_at_once(connection):
    reply, held = REPLY_HEADER.pack(84, 1, 1, 0) + bytes(68), 0
    while data := connection.recv(1 << 18):
        whole, held = divmod(held + len(data), len(SET))
        connection.sendall(reply * whole)


def ceiling():
    ours, theirs = socket.socketpair()
    stub = multiprocessing.Process(target=answer_at_once, args=(theirs,), daemon=True)
    stub.start()
    print(f"generator against a stub: {pump([ours], SET, 2)[1]:,.0f} requests/s")
    stub.terminate()


def measure(label, ensemble, clients, frame, **limit):
    servers = [psutil.Process(ensemble.pid(sid)) for sid in ensemble.ids]
    before = sum(sum(server.cpu_times()[:2]) for server in servers)
    done, rate, share = pump([client.socket for client in clients], frame, **limit)
    cpu = (sum(sum(server.cpu_times()[:2]) for server in servers) - before) / done
    print(f"{label}: {rate:,.0f}/s; servers use {cpu * 1e6:.0f} µs of CPU each; generator at {share:.0%}", flush=True)
    return rate


def latency(label, client):
    times = []
    for _ in range(500):
        started = time.perf_counter()
        client.call(Op.SET_DATA, r.SetDataRequest("/node", bytes(100)))
        times.append((time.perf_counter() - started) * 1000)
    print(f"{label}: median {statistics.median(times):.2f} ms, 99th percentile {sorted(times)[494]:.2f} ms")


def run(program, seconds, scale):
    with tempfile.TemporaryDirectory() as folder, Ensemble(Path(folder), [program] * 3, settings=SETTINGS) as ensemble:
        ensemble.start()
        ensemble.wait_until_serving()
        clients = [WireClient(port, timeout=40_000) for port in ensemble.client_ports.values()]
        clients[0].create("/node")
        pump([client.socket for client in clients], SET, seconds * (3 if program.name == "java" else 0.2))
        rate = measure(f"{program.name} writes", ensemble, clients, SET, seconds=seconds)
        if scale:
            measure("a million more writes", ensemble, clients, SET, total=1_000_000)
            measure("writes after those", ensemble, clients, SET, seconds=seconds)
            for quarter in range(1, 5):
                measure(f"creates, up to {quarter * 250_000:,} znodes", ensemble, clients, CREATE, total=250_000)
            measure("a million writes among those, with one snapshot", ensemble, clients, SET, total=1_000_000)
        else:
            measure(f"{program.name} reads", ensemble, clients, GET, seconds=seconds / 2)
            latency(f"{program.name}, one write at a time through a follower", clients[ensemble.leader() % 3])
        return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--ours-only", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    ceiling()
    ours = run(reference(), options.seconds, options.scale)
    if not (options.scale or options.ours_only):
        theirs = run(java(options=("-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData")), options.seconds, False)
        print(f"our pipelined writes are {ours / theirs:.0%} of Java's")


if __name__ == "__main__":
    main()
