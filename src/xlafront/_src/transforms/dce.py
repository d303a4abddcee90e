"""Dead code elimination. An equation with an observable effect is live, at any depth.

A higher-order primitive's rule, `dce(eqn, used_outputs)`, returns a smaller equation.
"""

from xlafront._src.base.lists import Mask, keep
from xlafront._src.core.check import build_jaxpr
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.stage import Closure, memoized

_ALL_LIVE = "has no dead equations"


@memoized
def dce(jaxpr: Jaxpr, used_out: Mask | None, keep_in: Mask | None = None) -> tuple[Jaxpr, Mask]:
    """The jaxpr with only the used outputs (None: all) and what they need, and its used inputs.

    Inputs in `keep_in` stay even if they are unused.
    """
    if used_out is None and jaxpr.memo.get(_ALL_LIVE) and keep_in is not None and all(keep_in):
        return jaxpr, keep_in
    outvars = jaxpr.outvars if used_out is None else keep(jaxpr.outvars, used_out)
    live = set(outvars)
    eqns = []
    for eqn in reversed(jaxpr.eqns):
        if live.isdisjoint(eqn.outvars) and not (
            eqn.effects and any(effect.observable for effect in eqn.effects)
        ):
            continue
        if eqn.primitive.dce is not None:
            eqn = eqn.primitive.dce(eqn, tuple([var in live for var in eqn.outvars]))
        live.update(eqn.invars)
        eqns.append(eqn)
    eqns.reverse()
    if keep_in is not None:
        live.update(keep(jaxpr.invars, keep_in))
    used_in = tuple([var in live for var in jaxpr.invars])
    if not all(used_in) or len(outvars) < len(jaxpr.outvars) or eqns != jaxpr.eqns:
        jaxpr = build_jaxpr(keep(jaxpr.invars, used_in), outvars, eqns)
    jaxpr.memo[_ALL_LIVE] = True
    return jaxpr, used_in


def prune(closure: Closure) -> Closure:
    """Drop dead equations, and the captured values that only they used."""
    jaxpr, consts = closure
    arguments = (False,) * len(consts) + (True,) * (len(jaxpr.invars) - len(consts))
    pruned, used = dce(jaxpr, None, arguments)
    return Closure(pruned, keep(consts, used[: len(consts)]))
