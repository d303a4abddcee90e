"""Exchanging host values between processes. Every process must make the same calls, in order."""

import zlib
from typing import Any

import numpy as np

from xlafront._src.api.parallel.assembly import make_array_from_process_local_data
from xlafront._src.ops.parallel.placement import device_put
from xlafront._src.runtime import devices
from xlafront._src.values import tree
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.mesh import Mesh, PartitionSpec
from xlafront._src.values.sharding import NamedSharding


def _whole(x: Any) -> np.ndarray:
    return np.asarray(device_put(x, NamedSharding(x.sharding.mesh, PartitionSpec())))


def _stacked(x: Any) -> np.ndarray:
    """Each process's `x`, along a new first axis."""
    ordered = sorted(devices.devices(), key=lambda device: device.process_index)
    mesh = Mesh(np.reshape(ordered, (devices.process_count(), -1)), ("process", "device"))
    sharding = NamedSharding(mesh, PartitionSpec("process"))
    return _whole(make_array_from_process_local_data(sharding, np.asarray(x)[None]))


def process_allgather(in_tree: Any, tiled: bool = False) -> Any:
    """Every process's values as NumPy arrays: stacked, or if `tiled`, joined along axis 0.

    An array that is spread over processes comes back whole, and needs `tiled=True`.
    """

    def gather(x: Any) -> np.ndarray:
        if isinstance(x, ConcreteArray) and not x.sharding.is_fully_addressable:
            if not tiled:
                raise ValueError("Gathering an array that spans processes needs tiled=True.")
            return _whole(x)
        parts = _stacked(x)
        return np.concatenate(parts) if tiled and parts.ndim > 1 else parts

    leaves, treedef = tree.flatten(in_tree)
    return treedef.unflatten(list(map(gather, leaves)))


def broadcast_one_to_all(in_tree: Any, is_source: bool | None = None) -> Any:
    """One process's values, by default the first's, as NumPy arrays."""
    sources = [0] if is_source is None else np.flatnonzero(_stacked(bool(is_source))).tolist()
    if len(sources) != 1:
        raise ValueError(f"Exactly one process must be the source, got the processes {sources}.")
    leaves, treedef = tree.flatten(in_tree)
    return treedef.unflatten([np.array(_stacked(x)[sources[0]]) for x in leaves])


def sync_global_devices(name: str) -> None:
    """Wait until every process has made this call, with the same name."""
    if len(set(_stacked(np.uint32(zlib.crc32(name.encode()))))) > 1:
        raise AssertionError(f"Another process reached a different barrier than {name!r}.")
