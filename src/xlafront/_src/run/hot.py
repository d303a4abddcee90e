"""Small programs that are run often: on NumPy at first, and then compiled."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.backend.request import Request
from xlafront._src.base.config import local
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.run.host import is_at_hand
from xlafront._src.run.numpy_program import numpy_program
from xlafront._src.run.prepare import executable_for
from xlafront._src.run.programs import (
    compile_jaxpr,
    fits_numpy,
    limit_of,
    run_cheaply,
    run_compiled,
)
from xlafront._src.run.same_bits import split_reproducible, with_numpys_rounding
from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import default_backend
from xlafront._src.values import dtypes
from xlafront._src.values.array import SMALL
from xlafront._src.values.convert import literal
from xlafront._src.values.sharding import Form
from xlafront._src.values.types import INDEX, ShapedArray

Runner = Callable[[Sequence[Any]], list[Any]]

# A program that is called this often will probably be called often enough to repay a compilation.
# It is a count and not a time, so that a run has the same bits when it is repeated.
CALLS_ON_NUMPY = 100
# Rough times in microseconds, which decide only whether a program is ever compiled.
_CALL_OF_XLA = 12
_TRIP_TO_THREADS = 50  # XLA hands a program with more than `_TINY` elements to another thread.
_TINY = 1000
_CHEAP_STEP, _PLAIN_STEP, _LONG_STEP = 1.5, 5, 20  # One ufunc; a few; a rule with logic in Python.
_SORTED_ELEMENT = 0.05  # What XLA loses on an operation that NumPy wins at any size.


def cheap_runner(jaxpr: Jaxpr, forms: tuple[Form, ...], name: str, same_bits: bool) -> Runner:
    """`run_cheaply` for a jaxpr that will be run often, on operands of these forms.

    With `same_bits`, not even the last bit of a result changes when the program is compiled.
    """
    request = Request(name)
    if jaxpr.effects:
        return lambda args: run_cheaply(jaxpr, args, name)
    if not fits_numpy(jaxpr, False) or not all(type(x) is ShapedArray for x in forms):
        skips_tiers = same_bits and not local.settings.watches_values
        return (executable_for if skips_tiers else compile_jaxpr)(jaxpr, forms, request)
    on_host = numpy_program(jaxpr)
    if default_backend() != "cpu":
        return lambda args: (
            on_host(args) if all(map(is_at_hand, args)) else run_compiled(jaxpr, args, request)
        )
    calls, hot = 0, on_host

    def run(args: Sequence[Any]) -> list[Any]:
        nonlocal calls, hot
        if xla.is_forked():
            return on_host(args)
        calls += 1
        if calls == CALLS_ON_NUMPY + 1:
            hot = _compiled(jaxpr, request, same_bits) or on_host
        return hot(args)

    return run


def _compiled(jaxpr: Jaxpr, request: Request, same_bits: bool) -> Runner | None:
    """None if NumPy is as fast."""
    first, rest = split_reproducible(jaxpr) if same_bits else (jaxpr, None)
    size = max(map(_size, first.eqns), default=0)
    cost = _CALL_OF_XLA + (_TRIP_TO_THREADS if size > _TINY else 0)
    if sum(map(_time_saved, first.eqns)) <= cost:
        return None
    forms = tuple(jaxpr.in_avals)
    if not same_bits:
        return executable_for(jaxpr, forms, request)
    start = executable_for(with_numpys_rounding(first), (INDEX, *forms), request)
    zero = literal(0, dtypes.int32)
    if rest is None:
        return lambda args: start([zero, *args])
    finish = numpy_program(rest)
    return lambda args: finish([*args, *start([zero, *args])])


def _size(eqn: Eqn) -> int:
    return max([atom.aval.size for atom in (*eqn.invars, *eqn.outvars)], default=0)


def _time_saved(eqn: Eqn) -> float:
    """By running an equation as part of an executable. At its limit, that is about one trip."""
    if eqn.bodies:
        return sum(_PLAIN_STEP + _time_saved(step) for body in eqn.bodies for step in body.eqns)
    primitive = eqn.primitive
    if primitive.numpy_limit == math.inf:
        return _LONG_STEP - _size(eqn) * _SORTED_ELEMENT
    limit = limit_of(eqn)
    step = _PLAIN_STEP if primitive.elementwise or limit > SMALL else _LONG_STEP
    return (_CHEAP_STEP if primitive.cheap else step) + _TRIP_TO_THREADS * _size(eqn) / limit
