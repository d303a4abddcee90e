"""Matrix factorizations and solvers. All of them take batches in their leading axes."""

from xlafront._src.library.linalg.cholesky import (
    cholesky as cholesky,
    cholesky_update as cholesky_update,
    symmetric_product as symmetric_product,
)
from xlafront._src.library.linalg.condensed import (
    hessenberg as hessenberg,
    schur as schur,
    tridiagonal as tridiagonal,
)
from xlafront._src.library.linalg.eigen import (
    EighImplementation as EighImplementation,
    EigImplementation as EigImplementation,
    eig as eig,
    eigh as eigh,
)
from xlafront._src.library.linalg.lu import (
    lu as lu,
    lu_pivots_to_permutation as lu_pivots_to_permutation,
)
from xlafront._src.library.linalg.polar import qdwh as qdwh
from xlafront._src.library.linalg.qr import (
    householder_product as householder_product,
    ormqr as ormqr,
    qr as qr,
)
from xlafront._src.library.linalg.svd import SvdAlgorithm as SvdAlgorithm, svd as svd
from xlafront._src.library.linalg.triangular import triangular_solve as triangular_solve
from xlafront._src.library.linalg.tridiagonal import tridiagonal_solve as tridiagonal_solve
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
