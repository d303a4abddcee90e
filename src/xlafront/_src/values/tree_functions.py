"""The public functions on pytrees, beyond the few that the tracer itself needs."""

import builtins
import functools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from xlafront._src.values import tree as trees
from xlafront._src.values.tree import (
    DictKey,
    FlattenedIndexKey,
    GetAttrKey,
    PyTreeDef,
    SequenceKey,
    registry,
)

KeyEntry = TypeVar("KeyEntry", bound=Hashable)
KeyPath = tuple[KeyEntry, ...]
IsLeaf = Callable[..., bool] | None

_UNSET: Any = object()
_KEY_FIELDS = {SequenceKey: "idx", DictKey: "key", GetAttrKey: "name", FlattenedIndexKey: "key"}


def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], PyTreeDef]:
    """Take a pytree apart into its leaves and its structure.

    Args:
        tree: nested tuples, lists, dicts and registered classes. Dicts are read in the order of
            their sorted keys, and None is a node without leaves.
        is_leaf: says of a node whether to treat it as a leaf.

    Returns:
        `(leaves, treedef)`: a list, and a `PyTreeDef` that `unflatten` takes.

    Example:
        >>> leaves, treedef = xf.tree.flatten({"b": (2, None), "a": 1})
        >>> leaves, xf.tree.unflatten(treedef, ["x", "y"])
        ([1, 2], {'a': 'x', 'b': ('y', None)})
    """
    return trees.flatten(tree, is_leaf)


def unflatten(treedef: Any, leaves: Iterable[Any]) -> Any:
    """The pytree that has the structure `treedef` and these `leaves`: the inverse of `flatten`."""
    return treedef.unflatten(leaves)


def flatten_with_path(
    tree: Any, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> tuple[list[tuple[Any, Any]], PyTreeDef]:
    """`flatten`, with the path to each leaf.

    Args:
        tree: a pytree.
        is_leaf: says of a node whether to treat it as a leaf.
        is_leaf_takes_path: call it as `is_leaf(path, node)`.

    Returns:
        A list of (path, leaf), and the structure. A path is a tuple of keys, which `keystr` prints.
    """
    if is_leaf is None:
        return trees.flatten_with_path(tree)
    return trees.flatten_with_path(
        tree, is_leaf if is_leaf_takes_path else lambda _, node: is_leaf(node)
    )


def leaves_with_path(
    tree: Any, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> list[tuple[Any, Any]]:
    """The leaves of a pytree, each with its path.

    Args:
        tree, is_leaf, is_leaf_takes_path: as for `flatten_with_path`.

    Returns:
        A list of (path, leaf).
    """
    return flatten_with_path(tree, is_leaf, is_leaf_takes_path)[0]


def map_with_path(
    f: Callable[..., Any],
    tree: Any,
    *rest: Any,
    is_leaf: IsLeaf = None,
    is_leaf_takes_path: bool = False,
) -> Any:
    """`map`, where `f` gets each leaf's path as its first argument.

    Args:
        f: takes a path, a leaf of `tree`, and then what each of `rest` has in that place.
        tree, *rest: as for `map`.
        is_leaf, is_leaf_takes_path: as for `flatten_with_path`.

    Returns:
        A pytree like `tree`, of the results of `f`.

    Example:
        >>> xf.tree.map_with_path(lambda path, _: xf.tree_util.keystr(path), {"w": [1, 2]})
        {'w': ["['w'][0]", "['w'][1]"]}
    """
    keyed, treedef = flatten_with_path(tree, is_leaf, is_leaf_takes_path)
    others = [treedef.flatten_up_to(other) for other in rest]
    return treedef.unflatten([f(*pair, *more) for pair, *more in zip(keyed, *others, strict=True)])


def bare_key(key: Any) -> Any:
    """The index, key or name that an entry of a path holds."""
    return getattr(key, _KEY_FIELDS[type(key)]) if type(key) in _KEY_FIELDS else key


def keystr(keys: Iterable[Any], *, simple: bool = False, separator: str = "") -> str:
    """A path as text.

    Args:
        keys: a path, as `flatten_with_path` gives it.
        simple: write the bare keys, without brackets, quotes and dots.
        separator: put between the keys.

    Returns:
        A string such as `['w'][0]`; or `w/0`, with `simple` and the separator "/".
    """
    return separator.join(str(bare_key(key) if simple else key) for key in keys)


def all(tree: Any, *, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf of `tree` is true. `is_leaf` is as for `flatten`."""
    return builtins.all(trees.leaves(tree, is_leaf))


def reduce(
    function: Callable[[Any, Any], Any],
    tree: Any,
    initializer: Any = _UNSET,
    is_leaf: IsLeaf = None,
) -> Any:
    """Fold the leaves of a pytree from the left.

    Args:
        function: takes the result so far and a leaf.
        tree: a pytree.
        initializer: the value to start from; by default the first leaf.
        is_leaf: says of a node whether to treat it as a leaf.

    Returns:
        The last result of `function`.
    """
    start = () if initializer is _UNSET else (initializer,)
    return functools.reduce(function, trees.leaves(tree, is_leaf), *start)


def reduce_associative(
    operation: Callable[[Any, Any], Any],
    tree: Any,
    *,
    identity: Any = _UNSET,
    is_leaf: IsLeaf = None,
) -> Any:
    """Combine the leaves as a balanced tree, whose depth is logarithmic in their number.

    Args:
        operation: an associative function of two leaves or results.
        tree: a pytree.
        identity: the result for a tree without leaves, which is otherwise refused.
        is_leaf: says of a node whether to treat it as a leaf.

    Returns:
        The combination of all leaves, in their order.
    """

    def combine(items: list[Any]) -> Any:
        half = len(items) // 2
        return operation(combine(items[:half]), combine(items[half:])) if half else items[0]

    if items := trees.leaves(tree, is_leaf):
        return combine(items)
    if identity is _UNSET:
        raise TypeError("reduce_associative needs an identity for a tree without leaves.")
    return identity


def broadcast(prefix_tree: Any, full_tree: Any, is_leaf: IsLeaf = None) -> Any:
    """Repeat each leaf of a tree prefix over the subtree that it stands for.

    Args:
        prefix_tree: like `full_tree`, but with leaves in place of some subtrees.
        full_tree: gives the result its structure.
        is_leaf: says of a node of `prefix_tree` whether to treat it as a leaf.

    Returns:
        A pytree like `full_tree`, with the leaves of `prefix_tree`.
    """
    fill = lambda leaf, subtree: trees.tree_map(lambda _: leaf, subtree)
    return trees.tree_map(fill, prefix_tree, full_tree, is_leaf=is_leaf)


def transpose(outer_treedef: Any, inner_treedef: Any, pytree_to_transpose: Any) -> Any:
    """Turn an outer tree of inner trees inside out.

    Args:
        outer_treedef: the outer structure.
        inner_treedef: the structure of each inner tree, or None to take that of the first.
        pytree_to_transpose: the tree of trees.

    Returns:
        An inner tree of outer trees.

    Example:
        >>> xf.tree.transpose(xf.tree.structure([0, 0]), None, [{"a": 1}, {"a": 2}])
        {'a': [1, 2]}
    """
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
    """Whether every item of `iterable` is a leaf. `is_leaf` is as for `flatten`."""
    return builtins.all(trees.structure(item, is_leaf) == trees.LEAF for item in iterable)


def _one_level(flattened: Any, tree: Any) -> tuple[Iterable[Any], Hashable]:
    if flattened is None:
        raise ValueError(f"A {type(tree).__name__} is a leaf, so it has no children.")
    return flattened


def flatten_one_level(tree: Any) -> tuple[Iterable[Any], Hashable]:
    """The children of the root of `tree`, and its static data. A leaf raises `ValueError`."""
    return _one_level(registry.flatten_one_level(tree), tree)


def flatten_one_level_with_keys(tree: Any) -> tuple[Iterable[Any], Hashable]:
    """The (key, child) pairs of the root of `tree`, and its static data."""
    return _one_level(registry.flatten_one_level_with_keys(tree), tree)


def is_tree_node(typ: type) -> bool:
    """Whether instances of the type `typ` are nodes, and not leaves."""
    return typ in trees.node_types or (issubclass(typ, tuple) and hasattr(typ, "_fields"))


def treedef_children(treedef: Any) -> list[PyTreeDef]:
    """A list of the structures of the children of the root of `treedef`."""
    return treedef.children()


def treedef_is_leaf(treedef: Any) -> bool:
    """Whether `treedef` is a single node without children: a leaf, None or an empty container."""
    return treedef.num_nodes == 1


def treedef_tuple(treedefs: Iterable[Any]) -> PyTreeDef:
    """The structure of a tuple whose items have the structures `treedefs`."""
    return trees.tuple_structure(treedefs)
