"""Dataclass nodes with `init=False` fields that only an assignment can set.

jaxlib rebuilds a dataclass by calling it, which would reset such a field. Here its value joins the
static data once it differs from the default.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from xlafront._src.base.source import warn
from xlafront._src.values import tree
from xlafront._src.values.array import Array


def assigned_fields(nodetype: Any, drop_fields: Sequence[str]) -> dict[str, object]:
    """Their defaults, by name. A field that may be derived, or a cache, must start afresh."""
    params = nodetype.__dataclass_params__
    if params.frozen or not params.init or hasattr(nodetype, "__post_init__"):
        return {}
    return {
        field.name: field.default
        for field in dataclasses.fields(nodetype)
        if not (field.init or field.name in drop_fields or field.name.startswith("_"))
        and field.compare
        and field.default_factory is dataclasses.MISSING
    }


def _can_be_static(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return not any(isinstance(x, Array) for x in tree.leaves(value))  # Tracers have a hash.


def _changed(node: object, defaults: dict[str, object]) -> Iterator[tuple[str, object]]:
    for name, default in defaults.items():
        value = getattr(node, name, default)
        if value is default:
            continue
        if not _can_be_static(value):
            warn(
                f"{type(node).__name__}.{name} has init=False and an unhashable value, so it is "
                "reset when the node is rebuilt. If that is right, name it in drop_fields."
            )
        elif value != default:
            yield name, value


def register_keeping(
    nodetype: type, data: tuple[str, ...], meta: tuple[str, ...], defaults: dict[str, object]
) -> None:
    """The static data is the values of `meta`, then a (name, value) pair per changed field."""
    keys = [tree.GetAttrKey(name) for name in data]

    def flatten(node: object) -> tuple[list[object], tuple[object, ...]]:
        static = (*[getattr(node, name) for name in meta], *_changed(node, defaults))
        return [getattr(node, name) for name in data], static

    def flatten_with_keys(node: object) -> tuple[list[tuple[object, object]], tuple[object, ...]]:
        children, static = flatten(node)
        return list(zip(keys, children, strict=True)), static

    def unflatten(static: tuple[Any, ...], children: Iterable[object]) -> object:
        node = nodetype(**dict(zip((*data, *meta), (*children, *static), strict=False)))
        for name, value in static[len(meta) :]:
            setattr(node, name, value)
        return node

    tree.register_node(nodetype, flatten, unflatten, flatten_with_keys)
