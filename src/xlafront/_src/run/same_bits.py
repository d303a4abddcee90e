"""Compiling a program so that it gives the very bits that NumPy gives.

Both round an `exact` operation alike. But XLA fuses a product with a sum, folds constants together
and divides by multiplying, so each operand is hidden from it. Other operations stay on NumPy.
"""

import functools
from typing import Any

from xlafront._src.core.check import build_jaxpr
from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var
from xlafront._src.core.stage import eval_jaxpr, rebind, stage
from xlafront._src.ops.pointwise.arithmetic import div_p
from xlafront._src.ops.pointwise.bits import bitcast_convert_type_p, float_bits
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import INDEX


def _is_reproducible(eqn: Eqn) -> bool:
    primitive = eqn.primitive
    if primitive.holds:
        return False
    inexact = {x.aval.dtype for x in (*eqn.invars, *eqn.outvars) if x.aval.kind in "fc"}
    if primitive.exact_steps is not None:
        return inexact == {dtypes.float32}
    rounds = any(var.aval.kind == "f" for var in eqn.outvars)
    return inexact <= {dtypes.float32, dtypes.float64} and (primitive.exact or not rounds)


def split_reproducible(jaxpr: Jaxpr) -> tuple[Jaxpr, Jaxpr | None]:
    """As much of a program as XLA can reproduce, and the rest if there is any.

    The rest takes the program's operands, and then the results of the first part.
    """
    first: list[Eqn] = []
    rest: list[Eqn] = []
    late: set[Var] = set()
    for eqn in jaxpr.eqns:
        if _is_reproducible(eqn) and late.isdisjoint(eqn.invars):
            first.append(eqn)
        else:
            rest.append(eqn)
            late.update(eqn.outvars)
    if not rest:
        return jaxpr, None
    needed = {*jaxpr.outvars, *(atom for eqn in rest for atom in eqn.invars)}
    passed = [var for eqn in first for var in eqn.outvars if var in needed]
    return (
        build_jaxpr(jaxpr.invars, passed, first),
        build_jaxpr([*jaxpr.invars, *passed], jaxpr.outvars, rest),
    )


def with_numpys_rounding(jaxpr: Jaxpr) -> Jaxpr:
    """A reproducible program with a new first operand, which must be an int32 zero."""
    run = lambda zero, *args: eval_jaxpr(jaxpr, args, functools.partial(_apply, zero))
    return stage(run, [INDEX, *jaxpr.in_avals]).jaxpr


def _apply(zero: Array, eqn: Eqn, operands: list[Array]) -> Any:
    steps = eqn.primitive.exact_steps
    if eqn.primitive is div_p and operands[0].aval.kind == "f":
        # Older versions of XLA take the reciprocal of any scalar, even of one that is hidden.
        zero = convert(float_bits(operands[0]), zero.dtype) & zero
    if steps is None:
        return rebind(eqn, [_hidden(x, zero) for x in operands])
    body = stage(lambda *args: [steps(*args, **eqn.params)], [x.aval for x in operands])
    return eval_jaxpr(body.jaxpr, operands, functools.partial(_apply, zero))[0]


def _hidden(x: Array, zero: Array) -> Array:
    """The same floats, of which the compiler knows nothing."""
    if x.aval.kind != "f":
        return x
    bits = float_bits(x)
    same = bitcast_convert_type_p.bind(bits | convert(zero, bits.dtype), new_dtype=x.dtype)
    return convert(same, x.dtype, x.weak_type)
