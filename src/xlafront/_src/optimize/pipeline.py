"""The order of the rewrites."""

from collections.abc import Callable
from typing import Any

from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr
from xlafront._src.optimize.allowance import Allowance
from xlafront._src.optimize.edit import splice, substitute
from xlafront._src.optimize.nesting import nest_calls
from xlafront._src.optimize.products import as_matrix_products
from xlafront._src.optimize.recurrences import streamline_scans
from xlafront._src.optimize.repeats import share_repeats

_MAX_INLINED = 256
_WITH_BODIES = frozenset(["jit", "scan", "while", "cond", "checkpoint", "custom_call", "block"])
_MIN_EQUATIONS = 32


def optimize(jaxpr: Jaxpr) -> Jaxpr:
    """An equivalent program that XLA's CPU compiler handles better. It can only be lowered."""
    jaxpr = _in_bodies(jaxpr, _inline_calls, Allowance(0))
    allowance = Allowance.of(jaxpr)
    for rewrite in _scans, _repeats, _products:
        jaxpr = _in_bodies(jaxpr, rewrite, allowance)
    return jaxpr


def _products(jaxpr: Jaxpr, _: Allowance) -> Jaxpr:
    return as_matrix_products(jaxpr)


def _scans(jaxpr: Jaxpr, allowance: Allowance) -> Jaxpr:
    has_scan = any(eqn.primitive.name == "scan" for eqn in jaxpr.eqns)
    return streamline_scans(jaxpr, allowance) if has_scan else jaxpr


def _repeats(jaxpr: Jaxpr, allowance: Allowance) -> Jaxpr:
    worthwhile = len(jaxpr.eqns) >= _MIN_EQUATIONS or any(jaxpr.subjaxprs())
    return nest_calls(share_repeats(jaxpr, allowance)) if worthwhile else jaxpr


def _inline_calls(jaxpr: Jaxpr, _: Allowance) -> Jaxpr:
    """Calls would hide equations from the other rewrites. Long ones are worth keeping whole."""

    def rule(eqn: Eqn, eqns: list[Eqn]) -> list[Atom] | None:
        name = eqn.primitive.name
        if name == "custom_call" or (
            name == "jit" and len(eqn.params["jaxpr"].eqns) <= _MAX_INLINED
        ):
            return splice(eqns, eqn.params["jaxpr"], eqn.invars, eqn.source)
        return None

    return substitute(jaxpr, rule)


def _in_bodies(
    program: Jaxpr, rewrite: Callable[[Jaxpr, Allowance], Jaxpr], allowance: Allowance
) -> Jaxpr:
    """Apply a rewrite to the bodies of control flow, innermost first, and then to the whole.

    A body that several equations hold is rewritten once and paid for by each, since XLA copies it.
    """
    done: dict[Jaxpr, tuple[Jaxpr, int]] = {}

    def inside(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(inside, value))
        return everywhere(value) if isinstance(value, Jaxpr) else value

    def rewritten(eqn: Eqn) -> Eqn:
        if eqn.primitive.name not in _WITH_BODIES:
            return eqn
        params = {name: inside(value) for name, value in eqn.params.items()}
        same = params == eqn.params
        return eqn if same else Eqn(eqn.primitive, eqn.invars, eqn.outvars, params, eqn.source)

    def everywhere(jaxpr: Jaxpr) -> Jaxpr:
        if jaxpr not in done or not allowance.take(done[jaxpr][1]):
            before = allowance.left
            eqns = [rewritten(eqn) if eqn.primitive.higher_order else eqn for eqn in jaxpr.eqns]
            inner = jaxpr if eqns == jaxpr.eqns else Jaxpr(jaxpr.invars, jaxpr.outvars, eqns)
            done[jaxpr] = rewrite(inner, allowance), before - allowance.left
        return done[jaxpr][0]

    return everywhere(program)
