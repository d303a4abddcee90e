"""Waiting for pytrees of arrays, and bringing them to the host."""

from typing import Any

from xlafront._src.base.generics import PyTree, T
from xlafront._src.core.trace import Tracer
from xlafront._src.runtime import xla
from xlafront._src.runtime.transfer_guards import explicitly
from xlafront._src.values import tree
from xlafront._src.values.array import Array, ConcreteArray


def block_until_ready(x: T) -> T:
    """Wait until every array in the pytree `x` has been computed, and return `x`."""
    buffers = []
    for leaf in tree.leaves(x):
        if type(leaf) is ConcreteArray:
            if leaf._host is None:
                buffers.append(leaf._on_device() if leaf._buffer is None else leaf._buffer)
        elif hasattr(leaf, "block_until_ready"):
            leaf.block_until_ready()
    xla.wait_for(buffers)
    return x


def copy_to_host_async(x: T) -> T:
    """Start copying every array in the pytree `x` to the host, and return `x`."""
    for leaf in tree.leaves(x):
        if hasattr(leaf, "copy_to_host_async"):
            leaf.copy_to_host_async()
    return x


def _fetched(x: Any) -> Any:
    if isinstance(x, Tracer) or (isinstance(x, Array) and x.aval.kind == "k"):
        return x
    return x.__array__() if hasattr(x, "__array__") else x


def device_get(x: PyTree) -> PyTree:
    """The pytree `x` with its arrays as read-only NumPy arrays. Keys and tracers stay."""
    with explicitly():
        return tree.tree_map(_fetched, copy_to_host_async(x))
