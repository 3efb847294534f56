"""Blocks of arrays that stay in memory while there is room, and go to temporary files after that."""

import os
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import psutil

from model_check.engine.disk import Space, SpillFailed, scratch_folder
from model_check.engine.layout import Array

Block = tuple[Array, ...]

SAFE_SHARE = 0.7  # of the memory that is free when a search starts
TABLE_SHARE, PILE_SHARE = 0.55, 0.15  # of what the budget leaves; the rest is for the memo and for scratch space
PRESSED = 0.92  # of the limit
SMALLEST_FILE = 256 << 20  # a pile has several, so that it can give back those it has read
CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def resident() -> int:
    return int(psutil.Process().memory_info().rss)


def _safe_share() -> int:
    free = psutil.virtual_memory().available
    if CGROUP_LIMIT.exists() and (limit := CGROUP_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit) - resident())
    return int(SAFE_SHARE * free)


class Budget:
    """How the memory of one process is shared out."""

    def __init__(self, limit: int | None, processes: int = 1) -> None:
        self.limit = resident() + _safe_share() // processes if limit is None else limit // processes
        spare = max(0, self.limit - resident())
        self.table = int(TABLE_SHARE * spare)
        self.piles = int(PILE_SHARE * spare)  # what they may still take
        self.spilled = 0  # bytes written
        self.disk = Space()
        self.lock = threading.Lock()
        self._pressed, self._looked = False, 0.0

    def affords(self, size: int) -> bool:
        return resident() + size <= self.limit

    def is_pressed(self) -> bool:
        """Whether the process is close to its limit, as when the memo has grown large. Cheap to ask often."""
        if self._pressed or time.monotonic() > self._looked + 0.02:
            self._pressed, self._looked = resident() > PRESSED * self.limit, time.monotonic()
        return self._pressed


class _Filed(NamedTuple):
    file: IO[bytes]
    offset: int
    forms: list[tuple[tuple[int, ...], np.dtype[Any]]]


class Pile:
    """A queue of blocks, which threads may share. Its files have no names, so a killed process leaves none."""

    def __init__(self, budget: Budget, on_disk: bool = False) -> None:
        self._budget, self._on_disk = budget, on_disk
        self._blocks: deque[Block | _Filed] = deque()
        self._files: deque[IO[bytes]] = deque()
        self.count = 0  # of rows

    def put(self, *block: Array) -> None:
        size = sum(array.nbytes for array in block)
        with self._budget.lock:
            if size <= self._budget.piles and not self._on_disk and not self._budget.is_pressed():
                self._budget.piles -= size
                self._blocks.append(block)
            else:
                try:
                    self._blocks.append(self._write(block, size))
                except OSError as error:
                    raise SpillFailed(f"cannot spill to {scratch_folder()}: {error.strerror}") from None
                self._budget.spilled += size
            self.count += len(block[0])

    def take(self) -> Block | None:
        with self._budget.lock:
            if not self._blocks:
                return None
            kept = self._blocks.popleft()
            block = self._read(kept)
            if isinstance(kept, _Filed):
                self._close_files(before=kept.file)
            else:
                self._budget.piles += sum(array.nbytes for array in block)
            self.count -= len(block[0])
            if not self._blocks:
                self.close()
            return block

    @property
    def blocks(self) -> int:
        return len(self._blocks)

    def __getitem__(self, index: int) -> Block:
        return self._read(self._blocks[index])

    def __iter__(self) -> Iterator[Block]:
        return map(self._read, self._blocks)

    def close(self) -> None:
        self._blocks.clear()
        self._close_files(before=None)

    def _close_files(self, before: IO[bytes] | None) -> None:
        while self._files and self._files[0] is not before:
            self._files.popleft().raw.close()  # type: ignore[attr-defined]  # a full disk would refuse a flush

    def _write(self, block: Block, size: int) -> _Filed:
        folder = scratch_folder()
        self._budget.disk.require(folder, size)
        # The more files, the larger the next: a process may have only so many open.
        if not self._files or self._files[-1].tell() >= SMALLEST_FILE * len(self._files):
            self._files.append(tempfile.TemporaryFile(prefix="zabkit-", dir=folder))  # noqa: SIM115
        file = self._files[-1]
        offset = file.tell()
        for array in block:
            file.write(array.tobytes())
        file.flush()
        return _Filed(file, offset, [(array.shape, array.dtype) for array in block])

    def _read(self, kept: Block | _Filed) -> Block:
        if not isinstance(kept, _Filed):
            return kept
        block = tuple(np.empty(shape, kind) for shape, kind in kept.forms)
        os.preadv(kept.file.fileno(), [array.data for array in block], kept.offset)  # threads may read at once
        return block
