"""Registering users' classes as pytree nodes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xlafront._src.values import tree
from xlafront._src.values.assigned_fields import assigned_fields, register_keeping

Class = TypeVar("Class", bound=type)
Function = Callable[..., Any]


def register_pytree_node(
    nodetype: type,
    flatten_func: Function,
    unflatten_func: Function,
    flatten_with_keys_func: Function | None = None,
) -> None:
    """Make a class a pytree node, so that transformations look inside its instances.

    Args:
        nodetype: the class. Its subclasses are not registered with it.
        flatten_func: takes a node, and returns `(children, static)`. The static data becomes part
            of the structure, so it must be hashable.
        unflatten_func: takes `(static, children)`, and returns a node. The children may be tracers
            or any other objects.
        flatten_with_keys_func: like `flatten_func`, with each child as a pair (key, child).
    """
    tree.register_node(nodetype, flatten_func, unflatten_func, flatten_with_keys_func)


def register_pytree_with_keys(
    nodetype: type,
    flatten_with_keys: Function,
    unflatten_func: Function,
    flatten_func: Function | None = None,
) -> None:
    """`register_pytree_node`, for a class that names its children in paths.

    Args:
        nodetype: the class.
        flatten_with_keys: takes a node, and returns its (key, child) pairs and its static data.
        unflatten_func: takes `(static, children)`, and returns a node.
        flatten_func: a quicker way to the same children without their keys, if there is one.
    """

    def without_keys(node: Any) -> tuple[list[Any], Any]:
        keyed, static = flatten_with_keys(node)
        return [child for _, child in keyed], static

    tree.register_node(nodetype, flatten_func or without_keys, unflatten_func, flatten_with_keys)


def register_pytree_node_class(cls: Class) -> Class:
    """Decorator that makes the class `cls` a pytree node, and returns it.

    The class needs a method `tree_flatten()` that returns `(children, static)`, and a class method
    `tree_unflatten(static, children)`.
    """
    methods: Any = cls
    tree.register_node(cls, methods.tree_flatten, methods.tree_unflatten)
    return cls


def register_pytree_with_keys_class(cls: Class) -> Class:
    """Decorator that makes the class `cls` a pytree node with named children, and returns it.

    The class needs a method `tree_flatten_with_keys()` that returns (key, child) pairs and static
    data, and a class method `tree_unflatten(static, children)`.
    """
    methods: Any = cls
    plain = getattr(cls, "tree_flatten", None)
    register_pytree_with_keys(cls, methods.tree_flatten_with_keys, methods.tree_unflatten, plain)
    return cls


def register_static(cls: Class) -> Class:
    """Decorator that makes instances of `cls` part of the structure. They must be hashable."""
    register_pytree_with_keys(cls, lambda node: ((), node), lambda node, _: node)
    return cls


def static(**kwargs: Any) -> Any:
    """A `dataclasses.field(**kwargs)` that `register_dataclass` keeps in the structure."""
    metadata = {**(kwargs.pop("metadata", None) or {}), "static": True}
    return dataclasses.field(metadata=metadata, **kwargs)


def register_dataclass(
    nodetype: Class,
    data_fields: Sequence[str] | None = None,
    meta_fields: Sequence[str] | None = None,
    drop_fields: Sequence[str] = (),
) -> Class:
    """Make a dataclass a pytree node. It can serve as a decorator.

    A field with `init=False` is never a child. A value that you assign to it is static, unless the
    field is private, has `compare=False` or a `default_factory`, or the class is frozen or has a
    `__post_init__`. Those fields start afresh when a node is rebuilt.

    Args:
        nodetype: a dataclass, or any class whose constructor takes the fields by name.
        data_fields, meta_fields: the names of the children, and of the static fields, whose values
            must be hashable. Give both or neither. By default, the static fields are those declared
            with `tree.static`.
        drop_fields: fields to leave out, which get their defaults when a node is rebuilt.

    Returns:
        `nodetype`.

    Example:
        >>> import dataclasses
        >>> @xf.tree_util.register_dataclass
        ... @dataclasses.dataclass
        ... class Layer:
        ...     weight: float
        ...     name: str = xf.tree.static()
        >>> xf.tree.map(lambda x: 2 * x, Layer(1.5, "first"))
        Layer(weight=3.0, name='first')
    """
    if (data_fields is None) != (meta_fields is None):
        raise TypeError("register_dataclass takes both data_fields and meta_fields, or neither.")
    is_dataclass = dataclasses.is_dataclass(nodetype)
    declared = dataclasses.fields(nodetype) if is_dataclass else ()
    fields = [field for field in declared if field.init and field.name not in drop_fields]
    if data_fields is None or meta_fields is None:
        if not is_dataclass:
            raise TypeError(f"{nodetype} is not a dataclass, so name data_fields and meta_fields.")
        meta_fields = [field.name for field in fields if field.metadata.get("static")]
        data_fields = [field.name for field in fields if field.name not in meta_fields]
    listed, expected = [*data_fields, *meta_fields], [field.name for field in fields]
    if len(set(listed)) < len(listed) or (is_dataclass and set(listed) != set(expected)):
        raise ValueError(
            f"data_fields and meta_fields must name each of the fields {expected} of "
            f"{nodetype.__name__} once, got {listed}."
        )
    if is_dataclass and (assigned := assigned_fields(nodetype, drop_fields)):
        register_keeping(nodetype, tuple(data_fields), tuple(meta_fields), assigned)
    else:
        tree.registry.register_dataclass_node(nodetype, list(data_fields), list(meta_fields))
        tree.node_types.add(nodetype)
    return nodetype
