"""Pytree nodes that record a shape of their own, which `vmap` has to keep in step."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from xlafront._src.values import tree


class ShapedNode:
    """A node whose leading axes are those of all its leaves, such as a batch of sparse arrays.

    Both methods change only what the node records. They raise for an axis that cannot be mapped.
    """

    def _without_axis(self, axis: int) -> Self:
        raise NotImplementedError

    def _with_axis(self, axis: int, size: int) -> Self:
        raise NotImplementedError


def are_in_use() -> bool:
    """Looking for such nodes takes a second pass over a tree, which most programs are spared."""
    return bool(ShapedNode.__subclasses__())


def relabelled(
    value: Any, axes: Sequence[int | None], change: Callable[[ShapedNode, int], ShapedNode]
) -> Any:
    """`value` with `change` applied to each node whose leaves all have one of the `axes`."""
    nodes, outer = tree.flatten(value, lambda x: isinstance(x, ShapedNode))
    position, is_changed = 0, False
    for i, node in enumerate(nodes):
        count = len(tree.leaves(node)) if isinstance(node, ShapedNode) else 1
        first, *others = axes[position : position + count]
        position += count
        if isinstance(node, ShapedNode) and first is not None and set(others) <= {first}:
            nodes[i], is_changed = change(node, first), True
    return outer.unflatten(nodes) if is_changed else value
