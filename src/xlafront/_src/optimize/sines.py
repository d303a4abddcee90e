"""Keeping XLA from computing a sine again for each result that depends on it.

XLA takes sines and cosines for cheap, and so copies them into every kernel that reads them. A
rewrite that gives a body more results, such as stacks or residuals, would multiply them. Before
jaxlib 0.12, XLA drops the barrier that prevents it.
"""

import collections
from collections.abc import Iterable, Sequence

from xlafront._src.core.jaxpr import Atom, Eqn, Var
from xlafront._src.ops.barrier import optimization_barrier_p
from xlafront._src.ops.pointwise.transcendental import cos_p, sin_p
from xlafront._src.optimize.edit import defining

_MIN_SIZE = 64  # Elements. Fewer cost less than the kernel that stores them.


def with_stored_sines(eqns: Sequence[Eqn], results: Iterable[Atom]) -> list[Eqn]:
    """The same equations, with a barrier after each sine that several results would repeat."""
    reached: dict[Atom, set[int]] = collections.defaultdict(set)
    for position, atom in enumerate(results):
        reached[atom].add(position)
    backwards = []
    for eqn in reversed(eqns):
        if not eqn.primitive.elementwise:
            backwards.append(eqn)
            continue
        out = eqn.outvars[0]
        kernels = reached[out]
        if eqn.primitive in (sin_p, cos_p) and len(kernels) > 1 and out.aval.size >= _MIN_SIZE:
            sine, kernels = Var(out.aval), {id(eqn)}
            backwards.append(Eqn(optimization_barrier_p, [sine], [out], {}, eqn.source))
            backwards.append(defining(eqn, {out: sine}))
        else:
            backwards.append(eqn)
        for atom in eqn.invars:
            if type(atom) is Var:
                reached[atom] |= kernels
    return backwards[::-1]
