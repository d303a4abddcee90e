"""Recognizing a program that has been traced before, by what its equations compute."""

from collections.abc import Hashable
from typing import Any

from xlafront._src.base.caches import Cache
from xlafront._src.base.config import local
from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var
from xlafront._src.core.primitive import Holds, Primitive
from xlafront._src.core.stage import memoized

_tokens: Cache[Hashable, object] = Cache(512)


@memoized
def structure_of(jaxpr: Jaxpr) -> object | None:
    """A token that only programs with the same lowering share.

    It is None for a program with an opaque operation, such as a callback: no cache may keep that.
    """
    if not all(map(_may_be_kept, jaxpr.primitives)):
        return None
    numbers: dict[Any, int] = {var: i for i, var in enumerate(jaxpr.invars)}

    def name(atom: Any) -> Hashable:
        return numbers[atom] if isinstance(atom, Var) else (atom.aval, atom._known().tobytes())

    parts: list[Hashable] = [*jaxpr.in_avals]
    for eqn in jaxpr.eqns:
        parts.append((eqn.primitive, _params(eqn), _location(eqn), *map(name, eqn.invars)))
        for var in eqn.outvars:
            numbers[var] = len(numbers)
            parts.append(var.aval)
    key = (*parts, *map(name, jaxpr.outvars))
    return _tokens.get(key) or _tokens.put(key, object())


def _may_be_kept(primitive: Primitive) -> bool:
    """Whether its parameters, apart from jaxprs and rules, are plain values."""
    return not primitive.opaque or primitive.holds not in (None, Holds.DEFINITION)


def _params(eqn: Eqn) -> Hashable:
    items = eqn.params.items()
    if eqn.primitive.holds is Holds.CALL:  # Its functions, such as custom rules, only transform it.
        return tuple([(name, _value(value)) for name, value in items if not callable(value)])
    return tuple([(name, _value(value)) for name, value in items])


def _value(value: Any) -> Hashable:
    if isinstance(value, Jaxpr):
        return structure_of(value)
    if type(value) is tuple:
        return tuple(map(_value, value))
    return repr(value) if isinstance(value, (float, complex)) else value  # Zeros have signs.


def _location(eqn: Eqn) -> Hashable:
    """As much as the compilation caches take notice of."""
    if eqn.source is None:
        return None
    return (
        eqn.source[:3]
        if local.settings.compilation_cache_include_metadata_in_key
        else eqn.source[2]
    )
