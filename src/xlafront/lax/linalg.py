"""Matrix factorizations and solvers. All of them take batches in their leading axes."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.linalg.cholesky import cholesky, cholesky_update, symmetric_product
from xlafront._src.linalg.condensed import hessenberg, schur, tridiagonal
from xlafront._src.linalg.eigen import EighImplementation, EigImplementation, eig, eigh
from xlafront._src.linalg.lu import lu, lu_pivots_to_permutation
from xlafront._src.linalg.qr import householder_product, ormqr, qr
from xlafront._src.linalg.svd import SvdAlgorithm, svd
from xlafront._src.linalg.triangular import triangular_solve
from xlafront._src.linalg.tridiagonal import tridiagonal_solve

_guard_exports(globals())
