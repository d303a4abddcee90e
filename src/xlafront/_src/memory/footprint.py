"""What each equation of a jaxpr costs in reverse mode: the bytes it saves, and the work it does."""

import itertools
from collections.abc import Sequence
from typing import Any

from xlafront._src.control.scan import scan_p
from xlafront._src.control.while_loop import while_p
from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var
from xlafront._src.core.stage import eval_jaxpr, memoized, rebind, stage
from xlafront._src.transforms.jvp import jvp_flat, zero_for
from xlafront._src.transforms.split import Router

# The steps assumed for a while loop without a bound, only to weigh one plan against another.
_ASSUMED_TRIPS = 1000


def trips(eqn: Eqn) -> int:
    if eqn.primitive is while_p:
        return eqn.params["max_steps"] or _ASSUMED_TRIPS
    return eqn.params["length"] if eqn.primitive is scan_p else 1


def work(eqn: Eqn) -> int:
    """A rough count of arithmetic operations."""
    if eqn.primitive.holds:
        return trips(eqn) * sum(work(inner) for body in eqn.bodies for inner in body.eqns)
    size, cost = sum(var.aval.size for var in eqn.outvars), eqn.primitive.cost
    return size * cost(*[atom.aval for atom in eqn.invars], **eqn.params) if cost else size


@memoized
def residuals_by_equation(jaxpr: Jaxpr) -> list[set[Var]]:
    """What the derivative of each equation saves, inputs aside, if all inputs are perturbed."""
    found: list[set[Var]] = []

    def linearize(*args: Any) -> list[Any]:
        def apply(eqn: Eqn, operands: list[Any]) -> Any:
            before = len(router.eqns)
            result = rebind(eqn, operands)
            found.append({atom for late in router.eqns[before:] for atom in late.invars})
            return result

        with Router() as router:
            tangents = [
                router.new_input(x.aval) if x.aval.kind in "fc" else zero_for(x) for x in args
            ]
            jvp_flat(lambda *xs: eval_jaxpr(jaxpr, xs, apply), args, tangents)
        inputs = set(map(id, args))
        saved = {var for key, var in router.constvars.items() if key not in inputs}
        for atoms in found:
            atoms &= saved
        return []

    stage(linearize, jaxpr.in_avals)
    return found


def live_bytes(jaxpr: Jaxpr) -> Sequence[int]:
    """Before each equation, the size of the intermediates that it or a later equation reads."""
    changes = [0] * (len(jaxpr.eqns) + 2)
    reads = {atom: position for position, eqn in enumerate(jaxpr.eqns) for atom in eqn.invars}
    for position, eqn in enumerate(jaxpr.eqns):
        for var in reads.keys() & eqn.outvars:
            changes[position + 1] += var.aval.nbytes
            changes[reads[var] + 1] -= var.aval.nbytes
    return list(itertools.accumulate(changes))
