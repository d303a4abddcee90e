"""The IR checker."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.base.errors import JaxprTypeError
from xlafront._src.base.strictness import as_rule
from xlafront._src.core.effects import STATE
from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var, jaxprs_in
from xlafront._src.values.array import Literal
from xlafront._src.values.types import ShapedArray


@as_rule
def check_jaxpr(jaxpr: Jaxpr) -> None:
    """Check scoping, single assignment and types, at any depth."""
    if jaxpr.memo.get(check_jaxpr):
        return
    defined: set[Var] = set()

    def fail(problem: str) -> JaxprTypeError:
        return JaxprTypeError(f"{problem}, in\n{jaxpr!r:.4000}")

    def define(variables: Sequence[Var]) -> None:
        for var in variables:
            if type(var) is not Var or var in defined:
                raise fail(f"{var!r} is not a fresh variable")
            defined.add(var)

    def read(atoms: Sequence[Any]) -> list[ShapedArray]:
        for atom in atoms:
            if type(atom) is not Literal and (type(atom) is not Var or atom not in defined):
                raise fail(f"{atom!r} is used but not defined")
        return [atom.aval for atom in atoms]

    define([*jaxpr.constvars, *jaxpr.invars])
    for eqn in jaxpr.eqns:
        primitive = eqn.primitive
        for inner in jaxprs_in(eqn.params):
            if not (primitive.holds or primitive.opaque):
                raise fail(
                    f"{primitive} has a jaxpr as a parameter, but does not say what it holds"
                )
            check_jaxpr(inner)
            if inner.effects & STATE:
                raise fail(f"the body of {primitive} reads or writes a ref")
        try:
            inferred = primitive.result_type(read(eqn.invars), eqn.params)
        except (TypeError, ValueError) as error:
            raise fail(f"{primitive} refuses its operands: {error}") from error
        if not all_match(primitive.listed(inferred), eqn.outvars):
            raise fail(f"{primitive} gives {inferred}, not {[v.aval for v in eqn.outvars]}")
        define(eqn.outvars)
    read(jaxpr.outvars)
    jaxpr.memo[check_jaxpr] = True


def all_match(avals: Sequence[ShapedArray], values: Sequence[Any]) -> bool:
    return len(avals) == len(values) and all(
        aval.matches(getattr(value, "aval", value))
        for aval, value in zip(avals, values, strict=True)
    )


def check_operands(name: str, expected: Sequence[ShapedArray], got: Sequence[ShapedArray]) -> None:
    """For the type rules of higher-order primitives."""
    if not all_match(expected, got):
        raise JaxprTypeError(f"{name} expects operands {list(expected)}, got {list(got)}.")


def build_jaxpr(invars: Sequence[Var], outvars: Sequence[Any], eqns: Sequence[Eqn]) -> Jaxpr:
    """Every pass makes its jaxprs here, so that `enable_checks` sees them all."""
    jaxpr = Jaxpr(invars, outvars, eqns)
    if local.settings.enable_checks:
        check_jaxpr(jaxpr)
    return jaxpr
