"""The watches on one server. They belong to connections, and are neither replicated nor stored."""

from collections.abc import Iterable

from refimpl.formats.requests import SetWatches, SetWatches2
from refimpl.tree.tree import Change, Event, Tree, parent_of

# Kinds of watch, as bits. The first two fire once. An exists watch is a DATA watch on a node that may be absent.
DATA, CHILDREN, PERSISTENT, RECURSIVE = 1, 2, 4, 8
ANY = 15

_HEARD_BY = {
    Event.CREATED: DATA | PERSISTENT | RECURSIVE,
    Event.DATA_CHANGED: DATA | PERSISTENT | RECURSIVE,
    Event.DELETED: ANY,
    Event.CHILDREN_CHANGED: CHILDREN | PERSISTENT,
}

FrozenWatches = tuple[tuple[int, str, int], ...]
"""Sorted (watcher, path, kinds). `Watches(frozen)` thaws it."""


class Watches:
    """A watcher is the number of a connection."""

    def __init__(self, frozen: Iterable[tuple[int, str, int]] = ()) -> None:
        self._by_path: dict[str, dict[int, int]] = {}
        self._by_watcher: dict[int, set[str]] = {}
        for watch in frozen:
            self.add(*watch)

    def freeze(self) -> FrozenWatches:
        return tuple(sorted((w, path, kinds) for path, here in self._by_path.items() for w, kinds in here.items()))

    def __bool__(self) -> bool:
        return bool(self._by_path)

    def count(self) -> int:
        return sum(map(len, self._by_watcher.values()))

    def kinds(self, watcher: int, path: str) -> int:
        return self._by_path.get(path, {}).get(watcher, 0)

    def add(self, watcher: int, path: str, kinds: int) -> None:
        self._by_path.setdefault(path, {})[watcher] = self.kinds(watcher, path) | kinds
        self._by_watcher.setdefault(watcher, set()).add(path)

    def remove(self, watcher: int, path: str, kinds: int) -> None:
        held = self.kinds(watcher, path)
        if held & ~kinds:
            self._by_path[path][watcher] = held & ~kinds
        elif held:
            del self._by_path[path][watcher]
            self._by_watcher[watcher].remove(path)
            if not self._by_path[path]:
                del self._by_path[path]
            if not self._by_watcher[watcher]:
                del self._by_watcher[watcher]

    def drop(self, watcher: int) -> None:
        """Its connection has closed."""
        for path in list(self._by_watcher.get(watcher, ())):
            self.remove(watcher, path, ANY)

    def fire(self, change: Change) -> list[int]:
        """The watchers to tell of a change, each once. Their one-shot watches are used up."""
        if not self._by_path:
            return []
        path, heard = change.path, _HEARD_BY[change.event]
        told = {watcher for watcher, kinds in self._by_path.get(path, {}).items() if kinds & heard}
        for watcher in told:
            self.remove(watcher, path, heard & (DATA | CHILDREN))
        while heard & RECURSIVE and path != "/":
            path = parent_of(path)
            told.update(watcher for watcher, kinds in self._by_path.get(path, {}).items() if kinds & RECURSIVE)
        return sorted(told)

    def restore(self, watcher: int, request: SetWatches, tree: Tree) -> list[tuple[Event, str]]:
        """Take up the watches of a client that has reconnected, and give the events that it missed.

        Only what the tree still shows can be told: a node created and deleted in between goes unnoticed, and
        persistent watches do not catch up at all.
        """
        missed = []

        def settle(path: str, kind: int, event: Event | None) -> None:
            if event:
                missed.append((event, path))
            else:
                self.add(watcher, path, kind)

        seen, nodes = request.last_zxid_seen, tree.nodes
        for path in request.data:
            changed = Event.DATA_CHANGED if path in nodes and nodes[path].mzxid > seen else None
            settle(path, DATA, changed if path in nodes else Event.DELETED)
        for path in request.exists:
            settle(path, DATA, Event.CREATED if path in nodes else None)
        for path in request.children:
            changed = Event.CHILDREN_CHANGED if path in nodes and nodes[path].pzxid > seen else None
            settle(path, CHILDREN, changed if path in nodes else Event.DELETED)
        if isinstance(request, SetWatches2):
            for path in request.persistent:
                self.add(watcher, path, PERSISTENT)
            for path in request.recursive:
                self.add(watcher, path, RECURSIVE)
        return missed
