"""SciPy's linear algebra. Failures give NaN, and leading axes are batch axes."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.linalg.matrix_functions import expm, expm_frechet, solve_sylvester, sqrtm
from xlafront._src.linalg.scipy_factors import (
    cho_factor,
    cho_solve,
    cholesky,
    det,
    eigh,
    hessenberg,
    inv,
    lu,
    lu_factor,
    lu_solve,
    polar,
    qr,
    schur,
    solve,
    solve_triangular,
    svd,
)
from xlafront._src.linalg.special_matrices import (
    block_diag,
    circulant,
    hadamard,
    hankel,
    hilbert,
    toeplitz,
)

_guard_exports(globals())
