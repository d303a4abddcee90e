"""Products with the orthogonal factor of a QR decomposition, which is not formed for them."""

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg.matrices import (
    as_column,
    as_row,
    choose,
    conjugated,
    dot,
    matrix_operand,
    resized,
)
from xlafront._src.library.linalg.qr import geqp3_p, geqrf_p, ormqr, qr
from xlafront._src.library.linalg.shortcuts import differentiated_as
from xlafront._src.library.numpy.diagonals import triu
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.ops.shape.broadcasting import broadcast_shapes, broadcast_to
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.sizes.dims import min_dim


@composite("mode", "pivoting", "conjugate", "overwrite_a", "overwrite_c")
def qr_multiply(
    a: ArrayLike,
    c: ArrayLike,
    mode: str = "right",
    pivoting: bool = False,
    conjugate: bool = False,
    overwrite_a: bool = False,
    overwrite_c: bool = False,
) -> tuple[Array, ...]:
    """`qr(a, mode="economic")`, with `c @ q` in place of `q`, or `q @ c` for the mode "left"."""
    left = choose("qr_multiply", "mode", mode, {"left": True, "right": False})
    a, given = promote_inexact("qr_multiply", a, c)
    m, n = matrix_operand("qr_multiply", a).shape[-2:]
    k = min_dim(m, n)
    c = (as_column if left else as_row)(given) if given.ndim == 1 else given
    if c.ndim < 2 or (c.shape[-2] != k if left else c.shape[-1] != m):
        raise ValueError(
            f"qr_multiply: q has shape {(m, k)}, so it cannot multiply shape {given.shape} from "
            f"the {mode}."
        )

    def plain(a: Array, c: Array) -> tuple[Array, ...]:
        q, *rest = qr(a, pivoting=pivoting, full_matrices=False)
        return dot(q, c) if left else dot(c, q), *rest

    def quick(a: Array, c: Array) -> tuple[Array, ...]:
        packed, *order, taus = (geqp3_p if pivoting else geqrf_p).bind(a)
        if left:
            product = ormqr(packed, taus, resized(c, m, c.shape[-1]))
        else:
            product = ormqr(packed, taus, c, left=False)[..., :k]
        return product, triu(resized(packed, k, n)), *order

    batch = broadcast_shapes(a.shape[:-2], c.shape[:-2])
    a, c = (broadcast_to(x, batch + x.shape[-2:]) for x in (a, c))
    product, *rest = differentiated_as(plain, quick)(a, conjugated(c) if conjugate else c)
    product = conjugated(product) if conjugate else product
    return product.squeeze(-1 if left else -2) if given.ndim == 1 else product, *rest
