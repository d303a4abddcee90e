"""The order of the rewrites."""

from collections.abc import Callable

from xlafront._src.backend.placement import Placement
from xlafront._src.control.call import jit_p
from xlafront._src.control.custom_rule import custom_call_p
from xlafront._src.control.scan import scan_p
from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr
from xlafront._src.core.primitive import Holds
from xlafront._src.optimize.allowance import Allowance
from xlafront._src.optimize.blocks.nesting import nest_calls
from xlafront._src.optimize.blocks.repeats import share_repeats
from xlafront._src.optimize.edit import splice, substitute
from xlafront._src.optimize.one_hots import fuse_one_hots
from xlafront._src.optimize.overwrites import drop_needless_orders
from xlafront._src.optimize.products import as_matrix_products
from xlafront._src.optimize.scans.recurrences import streamline_scans
from xlafront._src.optimize.scatters import streamline_scatters
from xlafront._src.values.memories import DEVICE

_MAX_INLINED = 256
_REWRITTEN_INSIDE = Holds.CALL, Holds.BRANCHES, Holds.LOOP
_MIN_EQUATIONS = 32


def optimize(jaxpr: Jaxpr) -> tuple[Jaxpr, Allowance]:
    """An equivalent program that XLA's CPU compiler handles better, and what it leaves to spend.

    It can only be lowered: no transformation knows the primitives that the rewrites bring in.
    """
    jaxpr = _in_bodies(jaxpr, _inline_calls, Allowance(0))
    allowance = Allowance.of(jaxpr)
    for rewrite in _scans, _single_equations, _repeats:
        jaxpr = _in_bodies(jaxpr, rewrite, allowance)
    return jaxpr, allowance


def optimize_for_accelerator(jaxpr: Jaxpr, placement: Placement) -> Jaxpr:
    """An equivalent program, which can only be lowered, for a GPU or a TPU.

    Blocks are not shared, since XLA's GPU compiler fuses nothing in a call that it cannot inline.
    """
    is_alone = placement.platform == "gpu" and len(placement.devices) == 1
    if is_alone and scan_p in jaxpr.primitives and not _uses_host_memory(jaxpr):
        jaxpr = _in_bodies(jaxpr, _inline_calls, Allowance(0))
        jaxpr = _in_bodies(jaxpr, _scans, Allowance.of(jaxpr))
    if placement.platform == "gpu":
        jaxpr = fuse_one_hots(jaxpr)
    return drop_needless_orders(jaxpr)


def _uses_host_memory(jaxpr: Jaxpr) -> bool:
    """Such a program was arranged to spare the device's memory, which the rewrites would spend."""
    results = [var for eqn in jaxpr.eqns for var in eqn.outvars]
    if any(var.aval.memory != DEVICE for var in (*jaxpr.invars, *results)):
        return True
    return any(map(_uses_host_memory, jaxpr.subjaxprs()))


def _single_equations(jaxpr: Jaxpr, _: Allowance) -> Jaxpr:
    return streamline_scatters(as_matrix_products(jaxpr))


def _scans(jaxpr: Jaxpr, allowance: Allowance) -> Jaxpr:
    has_scan = any(eqn.primitive is scan_p for eqn in jaxpr.eqns)
    return streamline_scans(jaxpr, allowance) if has_scan else jaxpr


def _repeats(jaxpr: Jaxpr, allowance: Allowance) -> Jaxpr:
    worthwhile = len(jaxpr.eqns) >= _MIN_EQUATIONS or any(jaxpr.subjaxprs())
    return nest_calls(share_repeats(jaxpr, allowance)) if worthwhile else jaxpr


def _inline_calls(jaxpr: Jaxpr, _: Allowance) -> Jaxpr:
    """Calls would hide equations from the other rewrites. Long ones are worth keeping whole."""

    def rule(eqn: Eqn, eqns: list[Eqn]) -> list[Atom] | None:
        is_short_call = eqn.primitive is jit_p and len(eqn.params["jaxpr"].eqns) <= _MAX_INLINED
        if is_short_call or eqn.primitive is custom_call_p:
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

    def rewritten(eqn: Eqn) -> Eqn:
        return eqn.with_bodies(everywhere) if eqn.primitive.holds in _REWRITTEN_INSIDE else eqn

    def everywhere(jaxpr: Jaxpr) -> Jaxpr:
        if jaxpr not in done or not allowance.take(done[jaxpr][1]):
            before = allowance.left
            eqns = list(map(rewritten, jaxpr.eqns))
            inner = jaxpr if eqns == jaxpr.eqns else Jaxpr(jaxpr.invars, jaxpr.outvars, eqns)
            done[jaxpr] = rewrite(inner, allowance), before - allowance.left
        return done[jaxpr][0]

    return everywhere(program)
