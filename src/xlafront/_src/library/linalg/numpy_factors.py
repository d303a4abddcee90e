"""The factorizations of `numpy.linalg`. Where NumPy raises `LinAlgError`, they give NaN."""

from typing import Any, Literal, NamedTuple, overload

from xlafront._src.api.staging.composite import composite
from xlafront._src.api.staging.fused import fused
from xlafront._src.library.linalg import (
    cholesky as lax_cholesky,
    direct,
    eigen,
    qr as lax_qr,
    svd as lax_svd,
)
from xlafront._src.library.linalg.eigen import index_range
from xlafront._src.library.linalg.matrices import (
    adjoint,
    as_row,
    choose,
    matrix_operand,
    square_operand,
    take_rows,
    transposed,
)
from xlafront._src.library.linalg.qr import geqrf_p
from xlafront._src.library.numpy.index.taking import take_along_axis
from xlafront._src.library.numpy.sorting import argsort
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.types import Shape


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@direct.first_try(direct.cholesky)
@composite("upper", "symmetrize_input")
def cholesky(a: ArrayLike, *, upper: bool = False, symmetrize_input: bool = True) -> Array:
    """The Cholesky factor. Unlike NumPy, it averages the two triangles by default."""
    x = square_operand("cholesky", a)
    factor = lax_cholesky.cholesky(adjoint(x) if upper else x, symmetrize_input=symmetrize_input)
    return adjoint(factor) if upper else factor


def eig(a: ArrayLike) -> EigResult:
    """The eigenvalues and right eigenvectors, which are always complex."""
    return EigResult(*eigen.eig(square_operand("eig", a), compute_left_eigenvectors=False))


def eigvals(a: ArrayLike) -> Array:
    """The eigenvalues, which are always complex."""
    x = square_operand("eigvals", a)
    return eigen.eig(x, compute_left_eigenvectors=False, compute_right_eigenvectors=False)[0]


def _is_lower(name: str, uplo: str | None) -> bool:
    return choose(name, "UPLO", uplo, {None: True, "L": True, "U": False})


@composite("UPLO", "symmetrize_input")
def eigh(a: ArrayLike, UPLO: str | None = None, symmetrize_input: bool = True) -> EighResult:
    """The eigenvalues and eigenvectors of a Hermitian matrix, by default of its Hermitian part."""
    x = square_operand("eigh", a)
    v, w = eigen.eigh(x, lower=_is_lower("eigh", UPLO), symmetrize_input=symmetrize_input)
    return EighResult(w, v)


@composite("UPLO", "symmetrize_input")
def eigvalsh(a: ArrayLike, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Array:
    """The eigenvalues of a Hermitian matrix, by default of its Hermitian part."""
    x = square_operand("eigvalsh", a)
    return eigen.hermitian_spectrum(x, _is_lower("eigvalsh", UPLO), symmetrize_input, False)[0]


@overload
def qr(
    a: ArrayLike, mode: Literal["reduced", "complete", "raw", "full"] = "reduced"
) -> QRResult: ...
@overload
def qr(a: ArrayLike, mode: Literal["r"]) -> Array: ...
@overload
def qr(a: ArrayLike, mode: str = "reduced") -> Any: ...
@fused("a")
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """The QR factorization; `mode` is "reduced", "complete", "r" or "raw"."""
    x = matrix_operand("qr", a)
    modes = {"reduced": False, "complete": True, "r": False, "raw": False, "full": False}
    full = choose("qr", "mode", mode, modes)
    if mode == "raw":
        packed, taus = geqrf_p.bind(x)
        return QRResult(transposed(packed), taus)
    q, r = lax_qr.qr(x, full_matrices=full)
    return r if mode == "r" else QRResult(q, r)


@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: Literal[True] = True,
    hermitian: bool = False,
    subset_by_index: tuple[int, int] | None = None,
) -> SVDResult: ...
@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    *,
    compute_uv: Literal[False],
    hermitian: bool = False,
    subset_by_index: tuple[int, int] | None = None,
) -> Array: ...
@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    subset_by_index: tuple[int, int] | None = None,
) -> Any: ...
@fused("a")
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    subset_by_index: tuple[int, int] | None = None,
) -> Any:
    """The singular value decomposition, or without `compute_uv` the singular values."""
    x = matrix_operand("svd", a)
    subset: Any = subset_by_index and tuple(subset_by_index)
    if hermitian:
        return _hermitian_svd(x, compute_uv, subset)
    full, compute_uv = bool(full_matrices), bool(compute_uv)
    found = lax_svd.svd(x, full_matrices=full, compute_uv=compute_uv, subset_by_index=subset)
    return SVDResult(*found) if compute_uv else found


@composite("compute_uv", "subset")
def _hermitian_svd(x: Array, compute_uv: bool, subset: Shape | None) -> Any:
    *v, w = eigen.hermitian_spectrum(x, True, True, bool(compute_uv))
    order = argsort(abs(w))[..., ::-1]
    if subset is not None:
        order = order[..., index_range("svd", subset, w.shape[-1])]
    w = take_along_axis(w, order, -1)
    if not compute_uv:
        return abs(w)
    u = transposed(take_rows(transposed(v[0]), order))
    return SVDResult(u, abs(w), adjoint(select(as_row(w < 0), -u, u)))


def svdvals(x: ArrayLike, /) -> Array:
    """The singular values, in descending order."""
    return svd(x, compute_uv=False)
