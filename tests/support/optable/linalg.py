import functools

import numpy as np
import scipy.linalg

import xlafront.numpy as xnp
import xlafront.scipy.linalg as sla
from support.optable import Op, normal
from xlafront.lax import linalg as lax
from xlafront.numpy import linalg as nla

DTYPES = ("float32", "complex64")
SQUARE = [[(3, 3)], [(2, 4, 4)], [(1, 1)], [(0, 0)], [(0, 2, 2)]]
TALL = [[(4, 2)], [(2, 3, 3)], [(2, 0)]]
WIDE = [[(2, 4)], [(2, 1, 3)], [(0, 2)]]
SYSTEM = [[(3, 3), (3, 2)], [(2, 3, 3), (3,)], [(3, 3), (2, 3, 1)], [(0, 0), (0, 2)]]
H = lambda x: x.conj().mT


def regular(rng, shape, dtype):
    """Well conditioned, and in need of pivoting."""
    return (normal(rng, shape, dtype) + 4 * np.eye(*shape[-2:])[::-1]).astype(dtype)


def dominant(rng, shape, dtype):
    """Positive definite in whichever triangle is read, and not symmetric."""
    return (normal(rng, shape, dtype) / 2 + 4 * np.eye(*shape[-2:])).astype(dtype)


def row(name, fun, reference, shapes, sample=normal, dtypes=DTYPES, order=1, **options):
    return Op(
        f"linalg.{name}", fun, reference, shapes, dtypes, sample, order, tolerance=5, **options
    )


def same(name, module, reference_module, shapes, sample=normal, *, order=1, **keywords):
    """A function beside its namesake."""
    fun, reference = (
        functools.partial(getattr(m, name), **keywords) for m in (module, reference_module)
    )
    label = f"{reference_module.__name__[:5]}.{name}{keywords or ''}{shapes[0]}"
    return row(label, fun, reference, shapes, sample, order=order)


def triangular(left, lower, transpose, conjugate, unit):
    def reference(a, b):
        a = np.tril(a) if lower else np.triu(a)
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a) if unit else a
        a = a.mT if transpose else a
        a = a.conj() if conjugate else a
        return np.linalg.inv(a) @ b if left else b @ np.linalg.inv(a)

    flags = dict(left_side=left, lower=lower, transpose_a=transpose, conjugate_a=conjugate)
    fun = functools.partial(lax.triangular_solve, **flags, unit_diagonal=unit)
    shapes = [[(2, 3, 3), (2, 3, 2) if left else (2, 2, 3)]]
    name = f"triangular_solve{left, lower, transpose, conjugate, unit}"
    return row(name, fun, reference, shapes, [dominant, normal], order=2)


def banded(dl, d, du, b):
    n = d.shape[-1]
    a = sum(x[..., None] * np.eye(n, k=k) for x, k in [(dl, -1), (d, 0), (du, 1)])
    return np.linalg.solve(a, b)


def projectors(v):
    """Vectors, without their arbitrary phases."""
    return v[..., :, None, :] * v.conj()[..., None, :, :]


def of_eigh(w, v):
    return w, projectors(v)


def of_svd(u, s, vh):
    return s, u[..., :, :, None] * vh[..., None, :, :]


def schur_invariants(library):
    """The factors themselves are not unique, and differ between builds of LAPACK."""

    def invariants(x):
        t, z = library.schur(x)
        below = t.diagonal(-1)
        if x.dtype.kind == "f":  # A real form has 2x2 blocks, which never touch.
            below = below[1:] * below[:-1]
        return z @ t @ H(z), z @ H(z), t.diagonal(-2), below

    return invariants


def pencil(module, kind):
    return lambda a, b: of_eigh(*module.eigh(hermitian(a), hermitian(b), type=kind))


hermitian = lambda x: (x + H(x)) / 2
thin_svd = lambda module: lambda x: of_svd(*module.svd(x, full_matrices=False))
numpy = lambda name, *args, **keywords: same(name, nla, np.linalg, *args, **keywords)
scipys = lambda name, *args, **keywords: same(name, sla, scipy.linalg, *args, **keywords)
ONE = [[(3, 3)], [(1, 1)]]
BANDS = [[(4,), (4,), (4,), (4, 2)], [(2, 1), (2, 1), (2, 1), (2, 1, 1)]]

OPS = [
    *[triangular(*map(bool, flags)) for flags in
      [(1, 1, 0, 0, 0), (1, 0, 1, 1, 1), (0, 1, 1, 0, 0), (0, 0, 0, 1, 0)]],
    row("tridiagonal_solve", lax.tridiagonal_solve, banded, BANDS, order=2),
    row("symmetric_product", lambda a, c: lax.symmetric_product(a, c, alpha=2.0, beta=0.5),
        lambda a, c: 2 * a @ a.mT + c / 2, [[(3, 2), (3, 3)]]),
    row("cholesky", nla.cholesky, lambda x: np.linalg.cholesky(hermitian(x)), SQUARE, dominant,
        order=2),
    row("cholesky_update", lambda r, w: lax.cholesky_update(xnp.triu(r), w),
        lambda r, w: np.linalg.cholesky(np.triu(r).T @ np.triu(r) + np.outer(w, w)).T,
        [[(3, 3), (3,)]], [dominant, normal], ("float32",), order=0, vmap=False),
    row("eigh", lambda x: of_eigh(*nla.eigh(x)), lambda x: of_eigh(*np.linalg.eigh(hermitian(x))),
        SQUARE, order=2),
    row("eigvalsh", lambda x: nla.eigvalsh(x, "U", symmetrize_input=False),
        lambda x: np.linalg.eigvalsh(x, "U"), SQUARE),
    row("eigvals", lambda x: (nla.eigvals(x) ** 3).sum(-1),
        lambda x: np.linalg.trace(x @ x @ x), SQUARE, order=2),
    row("svd tall", thin_svd(nla), thin_svd(np.linalg), TALL, order=2),
    row("svd wide", thin_svd(nla), thin_svd(np.linalg), WIDE),
    row("svd hermitian", lambda x: of_svd(*nla.svd(x, hermitian=True)),
        lambda x: of_svd(*np.linalg.svd(hermitian(x))), SQUARE[:2]),
    numpy("svdvals", TALL + WIDE),
    numpy("qr", TALL, order=2),
    numpy("qr", WIDE),
    numpy("qr", TALL, mode="complete"),
    numpy("qr", TALL[:2], mode="raw", order=0),
    numpy("solve", SYSTEM, [regular, normal], order=2),
    numpy("inv", SQUARE, regular),
    numpy("pinv", TALL, order=2),
    numpy("pinv", WIDE),
    numpy("det", [[(4, 4)], [(2, 2)], *SQUARE], order=2),
    numpy("slogdet", SQUARE, regular, order=2),
    row("slogdet by qr", lambda x: nla.slogdet(x, method="qr"), np.linalg.slogdet, SQUARE, regular),
    row("lstsq", nla.lstsq, np.linalg.lstsq, [[(4, 2), (4,)], [(3, 2), (3, 2)]]),
    *[numpy("matrix_power", SQUARE[:2], dominant, n=n) for n in (-2, 0, 5)],
    numpy("matrix_rank", [[(3, 2)], [(2, 2, 3)], [(3,)]], order=0),
    numpy("tensorinv", [[(2, 1, 2)]], regular),
    numpy("tensorsolve", [[(2, 2, 1), (2,)]], axes=(0,)),
    *[numpy("cond", SQUARE[:2], regular, p=p) for p in (None, -2, 1)],
    numpy("norm", [[(2, 3, 2)], [()], [(0,)]], order=2),
    *[numpy("vector_norm", [[(2, 3, 2)]], ord=p, axis=(0, 2)) for p in (0, 1, 3, np.inf, -np.inf)],
    *[numpy("norm", [[(2, 3, 4)]], ord=p, axis=(2, 0), keepdims=True)
      for p in ("fro", "nuc", 1, -2, np.inf)],
    numpy("matrix_norm", TALL),
    numpy("cross", [[(2, 3), (3,)]]),
    numpy("outer", [[(2,), (3,)]]),
    numpy("trace", [[(2, 3, 4)]], offset=1),
    numpy("diagonal", [[(2, 3, 4)]], offset=-1),
    numpy("tensordot", [[(2, 3), (3, 2)]], axes=1),
    row("multi_dot", lambda *xs: nla.multi_dot(xs), lambda *xs: np.linalg.multi_dot(xs),
        [[(4, 2), (2, 3), (3, 1), (1, 2)], [(2,), (2, 3), (3, 2), (2,)]]),
    scipys("cholesky", ONE, dominant),
    scipys("lu", [[(4, 2)], [(3, 3)]], order=2),
    scipys("lu", [[(2, 4)], [(4, 3)]], permute_l=True),
    scipys("lu_factor", [[(3, 3)], [(10, 10)]], regular),
    scipys("qr", [[(4, 3)], [(2, 3)]], pivoting=True, mode="economic"),
    scipys("solve_triangular", SYSTEM[:1], [dominant, normal], trans="C", lower=True),
    row("lu_solve", lambda a, b: sla.lu_solve(sla.lu_factor(a), b, 2),
        lambda a, b: np.linalg.solve(H(a), b), SYSTEM, [regular, normal]),
    row("cho_solve", lambda a, b: sla.cho_solve(sla.cho_factor(hermitian(a)), b),
        lambda a, b: np.linalg.solve(hermitian(a), b), SYSTEM, [dominant, normal]),
    row("solve positive", lambda a, b: sla.solve(hermitian(a), b, assume_a="pos"),
        lambda a, b: np.linalg.solve(hermitian(a), b), SYSTEM[:2], [dominant, normal]),
    *[row(f"generalized eigh {kind}", pencil(sla, kind), pencil(scipy.linalg, kind),
          [[(3, 3), (3, 3)]], [normal, dominant]) for kind in (1, 2, 3)],
    row("scipy.schur", schur_invariants(sla), schur_invariants(scipy.linalg), ONE, order=0),
    scipys("hessenberg", [[(4, 4)], [(1, 1)]], calc_q=True, order=0),
    row("polar", sla.polar, scipy.linalg.polar, [[(3, 2)], [(2, 3)]], order=0),
    row("polar by svd", lambda x: sla.polar(x, "left", method="svd"),
        lambda x: scipy.linalg.polar(x, "left"), [[(2, 3)]]),
    scipys("block_diag", [[(2, 3), (2,), ()], [(0, 2), (1, 1), (2, 0)]]),
    scipys("toeplitz", [[(3,), (4,)], [(1,), (2,)], [(0,), (2,)]]),
    scipys("toeplitz", [[(3,)]]),
    scipys("hankel", [[(4,), (2,)], [(3,), (1,)]]),
    scipys("circulant", [[(4,)], [(2, 3)]]),
]  # fmt: skip
