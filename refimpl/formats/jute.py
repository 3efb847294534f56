"""Jute, ZooKeeper's serialisation: big-endian fields in order, with no tags and no framing.

A record is declared as a `Value` whose annotations give the wire types:

    Int, Long, bool     fixed width
    str, Buffer         int32 length, then bytes; -1 is null (a null string reads as "")
    tuple[T, ...]       int32 count, then the items; -1 reads as empty
    another record      its fields, in place

Replay decodes millions of records, so `reader` and `writer` compile each declaration once into a straight-line function
in which neighbouring fixed-width fields share one `struct` call.
"""

import struct
from collections.abc import Callable
from functools import cache
from itertools import groupby
from typing import Annotated, Any, NamedTuple, TypeVar, cast, get_args, get_origin, get_type_hints

from refimpl.formats.errors import FormatError, Truncated
from refimpl.value import Value

T = TypeVar("T")
Reader = Callable[[bytes, int], tuple[T, int]]
"""Takes bytes and a position; gives the value there and the position after it."""

Int = Annotated[int, "i"]
Long = Annotated[int, "q"]
Buffer = bytes | None

INT = struct.Struct(">i")
LONG = struct.Struct(">q")
NULL = INT.pack(-1)

MAX_RECORD = 128 << 20
"""The largest record that we read from a file. ZooKeeper's own default limit (jute.maxbuffer) is 1 MiB."""


class Custom(NamedTuple):
    """As in `Annotated[T, Custom(read, write)]`: a field with an encoding of its own."""

    read: Reader[Any]
    write: Callable[[Any], bytes]


def decode(kind: type[T], data: bytes, position: int = 0) -> T:
    """Read one record. Like ZooKeeper, ignore whatever follows it."""
    return cast(T, reader(cast(Any, kind))(data, position)[0])


def encode(record: Value) -> bytes:
    return writer(type(record))(record)


def pack_buffer(data: Buffer) -> bytes:
    return NULL if data is None else INT.pack(len(data)) + data


def wrap32(number: int) -> int:
    """Java's int arithmetic: versions and counters overflow to negative."""
    return (number + 0x80000000) % 0x100000000 - 0x80000000


_READ_SIZED = """
        size, = unpack_int(data, at)
        at += 4
        if size >= 0:
            {name} = data[at:(at := at + size)]{convert}
        elif size == -1:
            {name} = {null}
        else:
            raise FormatError(f"a field has the length {{size}}")"""

_READ_VECTOR = """
        count, = unpack_int(data, at)
        at += 4
        items = []
        for _ in range(count):
            item, at = read_{name}(data, at)
            items.append(item)
        {name} = tuple(items)"""

_READER = """
def compiled(data, at):
    try:{body}
    except struct.error:
        raise Truncated("a record ends early", at) from None
    if at > len(data):
        raise Truncated("a record ends early", at)
    return {result}, at"""


@cache
def reader(kind: Any) -> Reader[Any]:
    scope: dict[str, Any] = {"kind": kind}
    body = ""
    for name, field in _runs(kind):
        if isinstance(field, struct.Struct):
            scope[unpack := f"unpack_{len(scope)}"] = field.unpack_from
            body += f"\n        {name}, = {unpack}(data, at)\n        at += {field.size}"
        elif field is str:
            body += _READ_SIZED.format(name=name, convert='.decode("utf-8", "replace")', null='""')
        elif field == Buffer:
            body += _READ_SIZED.format(name=name, convert="", null="None")
        elif get_origin(field) is tuple:
            scope[f"read_{name}"] = reader(get_args(field)[0])
            body += _READ_VECTOR.format(name=name)
        else:
            scope[f"read_{name}"] = field.read if isinstance(field, Custom) else reader(field)
            body += f"\n        {name}, at = read_{name}(data, at)"
    names = ", ".join(name for name, _ in _runs(kind))
    source = _READER.format(body=body or " pass", result=f"kind({names})" if _is_record(kind) else names)
    return cast(Reader[Any], _compile(source, scope))


@cache
def writer(kind: Any) -> Callable[[Any], bytes]:
    scope: dict[str, Any] = {}
    parts = []
    for name, field in _runs(kind):
        if isinstance(field, struct.Struct):
            scope[pack := f"pack_{len(scope)}"] = field.pack
            parts.append(f"{pack}({name})")
        elif field is str:
            parts.append(f"pack_int(len(text := {name}.encode())), text")
        elif field == Buffer:
            parts.append(f"NULL if {name} is None else pack_int(len({name})), {name} or b''")
        elif get_origin(field) is tuple:
            scope[f"write_{name}"] = writer(get_args(field)[0])
            parts.append(f"pack_int(len({name})), *map(write_{name}, {name})")
        else:
            scope[f"write_{name}"] = field.write if isinstance(field, Custom) else writer(field)
            parts.append(f"write_{name}({name})")
    fields = "".join(f"    v_{name} = v_.{name}\n" for name in kind.__struct_fields__) if _is_record(kind) else ""
    source = f"def compiled(v_):\n{fields}    return b''.join([{', '.join(parts)}])"
    return cast(Callable[[Any], bytes], _compile(source, scope))


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Value)


def _runs(kind: Any) -> list[tuple[str, Any]]:
    """The variables of the compiled function with their wire types; fixed-width neighbours come as one entry."""
    hints = get_type_hints(kind, include_extras=True) if _is_record(kind) else {"": kind}
    names = kind.__struct_fields__ if _is_record(kind) else [""]
    fields = [(f"v_{name}", _wire_type(hints[name])) for name in names]
    runs: list[tuple[str, Any]] = []
    for fixed, group in groupby(fields, key=lambda field: isinstance(field[1], str)):
        if fixed:
            variables, codes = zip(*group, strict=True)
            runs.append((", ".join(variables), struct.Struct(">" + "".join(codes))))
        else:
            runs.extend(group)
    return runs


def _wire_type(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        return hint.__metadata__[0]
    return "?" if hint is bool else hint


def _compile(source: str, scope: dict[str, Any]) -> object:
    scope |= {"struct": struct, "unpack_int": INT.unpack_from, "pack_int": INT.pack, "NULL": NULL}
    scope |= {"FormatError": FormatError, "Truncated": Truncated}
    exec(source, scope)  # The source comes from our own declarations, never from input.
    return scope["compiled"]
