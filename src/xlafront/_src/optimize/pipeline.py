"""The order of the rewrites."""

from typing import Any

from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr
from xlafront._src.core.stage import memoized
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
    for rewrite in _inline_calls, _scans, _repeats, as_matrix_products:
        jaxpr = _in_bodies(jaxpr, rewrite)
    return jaxpr


def _scans(jaxpr: Jaxpr) -> Jaxpr:
    return streamline_scans(jaxpr) if any(e.primitive.name == "scan" for e in jaxpr.eqns) else jaxpr


def _repeats(jaxpr: Jaxpr) -> Jaxpr:
    worthwhile = len(jaxpr.eqns) >= _MIN_EQUATIONS or any(jaxpr.subjaxprs())
    return nest_calls(share_repeats(jaxpr)) if worthwhile else jaxpr


def _inline_calls(jaxpr: Jaxpr) -> Jaxpr:
    """Calls would hide equations from the other rewrites. Long ones are worth keeping whole."""

    def rule(eqn: Eqn, eqns: list[Eqn]) -> list[Atom] | None:
        name = eqn.primitive.name
        if name == "custom_call" or (
            name == "jit" and len(eqn.params["jaxpr"].eqns) <= _MAX_INLINED
        ):
            return splice(eqns, eqn.params["jaxpr"], eqn.invars, eqn.source)
        return None

    return substitute(jaxpr, rule)


@memoized
def _in_bodies(jaxpr: Jaxpr, rewrite: Any) -> Jaxpr:
    """Apply a rewrite to the bodies of control flow, innermost first, and then to the whole."""

    def inside(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(inside, value))
        return _in_bodies(value, rewrite) if isinstance(value, Jaxpr) else value

    def rewritten(eqn: Eqn) -> Eqn:
        if eqn.primitive.name not in _WITH_BODIES:
            return eqn
        params = {name: inside(value) for name, value in eqn.params.items()}
        same = params == eqn.params
        return eqn if same else Eqn(eqn.primitive, eqn.invars, eqn.outvars, params, eqn.source)

    eqns = [rewritten(eqn) if eqn.primitive.higher_order else eqn for eqn in jaxpr.eqns]
    return rewrite(jaxpr if eqns == jaxpr.eqns else Jaxpr(jaxpr.invars, jaxpr.outvars, eqns))
