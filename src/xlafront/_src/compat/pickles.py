"""What the arrays, keys and types that JAX has pickled are rebuilt by."""

from collections.abc import Callable
from typing import Any

from xlafront._src.library.random.keys import wrap_key_data
from xlafront._src.values.array import Array, ConcreteArray
from xlafront._src.values.convert import from_numpy
from xlafront._src.values.mesh import PartitionSpec
from xlafront._src.values.types import ShapeDtypeStruct


def reconstruct_array(
    make: Callable[..., Any], args: tuple[Any, ...], state: Any, type_fields: dict[str, Any]
) -> ConcreteArray:
    """The first three arguments are NumPy's own recipe for the value."""
    value = make(*args)
    value.__setstate__(state)
    return from_numpy(value, weak_type=type_fields.get("weak_type", False))


class PRNGImpl(tuple[Any, ...]):
    """JAX's description of a generator: a shape, four functions, its name, and more."""

    def __new__(cls, *fields: Any) -> "PRNGImpl":
        return super().__new__(cls, fields)


class _AllKeys(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Array) and instance.aval.kind == "k"


class PRNGKeyArray(ConcreteArray, metaclass=_AllKeys):
    """Recognises keys. Pickle makes an empty one, which its state turns into an ordinary key."""

    __slots__ = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        key: Any = wrap_key_data(state["_base_array"], impl=state["_impl"][5])
        ConcreteArray.__init__(self, key.aval, key._form, key._buffer, key._host)
        self.__class__ = ConcreteArray  # type: ignore[assignment]


def _new_spec(cls: type[PartitionSpec], /, *partitions: Any, **fields: Any) -> PartitionSpec:
    """JAX's pickles call `__new__` alone, and are the only callers that give it `fields`."""
    spec = object.__new__(cls)
    if fields:
        PartitionSpec.__init__(spec, *partitions, **{k: x for k, x in fields.items() if x})
    return spec


def _set_struct(struct: ShapeDtypeStruct, state: tuple[None, dict[str, Any]]) -> None:
    """The state has the slots of our class, or those of JAX's, where `_dll` is the layout."""
    slots = state[1]
    sharding = slots.get("_format") or slots.get("sharding") or slots.get("_sharding")
    for name in "_dll", "manual_axis_type", "is_ref":
        if slots.get(name):
            raise NotImplementedError(f"xlafront cannot load a ShapeDtypeStruct that has {name}.")
    ShapeDtypeStruct.__init__(
        struct, slots["shape"], slots["dtype"], sharding=sharding, weak_type=slots["weak_type"]
    )


ATTRIBUTES: dict[type, dict[str, Any]] = {
    PartitionSpec: {"__new__": staticmethod(_new_spec)},
    ShapeDtypeStruct: {"__setstate__": _set_struct},
}
