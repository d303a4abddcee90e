"""Gathering long rows of calls into functions.

XLA compares every pair of steps in a function to see which may run at once, so its time is
quadratic in a function's length.
"""

import itertools
from collections.abc import Iterator, Sequence

from xlafront._src.core.check import build_jaxpr
from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var, last_uses
from xlafront._src.optimize.blocks.repeats import block_p

MIN_CALLS = 1000  # In a row.
CALLS_PER_GROUP = 64


def _groups(eqns: Sequence[Eqn]) -> Iterator[Sequence[Eqn]]:
    """The equations in order. One that stays where it is has a group to itself."""
    for is_call, same in itertools.groupby(eqns, lambda eqn: eqn.primitive is block_p):
        row = list(same)
        size = CALLS_PER_GROUP if is_call and len(row) >= MIN_CALLS else 1
        yield from (row[start : start + size] for start in range(0, len(row), size))


def nest_calls(jaxpr: Jaxpr) -> Jaxpr:
    groups = list(_groups(jaxpr.eqns))
    if len(groups) == len(jaxpr.eqns):
        return jaxpr
    last_use = last_uses(jaxpr)

    def call(group: Sequence[Eqn], stop: int) -> Eqn:
        made = dict.fromkeys(var for eqn in group for var in eqn.outvars)
        read = dict.fromkeys(atom for eqn in group for atom in eqn.invars)
        operands = [atom for atom in read if type(atom) is Var and atom not in made]
        results = [var for var in made if last_use.get(var, -1) >= stop]
        body = build_jaxpr(operands, results, group)
        return Eqn(block_p, operands, results, {"jaxpr": body}, group[0].source)

    spans = zip(groups, itertools.accumulate(map(len, groups)), strict=True)
    eqns = [call(group, stop) if len(group) > 1 else group[0] for group, stop in spans]
    return build_jaxpr(jaxpr.invars, jaxpr.outvars, eqns)
