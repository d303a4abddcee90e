"""Gathering long rows of calls into functions.

XLA compares every pair of steps in a function to see which may run at once, so its time is
quadratic in a function's length.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from xlafront._src.core.check import build_jaxpr
from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var
from xlafront._src.optimize.repeats import block_p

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
    last_read: dict[Any, int] = {
        atom: index for index, group in enumerate(groups) for eqn in group for atom in eqn.invars
    }
    last_read.update(dict.fromkeys(jaxpr.outvars, len(groups)))

    def call(index: int, group: Sequence[Eqn]) -> Eqn:
        made = dict.fromkeys(var for eqn in group for var in eqn.outvars)
        read = dict.fromkeys(atom for eqn in group for atom in eqn.invars)
        operands = [atom for atom in read if type(atom) is Var and atom not in made]
        results = [var for var in made if last_read.get(var, index) > index]
        body = build_jaxpr(operands, results, group)
        return Eqn(block_p, operands, results, {"jaxpr": body}, group[0].source)

    eqns = [call(i, group) if len(group) > 1 else group[0] for i, group in enumerate(groups)]
    return build_jaxpr(jaxpr.invars, jaxpr.outvars, eqns)
