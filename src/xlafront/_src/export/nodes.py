"""Pytree structures in a stored export, and the names of custom nodes."""

import collections
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from xlafront._src.export.tables import Record
from xlafront._src.values import tree

T = TypeVar("T", bound=type)
_PLAIN = (object, type(None), tuple, list, dict)  # By their numbers. A leaf comes first.
_CUSTOM = len(_PLAIN)


class _Node(NamedTuple):
    kind: type
    name: str
    to_bytes: Callable[[Any], bytes]
    from_bytes: Callable[[bytes], Any]
    build: Callable[[Any, Sequence[Any]], Any] | None


_nodes: list[_Node] = []


def register_pytree_node_serialization(
    nodetype: T,
    *,
    serialized_name: str,
    serialize_auxdata: Callable[[Any], bytes],
    deserialize_auxdata: Callable[[bytes], Any],
    from_children: Callable[[Any, Sequence[Any]], Any] | None = None,
) -> T:
    """Let the arguments and the result of a stored export contain a custom pytree node.

    The process that loads the export registers a type by the same name.

    Args:
        nodetype: a class that is registered as a pytree node.
        serialized_name: what it is called in the stored bytes.
        serialize_auxdata, deserialize_auxdata: turn its static data into bytes, and back.
        from_children: builds one from its static data and its children. By default, that is done
            as for any pytree of the type.

    Returns:
        `nodetype`.
    """
    if from_children is None and nodetype not in tree.node_types:
        raise ValueError(
            f"Register {nodetype.__name__} as a pytree node first, or give from_children."
        )
    for node in _nodes:
        if nodetype is node.kind or serialized_name == node.name:
            raise ValueError(
                f"Duplicate serialization registration: {node.kind.__name__} is already stored as "
                f"{node.name!r}."
            )
    _nodes.append(
        _Node(nodetype, serialized_name, serialize_auxdata, deserialize_auxdata, from_children)
    )
    return nodetype


def register_namedtuple_serialization(nodetype: T, *, serialized_name: str) -> T:
    """Let a stored export's arguments and result contain a named tuple.

    Args:
        nodetype: the class of the named tuple.
        serialized_name: what it is called in the stored bytes, and in the process that loads them.

    Returns:
        `nodetype`.
    """
    if not (issubclass(nodetype, tuple) and hasattr(nodetype, "_fields")):
        raise ValueError(
            f"{nodetype.__name__} is no named tuple. Use register_pytree_node_serialization."
        )
    fields = list(nodetype._fields)

    def check_fields(data: bytes) -> None:
        if data and (stored := json.loads(data)) != fields:
            raise ValueError(
                f"The stored {serialized_name} has the fields {stored!r:.200}, but "
                f"{nodetype.__name__} has {fields}."
            )

    return register_pytree_node_serialization(
        nodetype,
        serialized_name=serialized_name,
        serialize_auxdata=lambda _: json.dumps(fields).encode(),
        deserialize_auxdata=check_fields,
        from_children=lambda _, children: nodetype(*children),
    )


def _string_keys(keys: Sequence[Any]) -> list[str]:
    if not all(isinstance(key, str) for key in keys):
        raise TypeError(f"The dictionaries of a stored export have string keys, got {keys!r:.80}.")
    return list(keys)


register_pytree_node_serialization(
    collections.OrderedDict,
    serialized_name="collections.OrderedDict",
    serialize_auxdata=lambda static: json.dumps(_string_keys(static[1])).encode(),
    deserialize_auxdata=lambda data: (None, tuple(json.loads(data))),
)


def tree_record(treedef: Any) -> Record:
    record: Record = {"children": list(map(tree_record, treedef.children()))}
    kind, static = treedef.node_data() or (object, ())
    if kind in _PLAIN:
        keys = _string_keys(static) if kind is dict else None
        return record | {"kind": _PLAIN.index(kind), "keys": keys}
    for node in _nodes:
        if node.kind is kind:
            if not isinstance(data := node.to_bytes(static), bytes | bytearray):
                raise ValueError(
                    f"serialize_auxdata of {node.name} must return bytes, got {data!r:.80}."
                )
            return record | {"kind": _CUSTOM, "node": node.name, "data": data}
    raise ValueError(
        f"Cannot serialize PyTreeDef containing an unregistered type `{kind.__name__}`. Use "
        "register_pytree_node_serialization or register_namedtuple_serialization."
    )


def tree_from(record: Record) -> Any:
    children, stored = list(map(tree_from, record["children"])), record["kind"]
    if stored == 0:
        return tree.LEAF
    kind: type
    static: Any
    if stored != _CUSTOM:
        kind, static = _PLAIN[stored], list(record["keys"]) if _PLAIN[stored] is dict else None
    else:
        node = next((node for node in _nodes if node.name == record["node"]), None)
        if node is None:
            raise ValueError(
                f"Cannot deserialize a PyTreeDef containing an unregistered type "
                f"`{record['node']}`. Register a type by that name first, as its writer did."
            )
        kind, static = node.kind, node.from_bytes(record["data"])
        if node.build is not None:
            parts = [child.unflatten([0] * child.num_leaves) for child in children]
            return tree.structure(node.build(static, parts))
    if (kind is dict and len(static) != len(children)) or (kind is type(None) and children):
        raise IndexError
    return tree.LEAF.from_node_data_and_children(tree.registry, (kind, static), children)
