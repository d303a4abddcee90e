"""The IR: an ordered list of typed equations."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from xlafront._src.base.source import Source
from xlafront._src.core.effects import PURE, Effects
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.printer import format_jaxpr
from xlafront._src.values.array import Literal
from xlafront._src.values.types import ShapedArray


class Var:
    """A name for one value. Variables compare by identity."""

    __slots__ = ("aval",)

    def __init__(self, aval: ShapedArray) -> None:
        self.aval = aval

    def __repr__(self) -> str:
        return f"Var({self.aval})"


Atom = Var | Literal


class Eqn:
    """`outvars = primitive[params] invars`. Treated as immutable, and shared between jaxprs."""

    __slots__ = ("effects", "invars", "outvars", "params", "primitive", "source")

    def __init__(
        self,
        primitive: Primitive,
        invars: Sequence[Any],
        outvars: Sequence[Var],
        params: Params,
        source: Source | None,
    ) -> None:
        self.primitive = primitive
        self.invars = invars
        self.outvars = outvars
        self.params = params
        self.source = source
        self.effects: Effects = PURE if primitive.effects is None else primitive.effects(**params)

    @property
    def bodies(self) -> list["Jaxpr"]:
        """The jaxprs among its parameters."""
        return list(jaxprs_in(self.params)) if self.primitive.holds else []

    @property
    def has_users_transpose(self) -> bool:
        rule = self.primitive.users_transpose
        return rule is not None and rule(**self.params)

    def with_bodies(self, change: Callable[["Jaxpr"], "Jaxpr"]) -> "Eqn":
        """The equation with each body changed, to one of the same type. It may be this very one."""

        def changed(value: Any) -> Any:
            if type(value) is tuple and any(isinstance(item, Jaxpr) for item in value):
                return tuple(map(changed, value))
            return change(value) if isinstance(value, Jaxpr) else value

        params = {name: changed(value) for name, value in self.params.items()}
        if params == self.params:
            return self
        return Eqn(self.primitive, self.invars, self.outvars, params, self.source)

    def __repr__(self) -> str:
        return f"<{self.primitive.name}: {[v.aval for v in self.outvars]}>"


class Jaxpr:
    """A closed program: it refers to nothing but its inputs and literals.

    Treated as immutable, so passes keep their results in `memo`, which dies with it.
    """

    def __init__(self, invars: Sequence[Var], outvars: Sequence[Any], eqns: Sequence[Eqn]) -> None:
        self.invars, self.outvars, self.eqns = invars, outvars, eqns
        self.memo: dict[Any, Any] = {}

    @property
    def in_avals(self) -> list[ShapedArray]:
        return [var.aval for var in self.invars]

    @property
    def out_avals(self) -> list[ShapedArray]:
        return [atom.aval for atom in self.outvars]

    @functools.cached_property
    def effects(self) -> Effects:
        return PURE.union(*[eqn.effects for eqn in self.eqns if eqn.effects])

    @functools.cached_property
    def primitives(self) -> frozenset[Primitive]:
        """The primitives used, at any depth."""
        own = frozenset([eqn.primitive for eqn in self.eqns])
        return own.union(*(inner.primitives for inner in self.subjaxprs()))

    @functools.cached_property
    def named_axes(self) -> frozenset[Hashable]:
        """The named axes over which it communicates, at any depth."""
        own = [
            eqn.primitive.named_axes(**eqn.params) for eqn in self.eqns if eqn.primitive.named_axes
        ]
        return frozenset().union(*own, *(inner.named_axes for inner in self.subjaxprs()))

    def subjaxprs(self) -> Iterator["Jaxpr"]:
        for eqn in self.eqns:
            if eqn.primitive.holds:
                yield from eqn.bodies

    # For code that reads a nested jaxpr as JAX's `ClosedJaxpr`. Ours have no constants.
    constvars: Sequence[Var] = ()
    consts: Sequence[Any] = ()

    @property
    def jaxpr(self) -> "Jaxpr":
        return self

    def __repr__(self) -> str:
        return format_jaxpr(self)

    def _repr_html_(self) -> str:
        from xlafront._src.debug.picture import fragment  # Only notebooks pay for importing it.

        return fragment(self)


def jaxprs_in(params: Params) -> Iterator[Jaxpr]:
    for value in params.values():
        for item in value if type(value) is tuple else (value,):
            if isinstance(item, Jaxpr):
                yield item


def last_uses(jaxpr: Jaxpr) -> dict[Any, int]:
    """For each atom, the position of the last equation that reads it; outputs come after all."""
    uses = {atom: position for position, eqn in enumerate(jaxpr.eqns) for atom in eqn.invars}
    return uses | dict.fromkeys(jaxpr.outvars, len(jaxpr.eqns))


def inner_effects(**params: Any) -> Effects:
    """The `effects` rule of every primitive that holds jaxprs."""
    return PURE.union(*(jaxpr.effects for jaxpr in jaxprs_in(params)))
