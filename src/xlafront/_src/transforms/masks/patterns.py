"""Predicates that come from positions or random bits alone, as a causal mask's or dropout's do.

Such a pattern is not padding, so products do not search it for rows that are wholly masked. The
search would cost every transformer kernels, memory and time to compile.
"""

import weakref
from typing import Any

from xlafront._src.core.jaxpr import Atom, Eqn
from xlafront._src.core.stage import StagedTracer, StagingTrace
from xlafront._src.ops.shape.creation import iota_p
from xlafront._src.transforms.masks.factors import wide_axes
from xlafront._src.values.array import Literal

# How a value varies: not at all, with one position, with several or at random, or with data.
_FLAT, _LINE, _GRID, _DATA = range(4)


class _Survey:
    """How the variables of a trace vary, as far as its first `count` equations go."""

    def __init__(self) -> None:
        self.count = 0
        self.levels: dict[Atom, int] = {}

    def level(self, atom: Atom) -> int:
        if type(atom) is Literal:
            return _FLAT
        return _GRID if atom.aval.kind == "k" else self.levels.get(atom, _DATA)

    def add(self, eqn: Eqn) -> None:
        self.count += 1
        levels = []
        for atom in eqn.invars:
            if (level := self.level(atom)) == _DATA:
                return
            levels.append(level)
        mixes = levels.count(_LINE) > 1 or eqn.primitive.opaque
        for var in eqn.outvars if not eqn.effects else ():
            if mixes:
                least = _GRID if len(wide_axes(var.aval.shape)) > 1 else _LINE
            else:
                least = _LINE if eqn.primitive is iota_p else _FLAT
            self.levels[var] = max([least, *levels])


_surveys: weakref.WeakKeyDictionary[StagingTrace, _Survey] = weakref.WeakKeyDictionary()


def is_pattern(pred: Any) -> bool:
    """Whether it is seen to be one, which takes the trace that computed it."""
    if type(pred) is not StagedTracer or len(wide_axes(pred.shape)) < 2:
        return False
    trace = pred._trace
    survey = _surveys.setdefault(trace, _Survey())
    for eqn in trace.eqns[survey.count :]:
        survey.add(eqn)
    return survey.level(pred._var) == _GRID
