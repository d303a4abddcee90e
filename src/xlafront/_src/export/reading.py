"""From the bytes of a stored export to an artifact, trusting nothing about their shape."""

import json
from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.portable import CONSTRAINTS
from xlafront._src.export import tables
from xlafront._src.export.artifact import Artifact, stored_type
from xlafront._src.export.nodes import tree_from
from xlafront._src.export.safety import DisabledSafetyCheck
from xlafront._src.export.storing import AXIS_TYPES, CHECKSUM, DTYPES, MEMORIES, VERSION, checksum
from xlafront._src.export.tables import NOT_AN_EXPORT, Record
from xlafront._src.export.writing import CONVENTION
from xlafront._src.runtime import xla_artifacts
from xlafront._src.values import dtypes
from xlafront._src.values.forms import placed_type
from xlafront._src.values.mesh import AbstractMesh, PartitionSpec
from xlafront._src.values.sharding import NamedSharding
from xlafront._src.values.sizes.dims import SymbolicScope, parse_size
from xlafront._src.values.types import ShapedArray

OLDEST_CONVENTION = 9
_PLAUSIBLE_VERSIONS = 100  # Any bytes give some number.


def read(blob: bytes | bytearray | memoryview) -> tuple[Artifact, Any, Any]:
    """An artifact, and the structure of its arguments and of its result."""
    if not isinstance(blob, bytes | bytearray | memoryview):
        raise TypeError(f"deserialize takes bytes, got {type(blob).__name__}.")
    data = bytes(blob)
    version = tables.version_of(data)
    if not 0 < version < _PLAUSIBLE_VERSIONS:
        raise ValueError(NOT_AN_EXPORT)
    if version > VERSION:
        raise ValueError(
            f"xlafront reads the export format up to version {VERSION}, and version {version} is "
            "newer. Upgrade xlafront."
        )
    record = tables.unpack(data)
    try:
        artifact, trees = (
            _artifact(record),
            (tree_from(record["in_tree"]), tree_from(record["out_tree"])),
        )
    except (IndexError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(NOT_AN_EXPORT) from error
    if [t.num_leaves for t in trees] != [len(artifact.in_avals), len(artifact.out_avals)]:
        raise ValueError(NOT_AN_EXPORT)
    return artifact, *trees


def _artifact(record: Record) -> Artifact:
    _check_callable(record)
    module = xla_artifacts.deserialize(record["module"])
    scope = SymbolicScope(json.loads(xla_artifacts.note(module, CONSTRAINTS) or "[]"))
    (in_avals, in_shardings), (out_avals, out_shardings) = (
        _side(record, side, scope) for side in ("in", "out")
    )
    kept, (inputs, results) = record["kept"], xla_artifacts.signature(module)
    spelled = lambda avals: [stored_type(aval).mlir for aval in avals]
    if len(record["platforms"]) > 1:
        inputs = inputs[1:]
    if (inputs, results) != (spelled(in_avals[i] for i in kept), spelled(out_avals)):
        raise ValueError(
            "The exported program is damaged: its types are not those of its StableHLO."
        )
    vjp = record["vjp"] and _artifact(record["vjp"])
    checks = [check for check in record["disabled"] if check["kind"] < 2]
    return Artifact(
        name=record["name"] or "exported",
        module=record["module"],
        in_avals=in_avals,
        out_avals=out_avals,
        in_shardings=in_shardings,
        out_shardings=out_shardings,
        device_count=record["devices"] or record["few_devices"],
        platforms=tuple(record["platforms"]),
        disabled=tuple(DisabledSafetyCheck(check["target"]) for check in checks),
        kept=tuple(kept),
        kernels=frozenset(xla_artifacts.custom_calls(module)),
        needs_refining=bool(record["needs_refining"]),
        convention=record["convention"],
        make_vjp=(lambda: vjp) if vjp else None,
    )


def _check_callable(record: Record) -> None:
    _, marker, expected = (record["producer"] or "").partition(CHECKSUM)
    if marker and expected != checksum(record["module"]):
        raise ValueError("The exported program is damaged: its checksum does not match.")
    if not record["platforms"]:
        raise ValueError(NOT_AN_EXPORT)
    if not OLDEST_CONVENTION <= record["convention"] <= CONVENTION:
        raise ValueError(
            f"xlafront calls exports of conventions {OLDEST_CONVENTION} to {CONVENTION}, and this "
            f"one has {record['convention']}. If that is newer, upgrade xlafront."
        )
    if effects := [x["name"] for x in (*record["ordered_effects"], *record["unordered_effects"])]:
        raise NotImplementedError(f"xlafront cannot call an export with JAX's effects {effects}.")


def _side(
    record: Record, side: str, scope: SymbolicScope
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The types and the shardings of the inputs or of the outputs.

    Since version 10, each distinct one is stored once, and referred to by its position.
    """
    stored = record[f"{side}_avals"] or [record["types"][i] for i in record[f"{side}_types"]]
    if any(x["kind"] and not x["named"] for x in record[f"{side}_shardings"]):
        raise ValueError("The export is too old: its shardings name no mesh. Export it again.")
    known = [None, *record["shardings"]]
    places = [known[i] for i in record[f"{side}_places"]] or [
        x["named"] for x in record[f"{side}_shardings"]
    ]
    shardings = tuple(place and _sharding(place, record["meshes"]) for place in places)
    avals = [_type(item, scope) for item in stored]
    if len(avals) != len(shardings):
        raise ValueError(NOT_AN_EXPORT)
    pairs = zip(avals, shardings, strict=True)
    return tuple(aval if s is None else placed_type(aval, s) for aval, s in pairs), shardings


def _type(record: Record, scope: SymbolicScope) -> ShapedArray:
    name = DTYPES[record["dtype"]]
    known = {"float0": dtypes.float0} | {dtype.name: dtype for dtype in dtypes.MLIR_NAMES}
    if name not in known:
        raise NotImplementedError(f"The export has the dtype {name}, which xlafront lacks.")
    shape = tuple(parse_size(size, scope) for size in record["shape"])
    return ShapedArray(shape, known[name], record["weak_type"], memory=MEMORIES[record["memory"]])


def _sharding(record: Record, meshes: Sequence[Record]) -> NamedSharding:
    stored, spec = record["mesh"] or meshes[record["mesh_position"]], record["spec"]
    if spec["reduced"] or spec["unreduced"]:
        raise NotImplementedError(
            "The export has reduced or unreduced specs, which xlafront lacks."
        )
    mesh = AbstractMesh(
        stored["sizes"], tuple(stored["names"]), tuple(AXIS_TYPES[i] for i in stored["types"])
    )
    entries = [tuple(entry["axes"]) or None for entry in spec["entries"]]
    return NamedSharding(mesh, PartitionSpec(*entries), memory_kind=record["memory_kind"])
