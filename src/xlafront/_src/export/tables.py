"""The flatbuffer that JAX stores an export in, as nested dictionaries."""

import struct
from typing import Any

import numpy as np

Record = dict[str, Any]

# Each table's fields by slot, as `name:type`. A type is a number as `struct` spells it, `str`,
# a table, or a list of one of those. A dash is a slot that is not used.
_SCHEMA = {
    "Exported": (
        "version:H name:str in_tree:Tree in_avals:[Type] out_tree:Tree out_avals:[Type] "
        "few_devices:h in_shardings:[Sharding] out_shardings:[Sharding] platforms:[str] "
        "ordered_effects:[Effect] unordered_effects:[Effect] disabled:[Check] module:[B] "
        "convention:H kept:[H] needs_refining:? vjp:Exported devices:I types:[Type] "
        "meshes:[Mesh] shardings:[Named] in_types:[I] out_types:[I] in_places:[I] out_places:[I] "
        "producer:str"
    ),
    "Tree": "kind:b children:[Tree] keys:[str] node:str data:[B]",
    "Type": "kind:b shape:[str] dtype:b memory:b weak_type:?",
    "Sharding": "kind:b - named:Named",
    "Named": "mesh:Mesh spec:Spec memory_kind:str mesh_position:I",
    "Mesh": "sizes:[I] names:[str] types:[b]",
    "Spec": "entries:[Entry] reduced:[str] unreduced:[str]",
    "Entry": "axes:[str]",
    "Effect": "name:str",
    "Check": "kind:b target:str",
}
_FIELDS: dict[str, list[tuple[Any, ...]]] = {
    table: [(slot, *field.split(":")) for slot, field in enumerate(text.split()) if field != "-"]
    for table, text in _SCHEMA.items()
}
_NUMBERS = {"?": "Bool", "b": "Int8", "B": "Uint8", "h": "Int16", "H": "Uint16", "I": "Uint32"}
_OFFSET = 4  # Bytes.


def _library() -> Any:
    try:
        import flatbuffers
    except ImportError as error:
        raise ImportError(
            "Storing and loading exports needs flatbuffers: pip install flatbuffers"
        ) from error
    return flatbuffers


def pack(record: Record) -> bytearray:
    """The bytes of an `Exported` table. Fields that are missing or None are left out."""
    builder = _library().Builder(len(record["module"]) + (1 << 16))

    def write(kind: str, value: Any) -> int:
        if kind == "str":
            return builder.CreateString(value)
        if kind == "[B]":
            return builder.CreateByteVector(value)
        if kind[1:-1] in _NUMBERS:
            return builder.CreateNumpyVector(np.array(value, kind[1:-1]))
        if kind[0] == "[":
            items = [write(kind[1:-1], item) for item in value]
            builder.StartVector(_OFFSET, len(items), _OFFSET)
            for item in reversed(items):
                builder.PrependUOffsetTRelative(item)
            return builder.EndVector()
        fields = [
            (slot, t, value[name]) for slot, name, t in _FIELDS[kind] if value.get(name) is not None
        ]
        fields = [(slot, t, x if t in _NUMBERS else write(t, x)) for slot, t, x in fields]
        builder.StartObject(_FIELDS[kind][-1][0] + 1)
        for slot, t, x in fields:
            getattr(builder, f"Prepend{_NUMBERS.get(t, 'UOffsetTRelative')}Slot")(slot, x, 0)
        return builder.EndObject()

    try:
        builder.Finish(write("Exported", record))
    except _library().builder.BuilderSizeError:
        raise ValueError(
            "A stored export holds 2 GiB at most, with its derivatives and the arrays that it "
            "captured. Pass large arrays as arguments."
        ) from None
    return builder.Output()


def version_of(data: bytes) -> int:
    """Read before all else, since another version may have other tables."""
    return _Reader(data).root(["version"])["version"]


def unpack(data: bytes) -> Record:
    """An `Exported` table. Absent numbers are zero, absent lists are empty, and the rest None."""
    return _Reader(data).root(None)


class _Reader:
    """The library checks no bounds, and tables may share parts, so this also counts its work."""

    def __init__(self, data: bytes) -> None:
        self.data, self.allowance, self.table = data, 2 * len(data), _library().table.Table

    def root(self, names: list[str] | None) -> Record:
        try:
            return self.read("Exported", self.table(self.data, 0).Indirect(0), names)
        except (struct.error, TypeError, UnicodeDecodeError, RecursionError, OverflowError):
            raise ValueError(NOT_AN_EXPORT) from None

    def read(self, kind: str, at: int, names: list[str] | None = None) -> Any:
        self.spend(at, _OFFSET)
        if kind in _FIELDS:
            table = self.table(self.data, at)
            fields = [field for field in _FIELDS[kind] if names is None or field[1] in names]
            return {name: self.field(table, slot, t) for slot, name, t in fields}
        item = "B" if kind == "str" else kind[1:-1]
        (count,), start = struct.unpack_from("<I", self.data, at), at + _OFFSET
        self.spend(start, size := count * struct.calcsize(item if item in _NUMBERS else "I"))
        if item == "B":
            contents = self.data[start : start + size]
            return contents.decode() if kind == "str" else contents
        if item in _NUMBERS:
            return struct.unpack_from(f"<{count}{item}", self.data, start)
        follow = self.table(self.data, 0).Indirect
        return [self.read(item, follow(place)) for place in range(start, start + size, _OFFSET)]

    def field(self, table: Any, slot: int, kind: str) -> Any:
        offset = table.Offset(4 + 2 * slot)
        if kind in _NUMBERS:
            return struct.unpack_from(f"<{kind}", self.data, table.Pos + offset)[0] if offset else 0
        if offset:
            return self.read(kind, table.Indirect(table.Pos + offset))
        return b"" if kind == "[B]" else () if kind[0] == "[" else None

    def spend(self, start: int, size: int) -> None:
        self.allowance -= size
        if start + size > len(self.data) or self.allowance < 0:
            raise ValueError(NOT_AN_EXPORT)


NOT_AN_EXPORT = "These bytes are not a stored export, or they are cut short or damaged."
