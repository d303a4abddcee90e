"""From an artifact to the bytes of a stored export."""

import hashlib
import operator
from typing import Any

from xlafront._src.base.version import __version__
from xlafront._src.export.artifact import Artifact
from xlafront._src.export.nodes import tree_record
from xlafront._src.export.tables import Record, pack
from xlafront._src.runtime import xla
from xlafront._src.values import tree
from xlafront._src.values.memories import DEVICE
from xlafront._src.values.mesh import AbstractMesh, AxisType
from xlafront._src.values.sharding import NamedSharding
from xlafront._src.values.types import ShapedArray

VERSION = 13  # Of JAX's format.
# By their numbers in the format.
DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16"),
    *("float32", "float64", "complex64", "complex128", "bfloat16", "int4", "uint4"),
    *("float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    *("float0", "float8_e4m3", "float8_e3m4", "float8_e8m0fnu", "float4_e2m1fn"),
    *("key<fry>", "key<rbg>", "key<urbg>"),
)
AXIS_TYPES = (None, AxisType.Auto, AxisType.Explicit, AxisType.Manual)
MEMORIES = (DEVICE, DEVICE, "pinned_host", DEVICE)
# The format has no checksum, so one of the module follows the name of its producer.
CHECKSUM = " sha256:"


def checksum(module: bytes) -> str:
    return hashlib.sha256(module).hexdigest()


def flat_trees(vjp: Artifact) -> tuple[Any, Any]:
    """The structure of a derivative's `(args, kwargs)`, and of its result."""
    args, results = (0,) * len(vjp.in_avals), (0,) * len(vjp.out_avals)
    return tree.structure((args, {})), tree.structure(results)


def store(artifact: Artifact, in_tree: Any, out_tree: Any, vjp_order: int) -> bytearray:
    if operator.index(vjp_order) < 0:
        raise ValueError(f"vjp_order cannot be negative, got {vjp_order}.")
    return pack(_record(artifact, in_tree, out_tree, vjp_order))


def _record(artifact: Artifact, in_tree: Any, out_tree: Any, vjp_order: int) -> Record:
    numbered = lambda items: {item: i for i, item in enumerate(dict.fromkeys(items))}
    avals = numbered((*artifact.in_avals, *artifact.out_avals))
    places = numbered((None, *artifact.in_shardings, *artifact.out_shardings))
    meshes = numbered(sharding.mesh for sharding in places if sharding)
    vjp = _record(artifact.vjp, *flat_trees(artifact.vjp), vjp_order - 1) if vjp_order else None
    release = f"{xla.jaxlib_version}+xlafront.{__version__}"
    return {
        "version": VERSION,
        "producer": release + CHECKSUM + checksum(artifact.module),
        "name": artifact.name,
        "in_tree": tree_record(in_tree),
        "out_tree": tree_record(out_tree),
        "types": list(map(_type_record, avals)),
        "in_types": [avals[aval] for aval in artifact.in_avals],
        "out_types": [avals[aval] for aval in artifact.out_avals],
        "meshes": list(map(_mesh_record, meshes)),
        "shardings": [_sharding_record(s, meshes[s.mesh]) for s in places if s],
        "in_places": [places[sharding] for sharding in artifact.in_shardings],
        "out_places": [places[sharding] for sharding in artifact.out_shardings],
        "devices": artifact.device_count,
        "platforms": artifact.platforms,
        "disabled": [
            {"kind": int(c._target is not None), "target": c._target} for c in artifact.disabled
        ],
        "module": artifact.module,
        "convention": artifact.convention,
        "kept": artifact.kept,
        "needs_refining": artifact.needs_refining,
        "vjp": vjp,
    }


def _type_record(aval: ShapedArray) -> Record:
    name = "float0" if aval.kind == "0" else aval.dtype.name
    if name not in DTYPES:
        raise TypeError(f"A stored export cannot take or return the dtype {name}.")
    return {
        "shape": list(map(str, aval.shape)),
        "dtype": DTYPES.index(name),
        "memory": 1 if aval.memory == DEVICE else 2,
        "weak_type": aval.weak_type,
    }


def _mesh_record(mesh: AbstractMesh) -> Record:
    types = list(map(AXIS_TYPES.index, mesh.axis_types))
    return {"sizes": mesh.axis_sizes, "names": list(map(str, mesh.axis_names)), "types": types}


def _sharding_record(sharding: NamedSharding, mesh_position: int) -> Record:
    entries = [{"axes": list(map(str, names))} for names in sharding._axes(len(sharding.spec))]
    kind = None if sharding.memory_kind == DEVICE else sharding.memory_kind
    return {"spec": {"entries": entries}, "memory_kind": kind, "mesh_position": mesh_position}
