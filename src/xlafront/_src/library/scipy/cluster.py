"""Vector quantization."""

from xlafront._src.api.derivatives.custom_jvp import stop_gradient
from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg.matrices import as_column, as_row, conjugated
from xlafront._src.library.linalg.norms import vector_norm
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.ops.pointwise.elementwise import widened
from xlafront._src.values.array import Array, ArrayLike


@composite("check_finite")
def vq(obs: ArrayLike, code_book: ArrayLike, check_finite: bool = True) -> tuple[Array, Array]:
    """For each row of `obs`, the index of the nearest row of `code_book`, and its distance."""
    x, codes = promote_inexact("vq", obs, code_book)
    if (
        x.ndim not in (1, 2)
        or codes.shape[1:] != x.shape[1:]
        or not codes.ndim
        or not codes.shape[0]
    ):
        raise ValueError(
            "vq takes shapes (m, n) and (k, n), or (m,) and (k,), with at least one code; got "
            f"{x.shape} and {codes.shape}."
        )
    if x.ndim == 1:
        x, codes = as_column(x), as_column(codes)
    # A product of the two would be quicker, but cancels for points far from the origin.
    offsets = as_row(widened(stop_gradient(x))) - widened(stop_gradient(codes))
    nearest = (conjugated(offsets) * offsets).real.sum(-1).argmin(-1)
    return nearest, vector_norm(x - codes[nearest], axis=-1)
