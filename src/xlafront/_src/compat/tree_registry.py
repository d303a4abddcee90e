"""The table of pytree node types, as libraries read it from `jax._src.tree_util._registry`."""

import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from xlafront._src.values import tree
from xlafront._src.values.tree_functions import flatten_one_level


@dataclasses.dataclass(frozen=True)
class Entry:
    """Takes apart and rebuilds the nodes of one type."""

    node_type: type

    def to_iter(self, node: object) -> tuple[Iterable[Any], Hashable]:
        return flatten_one_level(node)

    def from_iter(self, static: Any, children: Iterable[Any]) -> Any:
        children = list(children)
        data = self.node_type, list(static) if self.node_type is dict else static
        slots = [tree.LEAF] * len(children)
        return tree.LEAF.from_node_data_and_children(tree.registry, data, slots).unflatten(children)


class Registry(Mapping[type, Entry]):
    def __getitem__(self, node_type: type) -> Entry:
        if node_type not in tree.node_types:
            raise KeyError(node_type)
        return Entry(node_type)

    def __contains__(self, node_type: object) -> bool:
        return node_type in tree.node_types

    def __iter__(self) -> Iterator[type]:
        return iter(tree.node_types)

    def __len__(self) -> int:
        return len(tree.node_types)
