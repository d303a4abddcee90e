"""Products in the arrangements that XLA runs well. Reshapes are free, so these have no price."""

import math
from typing import Any

from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr
from xlafront._src.ops.products.dot import dot_general_p
from xlafront._src.ops.products.dot_algorithms import DotAlgorithm
from xlafront._src.ops.shape.shapes import reshape, transpose_p
from xlafront._src.optimize.edit import append, substitute
from xlafront._src.values.array import Array

MIN_MATRIX = 4096
MIN_RESULT = 256  # Elements. XLA has a quicker way to sum into fewer.


def _over_one_axis(eqn: Eqn, eqns: list[Eqn]) -> list[Atom] | None:
    """A sum over several leading axes, as in the gradient of a weight, becomes a matrix product.

    XLA would transpose an operand in memory, together with whatever computes it.
    """
    if eqn.outvars[0].aval.size < MIN_RESULT:
        return None
    (x_sum, y_sum), (batch, _) = eqn.params["dimension_numbers"]
    count = len(x_sum)
    if batch or count < 2 or not x_sum == y_sum == tuple(range(count)):
        return None
    params = eqn.params | {"dimension_numbers": (((0,), (0,)), ((), ()))}

    def product(*operands: Array) -> list[Array]:
        flat = [
            reshape(x, (math.prod(x.shape[:count]), math.prod(x.shape[count:]))) for x in operands
        ]
        return [reshape(dot_general_p.bind(*flat, **params), eqn.outvars[0].aval.shape)]

    return append(eqns, product, *eqn.invars)


def _matrix_times_vector(eqn: Eqn, eqns: list[Eqn], made_by: dict[Any, Eqn]) -> list[Atom] | None:
    """One row times `w.T` becomes `w` times that row. XLA would read `w` by strides."""
    (row, matrix), (summed, batch) = eqn.invars, eqn.params["dimension_numbers"]
    source = made_by.get(matrix)
    if source is None or source.primitive is not transpose_p or matrix.aval.ndim != 2 or batch[0]:
        return None
    if summed[1] != (0,) or row.aval.size != matrix.aval.shape[0] or matrix.aval.size < MIN_MATRIX:
        return None
    if source.params["permutation"] != (1, 0) or row.aval.dtype != matrix.aval.dtype:
        return None
    params = eqn.params | {"dimension_numbers": (((1,), (0,)), ((), ()))}

    def product(w: Array, x: Array) -> list[Array]:
        column = dot_general_p.bind(w, reshape(x, (x.size,)), **params)
        return [reshape(column, eqn.outvars[0].aval.shape)]

    return append(eqns, product, source.invars[0], row)


def as_matrix_products(jaxpr: Jaxpr) -> Jaxpr:
    made_by: dict[Any, Eqn] = {}

    def rule(eqn: Eqn, eqns: list[Eqn]) -> list[Atom] | None:
        if eqn.primitive is transpose_p:
            made_by[eqn.outvars[0]] = eqn
        if eqn.primitive is not dot_general_p or type(eqn.params["precision"]) is DotAlgorithm:
            return None
        return _over_one_axis(eqn, eqns) or _matrix_times_vector(eqn, eqns, made_by)

    return substitute(jaxpr, rule) if dot_general_p in jaxpr.primitives else jaxpr
