"""Read a log of any size into events, in bounded memory.

One pass of a multi-pattern search over raw bytes picks the lines that hold the opening words of a known message; only
those are decoded, taken apart and parsed. Routine messages can outnumber the protocol's own a thousandfold, so once
one has occurred ROUTINE_RUN times since the last election, just its last few before each election, and in each
window of the file, are kept.
"""

import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from conformance.evidence.events import DigestMismatch, Event, Gap, Line
from conformance.evidence.inputs import Input
from conformance.evidence.layouts import MAX_LINE, Entry, has_date, seconds, take_apart
from conformance.evidence.limits import MAX_WRITERS, Budget, LimitReached
from conformance.evidence.messages import Garbled, Meaning, meaning, openings

WINDOW = 4 << 20
MARGIN = 128 << 10  # of context on each side of a window, for a message's exception and an exception's message
MAX_TEXT = 500
ROUTINE_RUN = 2000
ROUTINE_TAIL = 10
_NEIGHBOURS = 400
_DAY = 86400

_EXCEPTION = re.compile(
    r'(?:Caused by: |Exception in thread ".*?" )?'
    r"(?P<whole>(?:\w++\.)*+[\w$]*(?:Exception|Error|Throwable)(?:: (?P<message>.*))?$)"
)
# In RecvWorker:N and SendWorker:N the number is the peer's, and a standalone server's SyncThread is 0 whatever its id.
_OWN_THREAD = re.compile(r"(?:myid=|^CommitProcessor:|^(?:SyncThread|\w+RequestProcessor):(?!0))(\d{1,19})")
# One message has no words of its own.
_SOUGHT_BY_LOGGER = {", ": "QuorumHierarchical"}
# What a ticket or a mail does to pasted lines.
_TYPESET = {"\u00a0": b" ", "\u202f": b" ", "\u2013": b"-", "\u2014": b"-", "\u2019": b"'"}
_LONE_CR = re.compile(rb"\r(?!\r?(?:\n|\Z))")  # One at the very end waits for what follows.
_CUT_ZXID = re.compile(r"0x(?:[1-9a-f][0-9a-f]{0,7})?$")


@dataclass
class Stream:
    """The events of one file that its wrappers give to one writer, each with the server id that its line shows."""

    events: list[Event] = field(default_factory=list)
    ids: list[int | None] = field(default_factory=list)
    midnights: int = 0
    last_clock: float | None = None

    def time(self, printed: str | None) -> tuple[float | None, bool]:
        if not printed or (time := seconds(printed)) is None:
            return None, False
        if has_date(printed):
            return time, True
        if self.last_clock is not None:
            self.midnights += round((self.last_clock - time) / _DAY)
        self.last_clock = time
        return time + self.midnights * _DAY, False


@cache
def _search() -> tuple[BytesAhoCorasick, int, set[int]]:
    """The search, the index of its first routine pattern, and those of the patterns that start an election."""
    steps = openings("_step")
    patterns = [_SOUGHT_BY_LOGGER.get(words, words).encode() for words in dict.fromkeys(steps + openings("_routine"))]
    elections = {steps.index(words) for words in openings("election_started")}
    return BytesAhoCorasick(patterns, MatchKind.LeftmostLongest, Implementation.DFA), len(steps), elections


def _plain(pieces: list[bytes]) -> bytes:
    data = b"".join(pieces)
    if b"\r" in data:
        data = _LONE_CR.sub(b"\n", data)
    if not data.isascii():
        for typeset, plain in _TYPESET.items():
            data = data.replace(typeset.encode(), plain)
    return data


def _windows(file: Input) -> Iterator[tuple[bytes, int, int]]:
    """Bytes, and the range of whole lines in them that is new. After a read error, what came before it is given."""
    data, start, pieces, size = b"", 0, [], 0
    try:
        for piece in file.pieces():
            pieces.append(piece)
            size += len(piece)
            if size >= WINDOW:
                data, pieces, size = _plain([data, *pieces]), [], 0
                end = data.rfind(b"\n", start, -MARGIN) + 1 or len(data) - MARGIN
                yield data, start, end
                data, start = data[max(0, end - MARGIN) :], min(end, MARGIN)
    except Exception:
        data = _plain([data, *pieces])
        yield data, start, max(start, data.rfind(b"\n") + 1)
        raise
    data = _plain([data, *pieces])
    data += b"\n" * data.endswith(b"\r")
    yield data, start, len(data)


def _entry(data: bytes, start: int, end: int) -> Entry:
    # JSON cannot be cut short, and may hold a whole stack trace.
    limit = MARGIN if data.find(b'{"', start, min(end, start + 200)) >= 0 else MAX_LINE
    return take_apart(data[start : min(end, start + limit)].decode(errors="replace"))


def _below(data: bytes, end: int) -> Iterator[Entry]:
    while (stop := data.find(b"\n", end + 1)) >= 0:
        yield _entry(data, end + 1, stop)
        end = stop
    yield _entry(data, end + 1, len(data))


def _above(data: bytes, start: int) -> Iterator[Entry]:
    while start > 0:
        end, start = start - 1, data.rfind(b"\n", 0, start - 1) + 1
        yield _entry(data, start, end)


def _exception(entry: Entry | None) -> str | None:
    return sys.intern(entry.text[:MAX_TEXT]) if entry and not entry.level and _EXCEPTION.match(entry.text) else None


def _meaning(text: str) -> Meaning | None:
    """Of a message, or of what an exception says."""
    while thrown := _EXCEPTION.match(text):
        if found := meaning(thrown["whole"]):
            return found
        text = thrown["message"] or ""
    return meaning(text)


def _server_id(entry: Entry, event: Event) -> int | None:
    if (sid := getattr(event, "sid", None)) is not None:
        return int(sid)
    if entry.myid and entry.myid.isdecimal() and len(entry.myid) < 20:
        return int(entry.myid)
    return int(found[1]) if entry.thread and (found := _OWN_THREAD.search(entry.thread)) else None


class LogScan:
    """Keeps what it has read if reading fails."""

    def __init__(self, name: str, budget: Budget) -> None:
        self.name = name
        self.streams: dict[str, Stream] = {}
        self.garbled: list[int] = []
        self.left_out = 0
        self.lines = 0
        self.opening_exception: str | None = None
        """If the file was split off between a message and its exception."""
        self._budget = budget
        self._writers: set[tuple[str, int | None]] = set()
        self._looks_left = 10 * _NEIGHBOURS
        self._run: dict[int, int] = {}

    def read(self, file: Input) -> None:
        for data, start, end in _windows(file):
            if start == 0:
                self.opening_exception = _exception(next(_below(data, -1)))
            counted = done = start
            for position in self._pick(data, start, end):
                if position < done:
                    continue
                first = max(start, data.rfind(b"\n", start, position) + 1)
                first = max(first, data.rfind(b"\0", first, position) + 1)  # a crash or copytruncate leaves zeros
                done = data.find(b"\n", position) % (len(data) + 1)
                self.lines += data.count(b"\n", counted, first)
                counted = first
                self._read_line(data, first, done)
            self.lines += data.count(b"\n", counted, end)

    def cut_short(self, why: str) -> None:
        for stream in self.streams.values():
            stream.events.append(Gap(Line(self.name, self.lines + 1), why))
            stream.ids.append(None)

    def _pick(self, data: bytes, start: int, end: int) -> list[int]:
        search, first_routine, elections = _search()
        allowed = ROUTINE_RUN if self._budget.has_room_for_routine() else 0
        picked: list[int] = []
        tails: dict[int, deque[int]] = {}
        run = self._run

        def keep_tails() -> None:
            for tail in tails.values():
                picked.extend(tail)
                self.left_out -= len(tail)
            tails.clear()

        for pattern, position, _ in search.find_matches_as_indexes(memoryview(data)[start:end]):
            if pattern in tails:
                tails[pattern].append(start + position)
                self.left_out += 1
            elif pattern < first_routine:
                picked.append(start + position)
                if pattern in elections:
                    keep_tails()
                    run.clear()
            else:
                picked.append(start + position)
                run[pattern] = run.get(pattern, 0) + 1
                if run[pattern] >= allowed:
                    tails[pattern] = deque(maxlen=ROUTINE_TAIL)
        keep_tails()
        return sorted(picked)

    def _read_line(self, data: bytes, start: int, end: int) -> None:
        entry = _entry(data, start, end)
        try:
            if end == len(data) and _CUT_ZXID.search(entry.text):
                raise Garbled
            found = _meaning(entry.text)
            thrown = _meaning(entry.trace) if entry.trace else None
        except Garbled:
            self.garbled.append(self.lines + 1)
            self._add(entry, (Gap, {"why": "a line is cut short or garbled"}), "", None)
            return
        if found and _exception(entry):
            # The time and the thread are on the message that the exception was printed under.
            headers = (above for above in self._same_writer(_above(data, start), entry.source) if above.level)
            self._add(next(headers, entry), found, entry.text, None)
        elif found:
            self._add(
                entry, found, entry.text, entry.trace[:MAX_TEXT] if entry.trace else self._cause(entry, data, end)
            )
        if thrown and entry.trace:
            self._add(entry, thrown, entry.trace, None)

    def _same_writer(self, entries: Iterator[Entry], source: str) -> Iterator[Entry]:
        """Each search earns a few looks, so that a file in which all of them fail is still read in linear time."""
        self._looks_left += 40
        for entry in islice(entries, min(_NEIGHBOURS, self._looks_left)):
            self._looks_left -= 1
            if entry.source == source and entry.text:
                yield entry

    def _cause(self, entry: Entry, data: bytes, end: int) -> str | None:
        if entry.level in ("INFO", "DEBUG"):
            return None
        return _exception(next(self._same_writer(_below(data, end), entry.source), None))

    def _add(self, entry: Entry, found: Meaning, text: str, cause: str | None) -> None:
        self._budget.spend_event()
        kind, fields = found
        if kind is DigestMismatch:
            text = ",".join(text.split(",")[:3])  # the transaction follows, contents and all
        stream = self.streams.get(entry.source) or self.streams.setdefault(entry.source, Stream())
        time, dated = stream.time(entry.time)
        thread = entry.thread and sys.intern(entry.thread[:MAX_TEXT])
        level = entry.level and sys.intern(entry.level[:MAX_TEXT])
        line = Line(self.name, self.lines + 1, time, dated, thread, level, sys.intern(text[:MAX_TEXT]), cause)
        event = kind(line, **fields)
        stream.events.append(event)
        stream.ids.append(sid := _server_id(entry, event))
        self._writers.add((entry.source, sid))
        if len(self._writers) > MAX_WRITERS:
            raise LimitReached(f"over {MAX_WRITERS} servers or containers write to it: keep one ensemble's lines")
