"""Exchanging host values between processes. Every process must make the same calls, in order."""

import hashlib
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.api.parallel.assembly import make_array_from_process_local_data
from xlafront._src.api.staging.jit import jit
from xlafront._src.base.generics import PyTree
from xlafront._src.ops.parallel.placement import device_put
from xlafront._src.ops.reduce.reductions import reduce_sum
from xlafront._src.runtime import devices
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import Array, ConcreteArray
from xlafront._src.values.convert import as_array, typeof
from xlafront._src.values.mesh import Mesh, PartitionSpec, set_mesh
from xlafront._src.values.sharding import NamedSharding
from xlafront._src.values.tree_functions import keystr

_CHUNK_BYTES = 1 << 22  # A broadcast sends this much at a time through each device.


def _process_mesh() -> Mesh:
    """A row for each process, with as many of its devices as every process has."""
    rows: dict[int, list[Any]] = {}
    for device in devices.devices():
        rows.setdefault(device.process_index, []).append(device)
    width = min(map(len, rows.values()))
    return Mesh([rows[process][:width] for process in sorted(rows)], ("process", "device"))


def _spans_processes(x: Any) -> bool:
    return isinstance(x, ConcreteArray) and not x.is_fully_addressable


def _whole(x: Any) -> np.ndarray:
    return np.asarray(device_put(x, NamedSharding(x.sharding.mesh, PartitionSpec())))


def _stacked(x: Any) -> np.ndarray:
    """Each process's `x`, along a new first axis."""
    sharding = NamedSharding(_process_mesh(), PartitionSpec("process"))
    return _whole(make_array_from_process_local_data(sharding, np.asarray(x)[None]))


def process_allgather(in_tree: Any, tiled: bool = False) -> Any:
    """Every process's values as NumPy arrays: stacked, or if `tiled`, joined along axis 0.

    An array that is spread over processes comes back whole, and needs `tiled=True`.
    """

    def gather(x: Any) -> np.ndarray:
        if _spans_processes(x):
            if not tiled:
                raise ValueError("Gathering an array that spans processes needs tiled=True.")
            return _whole(x)
        parts = _stacked(x)
        return np.concatenate(parts) if tiled and parts.ndim > 1 else parts

    leaves, treedef = tree.flatten(in_tree)
    return treedef.unflatten(list(map(gather, leaves)))


def _fingerprint(*parts: bytes | np.ndarray) -> np.ndarray:
    digest = hashlib.blake2b(digest_size=16)
    for part in parts:
        digest.update(part if isinstance(part, bytes) else part.data)
    return np.frombuffer(digest.digest(), np.uint32)


def _paths_and_leaves(in_tree: PyTree) -> tuple[list[str], list[Any]]:
    pairs = tree.flatten_with_path(in_tree)[0]
    leaves = [x if isinstance(x, Array) else np.asarray(x) for _, x in pairs]
    return [keystr(path) for path, _ in pairs], leaves


def _dissenters(rows: np.ndarray) -> list[int]:
    """The processes whose row is not the first one's."""
    return np.flatnonzero((rows != rows[0]).any(axis=1)).tolist()


def _sum_of_rows(words: Array) -> Array:
    return reduce_sum(words, (0,))


def _broadcast_into(value: np.ndarray, mesh: Mesh) -> None:
    """Overwrite `value` with that of the one process in which it is not all zero bits.

    The bits are summed as integers, which keeps negative zeros and NaNs as they are.
    """
    data, width = value.reshape(-1).view(np.uint8), mesh.axis_sizes[1]
    spread = NamedSharding(mesh, PartitionSpec("process", "device"))
    add = jit(_sum_of_rows, out_shardings=NamedSharding(mesh, PartitionSpec("device")))
    for start in range(0, data.size, _CHUNK_BYTES * width):
        chunk = data[start : start + _CHUNK_BYTES * width]
        # A power of two for each device, so that a few executables serve all sizes.
        words = np.zeros((1, width << ((chunk.size - 1) // (4 * width)).bit_length()), np.uint32)
        words[0].view(np.uint8)[: chunk.size] = chunk
        with set_mesh(mesh):
            total = add(make_array_from_process_local_data(spread, words))
        chunk[:] = np.asarray(total).view(np.uint8)[: chunk.size]


def _narrowed_copy(x: Array | np.ndarray, dtype: Any) -> np.ndarray:
    return np.array(x if x.dtype == dtype else as_array(x), order="C")


def broadcast_one_to_all(in_tree: Any, is_source: bool | None = None) -> Any:
    """One process's values, by default the first's, as NumPy arrays.

    All pass an `in_tree` with the same structure, shapes and dtypes, and exactly one may say that
    it `is_source`. Beyond the result, this needs a few megabytes on each device.
    """
    is_source = devices.process_index() == 0 if is_source is None else bool(is_source)
    paths, leaves = _paths_and_leaves(in_tree)
    types = [(aval.shape, aval.dtype) for aval in map(typeof, leaves)]
    described = _fingerprint(repr((paths, types)).encode())
    reports = _stacked(np.append(described, np.uint32(is_source)))
    if len(sources := np.flatnonzero(reports[:, -1]).tolist()) != 1:
        raise ValueError(f"Exactly one process must be the source, got the processes {sources}.")
    if others := _dissenters(reports[:, :-1]):
        raise ValueError(
            f"broadcast_one_to_all needs the same structure, shapes and dtypes in every process, "
            f"but those of the processes {others} are not those of process 0."
        )
    values = [
        _narrowed_copy(x, dtype) if is_source else np.zeros(shape, dtype)
        for x, (shape, dtype) in zip(leaves, types, strict=True)
    ]
    if len(reports) > 1:
        mesh = _process_mesh()
        for value in values:
            _broadcast_into(value, mesh)
    return tree.structure(in_tree).unflatten(values)


def _contents(x: Array | np.ndarray) -> np.ndarray:
    """Bytes that are the same for equal values. An array split over processes is one value."""
    if isinstance(x, ConcreteArray):
        x = x._peek() if x.is_fully_addressable or x.is_fully_replicated else np.zeros(0)
    value = np.asarray(x, order="C").reshape(-1)
    if value.dtype.hasobject:
        raise TypeError(f"assert_equal compares arrays and numbers, got {x!r:.60}.")
    if dtypes.issubdtype(value.dtype, np.inexact):
        zero, nan = np.array([0, np.nan]).astype(value.dtype)
        value = np.where(value == zero, zero, np.where(value != value, nan, value))
    return value.view(np.uint8)


def assert_equal(in_tree: Any, fail_message: str = "") -> None:
    """Raise `AssertionError`, with `fail_message`, in every process unless all have one `in_tree`.

    Only digests travel. Shapes and dtypes must agree too, and NaNs count as equal.
    """

    def compare(digests: Sequence[np.ndarray], subjects: Sequence[str]) -> None:
        gathered = _stacked(np.stack(digests))
        for position, subject in enumerate(subjects):
            if others := _dissenters(gathered[:, position]):
                difference = f"{subject} in the processes {others} is not as in process 0."
                raise AssertionError(f"{fail_message}: {difference}".removeprefix(": "))

    paths, leaves = _paths_and_leaves(in_tree)
    compare([_fingerprint(repr(paths).encode())], ["The structure of in_tree"])
    digests = [_fingerprint(repr((x.shape, x.dtype)).encode(), _contents(x)) for x in leaves]
    if digests:
        compare(digests, [f"in_tree{path}" for path in paths])


def sync_global_devices(name: str) -> None:
    """Wait until every process has made this call, with the same name."""
    if len(set(_stacked(np.uint32(zlib.crc32(name.encode()))))) > 1:
        raise AssertionError(f"Another process reached a different barrier than {name!r}.")
