"""Tools for rewriting lists of equations."""

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from xlafront._src.base.source import Source, within
from xlafront._src.core.check import build_jaxpr
from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr, Var
from xlafront._src.core.stage import stage
from xlafront._src.ops.effects.callbacks import may_call_python
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim_p
from xlafront._src.ops.shape.shapes import reshape_p
from xlafront._src.transforms.dce import dce
from xlafront._src.values.array import Literal

_MAX_RECIPE = 10


def renamed(eqn: Eqn, names: Mapping[Any, Atom]) -> Eqn:
    """The equation with some operands replaced."""
    if names.keys().isdisjoint(eqn.invars):  # type: ignore[attr-defined]
        return eqn
    invars = [names.get(atom, atom) for atom in eqn.invars]
    return Eqn(eqn.primitive, invars, eqn.outvars, eqn.params, eqn.source)


def defining(eqn: Eqn, names: Mapping[Any, Var]) -> Eqn:
    """The equation with other variables for its results."""
    outvars = [names.get(var, var) for var in eqn.outvars]
    return Eqn(eqn.primitive, eqn.invars, outvars, eqn.params, eqn.source)


def copy_into(
    eqns: list[Eqn], originals: Iterable[Eqn], names: dict[Any, Any], caller: Source | None = None
) -> None:
    """Append copies with fresh results, which are added to `names`."""
    for eqn in originals:
        invars = [names.get(atom, atom) for atom in eqn.invars]
        outvars = [Var(var.aval) for var in eqn.outvars]
        names.update(zip(eqn.outvars, outvars, strict=True))
        eqns.append(Eqn(eqn.primitive, invars, outvars, eqn.params, within(caller, eqn.source)))


def splice(
    eqns: list[Eqn], jaxpr: Jaxpr, operands: Sequence[Atom], caller: Source | None = None
) -> list[Any]:
    """Append the equations of a jaxpr, and return its results."""
    names = dict(zip(jaxpr.invars, operands, strict=True))
    copy_into(eqns, jaxpr.eqns, names, caller)
    return [names.get(atom, atom) for atom in jaxpr.outvars]


def append(eqns: list[Eqn], fun: Callable[..., Sequence[Any]], *operands: Atom) -> list[Any]:
    """Append what a function on arrays does. It captures nothing."""
    return splice(eqns, stage(fun, [atom.aval for atom in operands]).jaxpr, operands)


def assemble(invars: Sequence[Var], outvars: Sequence[Atom], eqns: Sequence[Eqn]) -> Jaxpr:
    """A jaxpr with exactly these inputs, less the equations that nothing needs."""
    pruned, _ = dce(Jaxpr(invars, outvars, eqns), None, (True,) * len(invars))
    return build_jaxpr(pruned.invars, pruned.outvars, pruned.eqns)


def substitute(jaxpr: Jaxpr, rule: Callable[[Eqn, list[Eqn]], Sequence[Atom] | None]) -> Jaxpr:
    """Offer each equation to `rule(eqn, eqns)`, which may append others and return their results.

    The jaxpr itself comes back if the rule took none.
    """
    eqns: list[Eqn] = []
    names: dict[Any, Atom] = {}
    changed = False
    for eqn in jaxpr.eqns:
        eqn = renamed(eqn, names) if changed else eqn
        results = rule(eqn, eqns)
        if results is None:
            eqns.append(eqn)
        else:
            changed = True
            names.update(zip(eqn.outvars, results, strict=True))
    if not changed:
        return jaxpr
    return assemble(jaxpr.invars, [names.get(atom, atom) for atom in jaxpr.outvars], eqns)


class Proposal(NamedTuple):
    """Equations that could replace one, and the bytes that they would add to the program."""

    eqns: Sequence[Eqn]
    results: Sequence[Atom]
    price: int

    def write(self, eqns: list[Eqn]) -> Sequence[Atom]:
        eqns += self.eqns
        return self.results


def only_reshapes(eqn: Eqn) -> bool:
    """Whether its result has the operand's elements, in the same order."""
    if eqn.primitive is broadcast_in_dim_p:
        axes = eqn.params["broadcast_dimensions"]
        return eqn.invars[0].aval.size == eqn.outvars[0].aval.size and list(axes) == sorted(axes)
    return eqn.primitive is reshape_p


def producers(eqns: Iterable[Eqn]) -> dict[Any, Eqn]:
    return {var: eqn for eqn in eqns for var in eqn.outvars}


def is_zeros(atom: Atom, made_by: Mapping[Any, Eqn]) -> bool:
    """Whether a real array is filled with +0."""
    source = made_by.get(atom)
    if source is not None and source.primitive.retypes:
        return is_zeros(source.invars[0], made_by)
    if source is None or source.primitive is not broadcast_in_dim_p:
        return False
    value = source.invars[0]
    return type(value) is Literal and value.val == 0 and math.copysign(1, value.val) > 0


def is_movable(eqn: Eqn) -> bool:
    """Whether nobody can tell when and how often it runs."""
    primitive = eqn.primitive
    if eqn.effects or primitive.named_axes or may_call_python(primitive):
        return False
    return all(is_movable(inner) for body in eqn.bodies for inner in body.eqns)


class Recipe(NamedTuple):
    """How to compute a value again, from its `roots`."""

    eqns: list[Eqn]
    roots: list[Var]


def recipe(var: Var, made_by: Mapping[Any, Eqn], given: Container[Var] = ()) -> Recipe | None:
    """A few cheap equations that make `var`, going back no further than `given`."""
    eqns: list[Eqn] = []
    roots: list[Var] = []
    seen: set[Var] = set()
    todo: list[Any] = [var]
    while todo and len(seen) <= 2 * _MAX_RECIPE:
        item = todo.pop()
        if type(item) is Eqn:  # Its operands are done.
            eqns.append(item)
        elif type(item) is Var and item not in seen:
            seen.add(item)
            eqn = made_by.get(item)
            is_given = item in given and item is not var
            if eqn is None or not eqn.primitive.cheap or is_given:
                roots.append(item)
            else:
                todo += [eqn, *reversed(eqn.invars)]
    complete = len(seen) <= 2 * _MAX_RECIPE
    return Recipe(eqns, roots) if complete and 0 < len(eqns) <= _MAX_RECIPE else None
