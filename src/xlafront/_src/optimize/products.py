"""Products that sum over several leading axes, as the gradients of weights do.

XLA transposes an operand of those in memory, together with whatever computes it. It does not once
they are plain matrix products. Reshapes are free, so this has no price.
"""

import math

from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr
from xlafront._src.ops.products.dot import dot_general_p
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.optimize.edit import append, substitute
from xlafront._src.values.array import Array

MIN_RESULT = 256  # Elements. XLA has a quicker way to sum into fewer.


def _rule(eqn: Eqn, eqns: list[Eqn]) -> list[Atom] | None:
    if eqn.primitive is not dot_general_p or eqn.outvars[0].aval.size < MIN_RESULT:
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


def as_matrix_products(jaxpr: Jaxpr) -> Jaxpr:
    return substitute(jaxpr, _rule) if dot_general_p in jaxpr.primitives else jaxpr
