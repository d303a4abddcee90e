"""What each equation of a jaxpr costs in reverse mode: the bytes it saves, and the work it does."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var, jaxprs_in
from xlafront._src.core.stage import eval_jaxpr, memoized, rebind, stage
from xlafront._src.transforms.jvp import jvp_flat, zero_for
from xlafront._src.transforms.split import Router

_ASSUMED_TRIPS = 1000  # Of a while loop without a bound; it only weighs one plan against another.


def trips(eqn: Eqn) -> int:
    if eqn.primitive.name == "while":
        return eqn.params["max_steps"] or _ASSUMED_TRIPS
    return eqn.params["length"] if eqn.primitive.name == "scan" else 1


def work(eqn: Eqn) -> int:
    """A rough count of arithmetic operations."""
    if eqn.primitive.higher_order:
        return trips(eqn) * sum(work(e) for jaxpr in jaxprs_in(eqn.params) for e in jaxpr.eqns)
    size = sum(var.aval.size for var in eqn.outvars)
    if eqn.primitive.name == "dot_general":
        contracted = eqn.params["dimension_numbers"][0][0]
        return size * math.prod(eqn.invars[0].aval.shape[axis] for axis in contracted)
    if eqn.primitive.name == "conv_general_dilated":
        kernel, outputs = eqn.invars[1].aval, eqn.params["dimension_numbers"][1][0]
        return size * kernel.size // max(kernel.shape[outputs], 1)
    return size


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
