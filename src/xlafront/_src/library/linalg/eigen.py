"""Eigenvalues and eigenvectors."""

import enum
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.api.derivatives.custom_jvp import custom_jvp
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.base.lists import keep
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.library.linalg.clusters import (
    are_close,
    exposed,
    inverse_wide_gaps,
    times_zero,
    turn,
)
from xlafront._src.library.linalg.lu import inverse, solve_general
from xlafront._src.library.linalg.matrices import (
    adjoint,
    as_row,
    conjugated,
    dot,
    from_triangle,
    hermitian_part,
    inverse_gaps,
    main_diagonal,
    transposed,
)
from xlafront._src.library.linalg.routine import (
    OneResult,
    finite,
    host_lapack,
    kernel,
    on_xla,
    routine,
    side,
    succeeded,
    unavailable,
    xla_builtin,
)
from xlafront._src.library.numpy.creation import zeros_like
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray


class EighImplementation(enum.Enum):
    """The algorithm of `eigh`. CPUs have QR, TPUs have JACOBI, and GPUs have both."""

    QR = "qr"
    JACOBI = "jacobi"
    QDWH = "qdwh"


class EigImplementation(enum.Enum):
    """The library behind `eig`. Only LAPACK is available."""

    CUSOLVER = "cusolver"
    MAGMA = "magma"
    LAPACK = "lapack"


def index_range(name: str, subset: Sequence[int], size: int) -> slice:
    start, stop = map(operator.index, subset)
    if not 0 <= start < stop <= size:
        raise ValueError(f"{name}: subset_by_index {subset} is no nonempty range in 0..{size}.")
    return slice(start, stop)


def eigh(
    x: ArrayLike,
    *,
    lower: bool = True,
    symmetrize_input: bool = True,
    sort_eigenvalues: bool = True,
    subset_by_index: tuple[int, int] | None = None,
    implementation: EighImplementation | None = None,
) -> tuple[Array, Array]:
    """The eigenvectors and the eigenvalues of a Hermitian matrix, in that order.

    Args:
        x: of shape (..., n, n).
        lower: read the lower triangle, and not the upper one.
        symmetrize_input: average `x` with its adjoint. Otherwise the value and the derivative read
            only that triangle.
        sort_eigenvalues: has no effect, as they always ascend.
        subset_by_index: (start, stop) of the eigenvalues to return. All are still computed.
        implementation: an `EighImplementation`; by default the platform's own.

    Returns:
        `(v, w)`, where column `v[..., :, i]` belongs to the real eigenvalue `w[..., i]`.
    """
    del sort_eigenvalues  # False allows any order, so also this one.
    v, w = hermitian_spectrum(as_array(x), lower, symmetrize_input, True, implementation)
    if subset_by_index is None:
        return v, w
    chosen = index_range("eigh", subset_by_index, w.shape[-1])
    return v[..., chosen], w[..., chosen]


def hermitian_spectrum(
    x: Array,
    lower: bool,
    symmetrize: bool,
    vectors: bool,
    algorithm: EighImplementation | None = None,
) -> list[Array]:
    """The eigenvectors, if asked for, and the eigenvalues."""
    side("eigh", x)
    return eigh_p.bind(
        hermitian_part(x) if symmetrize else x,
        lower=bool(lower),
        vectors=vectors,
        algorithm=algorithm and EighImplementation(algorithm),
    )


def _eigh_results(x: ShapedArray, *, vectors: bool, **_: Any) -> list[OneResult]:
    return [(x.shape, x.dtype)] * vectors + [((side("eigh", x),), dtypes.to_real(x.dtype))]


def _offers(platform: str, algorithm: EighImplementation | None) -> bool:
    known = {"cpu": ["QR"], "gpu": ["QR", "JACOBI"], "tpu": ["JACOBI"]}[platform]
    return algorithm is None or algorithm.name in known


def _eigh_numpy(x: np.ndarray, *, lower: bool, vectors: bool, algorithm: Any) -> list[np.ndarray]:
    if not _offers("cpu", algorithm):
        return on_xla(eigh_p, [x], {"lower": lower, "vectors": vectors, "algorithm": algorithm})
    solver = host_lapack("heevd" if x.dtype.kind == "c" else "syevd", x)
    w, v = succeeded(*solver(x, compute_v=vectors, lower=lower))
    return [v, w] if vectors else [w]


def _lower_eigh(
    ctx: Emitter, out: list[ShapedArray], x: Value, *, lower: bool, vectors: bool, algorithm: Any
) -> list[Value]:
    if not _offers(ctx.platform, algorithm):
        raise unavailable(f"eigh with {algorithm}", ctx.platform)
    both = [x.aval, out[-1]]
    if ctx.platform == "cpu":
        name = "heevd" if x.aval.kind == "c" else "syevd"
        mode, uplo = "V" if vectors else "N", "L" if lower else "U"
        found = kernel(ctx, name, [x], both, status=True, mode=mode, uplo=uplo)
    elif ctx.platform == "gpu":
        code = chr([None, EighImplementation.QR, EighImplementation.JACOBI].index(algorithm))
        found = kernel(ctx, "syevd", [x], both, status=True, algorithm=code, lower=lower)
    else:
        # The triangle to read, whether to sort, the most sweeps and the tolerance.
        found = xla_builtin("Eigh", f"{lower:d},1,100,1e-6")(ctx, both, x)
    return found[-len(out) :]


@functools.partial(custom_jvp, nondiff_argnums=(0, 1))
def _steady(lower: bool, algorithm: Any, x: Array) -> list[Array]:
    """The exposed vectors and values, the steady ones, and the rest; see `clusters.py`."""
    v, w = eigh_p.bind(x, lower=lower, vectors=True, algorithm=algorithm)
    return [v, w, v, w, zeros_like(v)]


@_steady.defjvp
def _steady_jvp(lower: bool, algorithm: Any, primals: Any, tangents: Any) -> Any:
    v, w = eigh_p.bind(*primals, lower=lower, vectors=True, algorithm=algorithm)
    core = dot(adjoint(v), from_triangle(tangents[0], lower), v)
    dv, dw = dot(v, core * inverse_wide_gaps(w, v.dtype)), main_diagonal(core).real
    rest = select(are_close(w), core, 0)
    return [v, w, v, w, zeros_like(v)], [exposed(dv, rest), exposed(dw, rest), dv, dw, rest]


def _eigh_jvp(
    primals: Sequence[Array],
    tangents: Sequence[Array],
    *,
    lower: bool,
    vectors: bool,
    algorithm: Any,
) -> Any:
    *results, v, w, rest = _steady(lower, algorithm, *primals)
    moved = dot(from_triangle(tangents[0], lower), v)
    dw = (conjugated(v) * moved).sum(-2).real
    if not vectors:
        return results[1:], [dw]
    core, slopes = dot(adjoint(v), moved), inverse_wide_gaps(w, v.dtype)
    across = (core + times_zero(rest, core * slopes)) * slopes
    zeros, (within,) = turn(core, w, 1)
    return results, [dot(v, across + within), dw + zeros]


eigh_p: Primitive = routine(
    "eigh",
    (2,),
    _eigh_results,
    _eigh_numpy,
    dict.fromkeys(["cpu", "gpu", "tpu"], _lower_eigh),
    iterates=True,
    jvp=_eigh_jvp,
)


def eig(
    x: ArrayLike,
    *,
    compute_left_eigenvectors: bool = True,
    compute_right_eigenvectors: bool = True,
    enable_eigvec_derivs: bool = False,
    implementation: EigImplementation | None = None,
    use_magma: bool | None = None,
) -> list[Array]:
    """The eigenvalues and the eigenvectors of a square matrix.

    Args:
        x: of shape (..., n, n).
        compute_left_eigenvectors, compute_right_eigenvectors: which vectors to return.
        enable_eigvec_derivs: allow derivatives of the vectors. They exist only if the eigenvalues
            are distinct, and each vector has a single largest component.
        implementation, use_magma: anything but LAPACK is refused.

    Returns:
        A list of the complex eigenvalues, then the left and the right eigenvectors that are asked
        for, as columns. Each has unit length, and its largest component is real.
    """
    if use_magma or implementation not in (None, EigImplementation.LAPACK):
        raise NotImplementedError("eig is implemented only with LAPACK.")
    return eig_p.bind(
        as_array(x),
        compute_left_eigenvectors=bool(compute_left_eigenvectors),
        compute_right_eigenvectors=bool(compute_right_eigenvectors),
        enable_eigvec_derivs=bool(enable_eigvec_derivs),
    )


def _sides(params: Params) -> tuple[bool, bool]:
    return params["compute_left_eigenvectors"], params["compute_right_eigenvectors"]


def _eig_results(x: ShapedArray, **params: bool) -> list[OneResult]:
    dtype = dtypes.to_complex(x.dtype)
    return [((side("eig", x),), dtype)] + [(x.shape, dtype)] * sum(_sides(params))


def _eig_numpy(x: np.ndarray, **params: bool) -> Sequence[np.ndarray]:
    from scipy import linalg

    left, right = _sides(params)
    found = linalg.eig(finite(x), left=left, right=right, check_finite=False)
    return found if left or right else [found]


def _lower_eig(ctx: Emitter, out: list[ShapedArray], x: Value, **params: bool) -> list[Value]:
    (left, right), is_complex = _sides(params), x.aval.kind == "c"
    parts = [out[0].update(dtype=x.aval.dtype)] * (1 if is_complex else 2)
    results = parts + [out[0].update(x.aval.shape)] * 2
    flags: dict[str, Any]
    if ctx.platform == "cpu":
        name, flags = "geev", {"compute_left": "NV"[left], "compute_right": "NV"[right]}
    else:
        name = "hybrid_eig_comp" if is_complex else "hybrid_eig_real"
        flags = {"left": left, "right": right, "magma": "off"}
    *w, vl, vr = kernel(ctx, name, [x], results, overwrites=(), status=True, **flags)
    values = w[0] if len(w) == 1 else ctx.op("stablehlo.complex", w, out[0])
    return [values, *keep([vl, vr], _sides(params))]


def _eigenvector_tangent(w: Array, v: Array, dx: Array) -> Array:
    dv = dot(v, solve_general(v, dot(dx, v)) * inverse_gaps(w))
    # Add the multiple of each vector that keeps its length, and its largest component real.
    rows = broadcasted_iota(dtypes.default_int(), v.shape, v.ndim - 2)
    largest = rows == as_row(abs(v).argmax(-2))
    turn = (dv * select(largest, 1 / select(largest, v, 1), 0)).sum(-2)
    stretch = (conjugated(v) * dv).sum(-2)
    return dv - v * as_row(stretch + conjugated(stretch) + turn - conjugated(turn)) * 0.5


def _eig_jvp(primals: Sequence[Array], tangents: Sequence[Array], **params: bool) -> Any:
    left, right = _sides(params)
    if (left or right) and not params["enable_eigvec_derivs"]:
        raise NotImplementedError(
            "The eigenvectors of a general matrix are not always differentiable. Use eigvals or "
            "eigh, or lax.linalg.eig(..., enable_eigvec_derivs=True)."
        )
    needed = {"compute_right_eigenvectors": True, "enable_eigvec_derivs": True}
    w, *vl, vr = eig_p.bind(*primals, **params | needed)
    dx = convert(tangents[0], w.dtype)
    found = [(w, (transposed(inverse(vr)) * dot(dx, vr)).sum(-2))]
    if left:
        found.append((vl[0], _eigenvector_tangent(conjugated(w), vl[0], adjoint(dx))))
    if right:
        found.append((vr, _eigenvector_tangent(w, vr, dx)))
    return [x for x, _ in found], [tangent for _, tangent in found]


eig_p: Primitive = routine(
    "eig",
    (2,),
    _eig_results,
    _eig_numpy,
    {"cpu": _lower_eig, "gpu": _lower_eig},
    iterates=True,
    jvp=_eig_jvp,
)
