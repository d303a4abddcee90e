"""NumPy's linear algebra. Failures give NaN, and leading axes are batch axes."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.linalg.determinants import det, slogdet
from xlafront._src.linalg.norms import cond, matrix_norm, norm, vector_norm
from xlafront._src.linalg.numpy_factors import (
    cholesky,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    qr,
    svd,
    svdvals,
)
from xlafront._src.linalg.numpy_products import (
    cross,
    diagonal,
    matmul,
    multi_dot,
    outer,
    tensordot,
    trace,
)
from xlafront._src.linalg.numpy_solvers import (
    inv,
    lstsq,
    matrix_power,
    matrix_rank,
    pinv,
    solve,
    tensorinv,
    tensorsolve,
)
from xlafront._src.numpy.products import vecdot
from xlafront._src.numpy.shapes import matrix_transpose

_guard_exports(globals())
