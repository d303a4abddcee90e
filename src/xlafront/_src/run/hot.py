"""Small programs that are run often: on NumPy at first, and then compiled."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.backend.execute import Executable
from xlafront._src.backend.request import Request
from xlafront._src.base.config import local
from xlafront._src.base.strictness import as_rule
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.stage import eval_jaxpr, rebind, stage
from xlafront._src.run.host import is_at_hand
from xlafront._src.run.numpy_program import numpy_program, written_program
from xlafront._src.run.prepare import executable_for
from xlafront._src.run.programs import (
    compile_jaxpr,
    fits_numpy,
    limit_of,
    run_cheaply,
    run_compiled,
)
from xlafront._src.run.same_bits import split_reproducible, with_numpys_rounding
from xlafront._src.run.tiers import Tiered
from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import default_backend
from xlafront._src.values import dtypes
from xlafront._src.values.array import SMALL, Array
from xlafront._src.values.convert import literal
from xlafront._src.values.forms import Form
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
    steps = _expanded(jaxpr)
    if not fits_numpy(steps, False) or not all(type(x) is ShapedArray for x in forms):
        skips_tiers = same_bits and not local.settings.watches_values
        return (executable_for if skips_tiers else compile_jaxpr)(jaxpr, forms, request)
    on_host = numpy_program(steps)
    if default_backend() != "cpu":
        return lambda args: (
            on_host(args) if all(map(is_at_hand, args)) else run_compiled(jaxpr, args, request)
        )
    return Warming(steps, request, same_bits, on_host)


def _expanded(jaxpr: Jaxpr) -> Jaxpr:
    """With the formula of each operation that has no NumPy rule, if NumPy can run all of them."""
    if not any(map(_has_only_formula, jaxpr.eqns)):
        return jaxpr
    steps, consts = stage(lambda *args: eval_jaxpr(jaxpr, args, _expand), jaxpr.in_avals)
    return steps if not consts and fits_numpy(steps, False) else jaxpr


def _has_only_formula(eqn: Eqn) -> bool:
    primitive = eqn.primitive
    return primitive.expand is not None and not (primitive.numpy or primitive.lower or eqn.bodies)


@as_rule
def _expand(eqn: Eqn, operands: list[Array]) -> Any:
    formula = eqn.primitive.expand
    if formula is None or not _has_only_formula(eqn):
        return rebind(eqn, operands)
    return formula(*operands, **eqn.params)


class Warming:
    """Runs a program on NumPy for its first calls, and from then on as `hot`."""

    def __init__(self, jaxpr: Jaxpr, request: Request, same_bits: bool, on_host: Runner) -> None:
        self._jaxpr, self._request, self._same_bits = jaxpr, request, same_bits
        self.hot = self._on_host = on_host
        self._calls, self._stays_on_numpy = 0, False

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        if xla.is_forked():
            return self._on_host(args)
        self._calls += 1
        if self._calls == CALLS_ON_NUMPY + 1:
            compiled = _compiled(self._jaxpr, self._request, self._same_bits)
            self.hot = compiled or written_program(self._jaxpr)
            self._stays_on_numpy = compiled is None
        return self.hot(args)

    def settled(self) -> Runner:
        """The shortest way to the same results, in a forked child too."""
        return self.hot if self._stays_on_numpy else self


def executable_in(run: object) -> Executable | None:
    """The executable that a runner only hands its operands to, if any."""
    found = run.executable if type(run) is Tiered else run.hot if type(run) is Warming else run
    return found if isinstance(found, Executable) else None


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
    finish = written_program(rest)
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
    is_plain = primitive.numpy is not None and (primitive.elementwise or limit > SMALL)
    step: float = _PLAIN_STEP if is_plain else _LONG_STEP
    if is_plain and primitive.cheap:
        step = _CHEAP_STEP
    return step + _TRIP_TO_THREADS * _size(eqn) / limit
