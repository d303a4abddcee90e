"""Matrix factorizations and solvers. All of them take batches in their leading axes."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.linalg.cholesky import (
    cholesky as cholesky,
    cholesky_update as cholesky_update,
    symmetric_product as symmetric_product,
)
from xlafront._src.linalg.condensed import (
    hessenberg as hessenberg,
    schur as schur,
    tridiagonal as tridiagonal,
)
from xlafront._src.linalg.eigen import (
    EighImplementation as EighImplementation,
    EigImplementation as EigImplementation,
    eig as eig,
    eigh as eigh,
)
from xlafront._src.linalg.lu import lu as lu, lu_pivots_to_permutation as lu_pivots_to_permutation
from xlafront._src.linalg.qr import (
    householder_product as householder_product,
    ormqr as ormqr,
    qr as qr,
)
from xlafront._src.linalg.svd import SvdAlgorithm as SvdAlgorithm, svd as svd
from xlafront._src.linalg.triangular import triangular_solve as triangular_solve
from xlafront._src.linalg.tridiagonal import tridiagonal_solve as tridiagonal_solve

_guard_exports(globals())
