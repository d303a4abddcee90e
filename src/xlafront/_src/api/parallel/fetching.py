"""Waiting for pytrees of arrays, and bringing them to the host."""

from typing import Any

from xlafront._src.base.generics import PyTree, T
from xlafront._src.core.trace import Tracer
from xlafront._src.values import tree
from xlafront._src.values.array import Array


def _call_on_leaves(method: str, x: Any) -> Any:
    for leaf in tree.leaves(x):
        if hasattr(leaf, method):
            getattr(leaf, method)()
    return x


def block_until_ready(x: T) -> T:
    """Wait until every array in the pytree `x` has been computed, and return `x`."""
    return _call_on_leaves("block_until_ready", x)


def copy_to_host_async(x: T) -> T:
    """Start copying every array in the pytree `x` to the host, and return `x`."""
    return _call_on_leaves("copy_to_host_async", x)


def _fetched(x: Any) -> Any:
    if isinstance(x, Tracer) or (isinstance(x, Array) and x.aval.kind == "k"):
        return x
    return x.__array__() if hasattr(x, "__array__") else x


def device_get(x: PyTree) -> PyTree:
    """The pytree `x` with its arrays as read-only NumPy arrays. Keys and tracers stay."""
    return tree.tree_map(_fetched, copy_to_host_async(x))
