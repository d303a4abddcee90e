"""A whole jaxpr on NumPy, whatever its size, and an estimate of how long that takes.

The estimates depend only on the program, so whatever is decided by them repeats from run to run.
They are in seconds of a 3 GHz core, and right to within a factor of about three.
"""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from xlafront._src.base.lists import cut
from xlafront._src.control.scan import scan_p
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.primitive import Holds
from xlafront._src.core.stage import memoized, stage
from xlafront._src.ops.effects.callbacks import may_call_python
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim_p
from xlafront._src.ops.shape.shapes import reshape_p, transpose_p
from xlafront._src.run.host import suits_numpy
from xlafront._src.run.numpy_program import Hosts, OnHosts, eagerly, in_turn

_PER_EQUATION = 5e-6
_PER_MULTIPLY_ADD = 4e-11
# Per element: of cheap arithmetic, of other elementwise functions and of the rest, such as sorts.
_CHEAP, _ELEMENTWISE, _OTHER = 1e-9, 5e-9, 1e-8
_SLOWER_IN_16_BITS = 8
_VIEWS = broadcast_in_dim_p, reshape_p, transpose_p
COMPILER_START, _COMPILING_AN_EQUATION = 0.02, 4e-4


class CannotInterpret(Exception):
    """The program has an operation that only XLA can run."""


class Interpreted(NamedTuple):
    """`run(*operands)` gives the list of results.

    Attributes:
        seconds: of one run, of which `bulk` is spent inside NumPy's loops.
        compiling: what XLA would take to compile the same.
    """

    run: OnHosts
    seconds: float
    bulk: float
    compiling: float


@memoized
def interpret(jaxpr: Jaxpr) -> Interpreted:
    expansions: dict[Hashable, Interpreted] = {}
    parts = [_equation(eqn, expansions) for eqn in jaxpr.eqns]
    run = in_turn(jaxpr, [(part.run, True) for part in parts])
    seconds, bulk = sum(part.seconds for part in parts), sum(part.bulk for part in parts)
    return Interpreted(run, seconds, bulk, sum(part.compiling for part in parts))


def _equation(eqn: Eqn, expansions: dict[Hashable, Interpreted]) -> Interpreted:
    primitive, avals = eqn.primitive, [atom.aval for atom in eqn.invars]
    is_held = all(suits_numpy(atom.aval, math.inf) for atom in (*eqn.invars, *eqn.outvars))
    if eqn.effects or primitive.placement or may_call_python(primitive) or not is_held:
        raise CannotInterpret
    if primitive.holds is Holds.CALL:
        return interpret(eqn.params["jaxpr"])
    if primitive.holds is Holds.BRANCHES:
        return _branches(list(map(interpret, eqn.bodies)))
    if primitive.holds is Holds.LOOP:
        return (_scan if primitive is scan_p else _while)(eqn, interpret(eqn.params["jaxpr"]))
    if primitive.numpy is not None:
        rule, bulk = functools.partial(primitive.numpy, **eqn.params), _bulk(eqn)
        run = rule if primitive.multiple_results else lambda *xs: [rule(*xs)]
        return Interpreted(run, _PER_EQUATION + bulk, bulk, _COMPILING_AN_EQUATION)
    if primitive.impl is not None and not eqn.invars:
        return Interpreted(functools.partial(eagerly, eqn), _PER_EQUATION, 0, 0)
    if (expand := primitive.expand) is None:
        raise CannotInterpret
    key = eqn if primitive.opaque else (primitive, *avals, *eqn.params.items())
    if key not in expansions:
        jaxpr, consts = stage(lambda *xs: primitive.listed(expand(*xs, **eqn.params)), avals)
        body = interpret(jaxpr)
        run = functools.partial(body.run, *[x._known() for x in consts])
        expansions[key] = body._replace(run=run)
    return expansions[key]


def _bulk(eqn: Eqn) -> float:
    primitive, avals = eqn.primitive, [atom.aval for atom in eqn.invars]
    if primitive in _VIEWS:
        return 0
    results = [var.aval for var in eqn.outvars]
    touched = results if primitive.reads_little else avals + results
    elements = max([aval.size for aval in touched], default=0)
    rate = _CHEAP if primitive.cheap else _ELEMENTWISE if primitive.elementwise else _OTHER
    seconds = elements * (_CHEAP if primitive.linear or primitive.cost else rate)
    if primitive.cost:
        seconds += results[0].size * primitive.cost(*avals, **eqn.params) * _PER_MULTIPLY_ADD
    is_half = any(aval.kind == "f" and aval.dtype.itemsize == 2 for aval in touched)
    return seconds * _SLOWER_IN_16_BITS if is_half else seconds


def _branches(branches: Sequence[Interpreted]) -> Interpreted:
    slowest = max(branches, key=lambda branch: branch.seconds)
    return slowest._replace(
        run=lambda index, *operands: branches[index].run(*operands),
        compiling=sum(branch.compiling for branch in branches),
    )


def _scan(eqn: Eqn, body: Interpreted) -> Interpreted:
    length, sizes = eqn.params["length"], (eqn.params["num_consts"], eqn.params["num_carry"])
    order = range(length)[:: -1 if eqn.params["reverse"] else 1]

    def run(*operands: np.ndarray) -> Hosts:
        consts, carry, xs = cut(operands, *sizes)
        stacks = [np.empty(var.aval.shape, var.aval.storage) for var in eqn.outvars[len(carry) :]]
        for i in order:
            carry, rows = cut(body.run(*consts, *carry, *[x[i, ...] for x in xs]), len(carry))
            for stack, row in zip(stacks, rows, strict=True):
                stack[i] = row
        return carry + stacks

    step = body.seconds + _PER_EQUATION
    return Interpreted(run, length * step, length * body.bulk, body.compiling + COMPILER_START / 2)


def _while(eqn: Eqn, body: Interpreted) -> Interpreted:
    """Its length is not known. One that goes on for long is compiled alone, and finished by XLA."""
    compiling, step = body.compiling + COMPILER_START / 2, body.seconds + _PER_EQUATION
    most_steps = int(compiling / 4 / step)
    if not most_steps:
        raise CannotInterpret

    def run(*operands: np.ndarray) -> Hosts:
        consts, carry = cut(operands, eqn.params["num_consts"])
        for _ in range(most_steps):
            if not carry[0]:
                return carry
            carry = list(body.run(*consts, *carry))
        return eagerly(eqn, *consts, *carry)

    return Interpreted(run, most_steps * step, 0, compiling)
