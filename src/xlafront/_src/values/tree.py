"""Pytrees, on a private instance of jaxlib's C++ registry."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any

from xlafront._src.base.tracebacks import with_line
from xlafront._src.runtime import xla

if TYPE_CHECKING:
    from xlafront._src.runtime.xla_classes import (
        DictKey as DictKey,
        FlattenedIndexKey as FlattenedIndexKey,
        GetAttrKey as GetAttrKey,
        PyTreeDef as PyTreeDef,
        SequenceKey as SequenceKey,
    )
else:
    PyTreeDef = xla.pytree.PyTreeDef
    SequenceKey = xla.pytree.SequenceKey
    DictKey = xla.pytree.DictKey
    GetAttrKey = xla.pytree.GetAttrKey
    FlattenedIndexKey = xla.pytree.FlattenedIndexKey

registry = xla.pytree.PyTreeRegistry()
# Pickle finds a treedef's registry by these names.
registry.__module__, registry.__name__ = __name__, "registry"

LEAF = registry.flatten(0)[1]
node_types: set[type] = {tuple, list, dict, type(None)}

_NEXT_NODES = (False,) * 100
_NESTED: Any = ()
for _ in range(140):
    _NESTED = (_NESTED,)


def _depth_alarms() -> Iterator[Iterable[bool]]:
    """A verdict for each node that is visited: False until the stack is nearly full, then True.

    At the recursion limit, jaxlib's walk hangs or leaves the interpreter unable to make calls, so
    it must be stopped earlier. `isinstance` recurses into nested tuples, which is the cheapest way
    to show that there is room for more.
    """
    yield _NEXT_NODES
    try:
        while not isinstance(None, _NESTED):
            yield _NEXT_NODES
    except RecursionError:
        yield itertools.repeat(True)


def _too_deep() -> RecursionError:
    return RecursionError(
        "This pytree contains itself, or nests about as deep as Python's recursion limit. Look "
        "for a container that refers back to its parent."
    )


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Any]:
    alarms = itertools.chain.from_iterable(_depth_alarms())
    if is_leaf is None:  # `next(alarms, node)` runs no Python code.
        result = registry.flatten(tree, MethodType(next, alarms))
    else:
        result = registry.flatten(tree, lambda node: next(alarms) or is_leaf(node))
    if next(alarms):
        raise _too_deep()
    return result


def flatten_with_path(
    tree: Any, is_leaf: Callable[[Any, Any], bool] = lambda path, node: False
) -> tuple[list[Any], Any]:
    alarms = itertools.chain.from_iterable(_depth_alarms())
    result = registry.flatten_with_path(tree, lambda *args: next(alarms) or is_leaf(*args))
    if next(alarms):
        raise _too_deep()
    return result


def register_node(
    node_type: type,
    to_children: Callable[..., Any],
    from_children: Callable[..., Any],
    to_keyed_children: Callable[..., Any] | None = None,
) -> None:
    registry.register_node(node_type, to_children, from_children, to_keyed_children)
    node_types.add(node_type)


def _register_mapping(
    node_type: type, ordered_keys: Callable[..., Iterable[Any]], empty: Callable[[Any], Any]
) -> None:
    def to_children(mapping: Any) -> tuple[list[Any], Any]:
        keys = tuple(ordered_keys(mapping))
        return [mapping[key] for key in keys], (getattr(mapping, "default_factory", None), keys)

    def to_keyed_children(mapping: Any) -> tuple[list[Any], Any]:
        children, static = to_children(mapping)
        return list(zip(map(DictKey, static[1]), children, strict=True)), static

    def from_children(static: Any, children: Iterable[Any]) -> Any:
        mapping = empty(static[0])
        mapping.update(zip(static[1], children, strict=True))
        return mapping

    register_node(node_type, to_children, from_children, to_keyed_children)


_register_mapping(collections.OrderedDict, iter, lambda _: collections.OrderedDict())
_register_mapping(collections.defaultdict, sorted, collections.defaultdict)


def leaves(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> list[Any]:
    """A list of the leaves of `tree`, in order. `is_leaf` is as for `flatten`."""
    return flatten(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> PyTreeDef:
    """The `PyTreeDef` of `tree`: all but its leaves. `is_leaf` is as for `flatten`."""
    return flatten(tree, is_leaf)[1]


def tree_map(
    f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: Callable[[Any], bool] | None = None
) -> Any:
    """Apply a function to each leaf of a pytree.

    Args:
        f: takes a leaf of `tree`, and then what each of `rest` has in that place.
        tree: the pytree that gives the result its structure.
        *rest: pytrees of that structure, which may have whole subtrees where `tree` has leaves.
        is_leaf: says of a node of `tree` whether to treat it as a leaf.

    Returns:
        A pytree like `tree`, of the results of `f`.

    Example:
        >>> xf.tree.map(lambda x, y: x + y, {"a": 1, "b": [2, 3]}, {"a": 10, "b": [20, 30]})
        {'a': 11, 'b': [22, 33]}
    """
    first, treedef = flatten(tree, is_leaf)
    if not rest:
        return treedef.unflatten([f(leaf) for leaf in first])
    try:
        others = [treedef.flatten_up_to(other) for other in rest]
    except ValueError:
        for position, other in enumerate(rest, 2):
            if problem := mismatch(tree, other, prefix=True, is_leaf=is_leaf):
                raise with_line(
                    ValueError(
                        f"tree.map: tree 1 and tree {position} differ in structure: {problem}."
                    )
                ) from None
        raise
    if len(others) == 1:
        return treedef.unflatten([f(x, y) for x, y in zip(first, others[0], strict=True)])
    return treedef.unflatten([f(*group) for group in zip(first, *others, strict=True)])


def leaf_paths(treedef: Any) -> list[str]:
    """`['encoder'][2]` for each leaf. Meant for error messages: it rebuilds the tree."""
    try:
        keyed = registry.flatten_with_path(treedef.unflatten(range(treedef.num_leaves)))[0]
    except Exception:  # A custom node may refuse integers as its children.
        keyed = []
    if len(keyed) != treedef.num_leaves:
        return [f"<leaf {position}>" for position in range(treedef.num_leaves)]
    return ["".join(map(str, path)) for path, _ in keyed]


def _summary(node: Any, children: Sequence[Any] | None) -> str:
    if children is None:
        return "a leaf"
    if node is None:
        return "None"
    return f"a {type(node).__name__} of {len(children)}"


def _brief(items: Iterable[Any]) -> str:
    texts = sorted(map(str, items))
    return ", ".join(texts[:4]) + (f" and {len(texts) - 4} more" if len(texts) > 4 else "")


def mismatch(
    first: Any, second: Any, *, prefix: bool = False, is_leaf: Callable[[Any], bool] | None = None
) -> str | None:
    """Describe the first place where two pytrees differ in structure, in one short clause.

    With `prefix`, a leaf of `first` matches any subtree of `second`.
    """
    pending = [("", first, second)]
    while pending:
        path, a, b = pending.pop()
        level_a: Any = None if is_leaf and is_leaf(a) else registry.flatten_one_level_with_keys(a)
        level_b: Any = registry.flatten_one_level_with_keys(b)
        if level_a is None and (prefix or level_b is None):
            continue
        where = f"at {path}" if path else "at the top"
        items_a, items_b = (level and list(level[0]) for level in (level_a, level_b))
        if items_a is None or items_b is None or type(a) is not type(b):
            return f"{where}, {_summary(a, items_a)} against {_summary(b, items_b)}"
        keys_a, keys_b = ({str(key) for key, _ in items} for items in (items_a, items_b))
        if isinstance(a, dict) and keys_a != keys_b:
            extras = ("first", keys_a - keys_b), ("second", keys_b - keys_a)
            said = [f"only the {side} dict has {_brief(keys)}" for side, keys in extras if keys]
            return f"{where}, {' and '.join(said)}"
        if len(items_a) != len(items_b):
            return f"{where}, {_summary(a, items_a)} against {_summary(b, items_b)}"
        if level_a[1] != level_b[1]:
            return (
                f"{where}, the static data of two {type(a).__name__} nodes differs: "
                f"{level_a[1]!r:.120} against {level_b[1]!r:.120}"
            )
        pairs = zip(items_a, items_b, strict=True)
        pending += reversed([(f"{path}{key}", x, y) for (key, x), (_, y) in pairs])
    return None


def structure_mismatch(first: Any, second: Any) -> str:
    """`mismatch` for two treedefs that are known to differ."""
    a, b = (treedef.unflatten([0] * treedef.num_leaves) for treedef in (first, second))
    return mismatch(a, b) or f"{first!s:.200} against {second!s:.200}"


def broadcast_prefix(
    prefix: Any, treedef: Any, what: str, is_leaf: Callable[[Any], bool] = lambda x: x is None
) -> list[Any]:
    """One entry of `prefix` per leaf of `treedef`. `what` names the prefix in the error."""
    entries, outline = flatten(prefix, is_leaf)
    if outline == LEAF:
        return entries * treedef.num_leaves
    full = treedef.unflatten([0] * treedef.num_leaves)
    try:
        subtrees = outline.flatten_up_to(full)
    except ValueError as error:
        problem = mismatch(prefix, full, prefix=True, is_leaf=is_leaf) or str(error)[:200]
        raise ValueError(f"{what} must be a tree prefix of the value: {problem}.") from None
    pairs = zip(entries, subtrees, strict=True)
    return [entry for entry, subtree in pairs for _ in leaves(subtree)]


def tuple_structure(treedefs: Iterable[Any]) -> Any:
    """The treedef of a tuple of trees."""
    return xla.pytree.treedef_tuple(registry, list(treedefs))
