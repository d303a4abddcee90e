"""Recognizing a program that has been traced before, by what its equations compute."""

from collections.abc import Hashable, Sequence
from typing import Any

from xlafront._src.base.caches import Cache
from xlafront._src.base.config import local
from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var
from xlafront._src.core.primitive import Holds, Primitive
from xlafront._src.core.stage import Closure, memoized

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


def as_before(body: Closure) -> Closure:
    """`body`, with an earlier jaxpr of the current trace in place of its own if they are the same.

    Passes remember their results on a jaxpr, so a layer that is applied many times is then
    differentiated and lowered once. Its Python still runs each time, and sees its current closure.
    """
    trace, jaxpr = local.trace, body.jaxpr
    if trace.parent is None:  # The root trace never ends, and would keep every program.
        return body
    key = (len(jaxpr.eqns), *jaxpr.in_avals)
    earlier = trace.bodies.get(key)
    if earlier is not None and _is_same_program(earlier, jaxpr):
        return Closure(earlier, body.consts)
    trace.bodies[key] = jaxpr
    return body


def _is_same_program(old: Jaxpr, new: Jaxpr) -> bool:
    """Stricter than `structure_of`: derivative rules and source lines must be the same too."""
    if old.in_avals != new.in_avals or len(old.eqns) != len(new.eqns):
        return False
    renamed: dict[Any, Any] = dict(zip(new.invars, old.invars, strict=True))

    def are_same_atoms(olds: Sequence[Any], news: Sequence[Any]) -> bool:
        if len(olds) != len(news):
            return False
        for a, b in zip(olds, news, strict=True):
            if a is not renamed.get(b, b) and not _is_same_literal(a, b):
                return False
        return True

    for a, b in zip(old.eqns, new.eqns, strict=True):
        if a.primitive is not b.primitive or a.source != b.source:
            return False
        if not are_same_atoms(a.invars, b.invars) or a.params.keys() != b.params.keys():
            return False
        for name, value in a.params.items():
            other = b.params[name]
            if value is not other and not _is_same_value(value, other, not a.primitive.opaque):
                return False
        renamed.update(zip(b.outvars, a.outvars, strict=True))
    return are_same_atoms(old.outvars, new.outvars)


def _is_same_literal(a: Any, b: Any) -> bool:
    if isinstance(a, Var) or isinstance(b, Var):
        return False
    return a.aval is b.aval and a._known().tobytes() == b._known().tobytes()


def _is_same_value(a: Any, b: Any, trusts_equality: bool) -> bool:
    """An opaque operation's parameters may be any objects, whose `==` can mean anything."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, Jaxpr):
        return _is_same_program(a, b)
    if isinstance(a, tuple):
        pairs = zip(a, b, strict=False)
        return len(a) == len(b) and all(_is_same_value(x, y, trusts_equality) for x, y in pairs)
    if isinstance(a, (float, complex)):
        return repr(a) == repr(b)  # Zeros have signs.
    return (trusts_equality or isinstance(a, (int, str))) and bool(a == b)
