"""The public functions on pytrees, beyond the few that the tracer itself needs."""

import builtins
import functools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from xlafront._src.base import tree as trees
from xlafront._src.base.tree import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey, registry

KeyEntry = TypeVar("KeyEntry", bound=Hashable)
KeyPath = tuple[KeyEntry, ...]
IsLeaf = Callable[..., bool] | None

_UNSET: Any = object()
_KEY_FIELDS = {SequenceKey: "idx", DictKey: "key", GetAttrKey: "name", FlattenedIndexKey: "key"}


def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], Any]:
    """The leaves of a pytree, and its structure."""
    return trees.flatten(tree, is_leaf)


def unflatten(treedef: Any, leaves: Iterable[Any]) -> Any:
    """The pytree with this structure and these leaves."""
    return treedef.unflatten(leaves)


def flatten_with_path(
    tree: Any, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> tuple[list[tuple[Any, Any]], Any]:
    """`flatten`, with each leaf as a pair (path, leaf)."""
    if is_leaf is None:
        return trees.flatten_with_path(tree)
    return trees.flatten_with_path(
        tree, is_leaf if is_leaf_takes_path else lambda _, node: is_leaf(node)
    )


def leaves_with_path(
    tree: Any, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> list[tuple[Any, Any]]:
    """A pair (path, leaf) for each leaf."""
    return flatten_with_path(tree, is_leaf, is_leaf_takes_path)[0]


def map_with_path(
    f: Callable[..., Any],
    tree: Any,
    *rest: Any,
    is_leaf: IsLeaf = None,
    is_leaf_takes_path: bool = False,
) -> Any:
    """`map`, where `f` gets each leaf's path as its first argument."""
    keyed, treedef = flatten_with_path(tree, is_leaf, is_leaf_takes_path)
    others = [treedef.flatten_up_to(other) for other in rest]
    return treedef.unflatten([f(*pair, *more) for pair, *more in zip(keyed, *others, strict=True)])


def bare_key(key: Any) -> Any:
    """The index, key or name that an entry of a path holds."""
    return getattr(key, _KEY_FIELDS[type(key)]) if type(key) in _KEY_FIELDS else key


def keystr(keys: Iterable[Any], *, simple: bool = False, separator: str = "") -> str:
    """A path as text: `['w'][0]`, or with `simple`, the bare keys."""
    return separator.join(str(bare_key(key) if simple else key) for key in keys)


def all(tree: Any, *, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf is true."""
    return builtins.all(trees.leaves(tree, is_leaf))


def reduce(
    function: Callable[[Any, Any], Any],
    tree: Any,
    initializer: Any = _UNSET,
    is_leaf: IsLeaf = None,
) -> Any:
    """Fold the leaves from the left."""
    start = () if initializer is _UNSET else (initializer,)
    return functools.reduce(function, trees.leaves(tree, is_leaf), *start)


def reduce_associative(
    operation: Callable[[Any, Any], Any],
    tree: Any,
    *,
    identity: Any = _UNSET,
    is_leaf: IsLeaf = None,
) -> Any:
    """Combine the leaves as a balanced tree, whose depth is logarithmic in their number."""

    def combine(items: list[Any]) -> Any:
        half = len(items) // 2
        return operation(combine(items[:half]), combine(items[half:])) if half else items[0]

    if items := trees.leaves(tree, is_leaf):
        return combine(items)
    if identity is _UNSET:
        raise TypeError("reduce_associative needs an identity for a tree without leaves.")
    return identity


def broadcast(prefix_tree: Any, full_tree: Any, is_leaf: IsLeaf = None) -> Any:
    """The structure of `full_tree`, with each leaf taken from the prefix above it."""
    fill = lambda leaf, subtree: trees.tree_map(lambda _: leaf, subtree)
    return trees.tree_map(fill, prefix_tree, full_tree, is_leaf=is_leaf)


def transpose(outer_treedef: Any, inner_treedef: Any, pytree_to_transpose: Any) -> Any:
    """Turn an outer tree of inner trees inside out. An inner structure of None is inferred."""
    leaves, found = trees.flatten(pytree_to_transpose)
    if inner_treedef is None:
        inner_treedef = trees.structure(outer_treedef.flatten_up_to(pytree_to_transpose)[0])
    width = inner_treedef.num_leaves
    if len(leaves) != outer_treedef.num_leaves * width:
        raise TypeError(
            f"Expected the structure {outer_treedef.compose(inner_treedef)}, got {found}."
        )
    return inner_treedef.unflatten(outer_treedef.unflatten(leaves[i::width]) for i in range(width))


def all_leaves(iterable: Iterable[Any], is_leaf: IsLeaf = None) -> bool:
    """Whether every item is a leaf."""
    return builtins.all(trees.structure(item, is_leaf) == trees.LEAF for item in iterable)


def _one_level(flattened: Any, tree: Any) -> tuple[Iterable[Any], Hashable]:
    if flattened is None:
        raise ValueError(f"A {type(tree).__name__} is a leaf, so it has no children.")
    return flattened


def flatten_one_level(tree: Any) -> tuple[Iterable[Any], Hashable]:
    """The children of a node, and its static data."""
    return _one_level(registry.flatten_one_level(tree), tree)


def flatten_one_level_with_keys(tree: Any) -> tuple[Iterable[Any], Hashable]:
    """The (key, child) pairs of a node, and its static data."""
    return _one_level(registry.flatten_one_level_with_keys(tree), tree)


def is_tree_node(typ: type) -> bool:
    """Whether instances of a type are nodes, and not leaves."""
    return typ in trees.node_types or (issubclass(typ, tuple) and hasattr(typ, "_fields"))


def treedef_children(treedef: Any) -> list[Any]:
    """The structures of the root's children."""
    return treedef.children()


def treedef_is_leaf(treedef: Any) -> bool:
    """Whether a structure is a single node without children."""
    return treedef.num_nodes == 1


def treedef_tuple(treedefs: Iterable[Any]) -> Any:
    """The structure of a tuple whose items have the given structures."""
    return trees.tuple_structure(treedefs)
