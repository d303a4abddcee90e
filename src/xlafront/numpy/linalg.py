"""NumPy's linear algebra. Failures give NaN, and leading axes are batch axes."""

from xlafront._src.library.linalg.determinants import det as det, slogdet as slogdet
from xlafront._src.library.linalg.norms import (
    cond as cond,
    matrix_norm as matrix_norm,
    norm as norm,
    vector_norm as vector_norm,
)
from xlafront._src.library.linalg.numpy_factors import (
    cholesky as cholesky,
    eig as eig,
    eigh as eigh,
    eigvals as eigvals,
    eigvalsh as eigvalsh,
    qr as qr,
    svd as svd,
    svdvals as svdvals,
)
from xlafront._src.library.linalg.numpy_products import (
    cross as cross,
    diagonal as diagonal,
    matmul as matmul,
    multi_dot as multi_dot,
    outer as outer,
    tensordot as tensordot,
    trace as trace,
)
from xlafront._src.library.linalg.numpy_solvers import (
    inv as inv,
    lstsq as lstsq,
    matrix_power as matrix_power,
    matrix_rank as matrix_rank,
    pinv as pinv,
    solve as solve,
    tensorinv as tensorinv,
    tensorsolve as tensorsolve,
)
from xlafront._src.library.numpy.products import vecdot as vecdot
from xlafront._src.library.numpy.shapes import matrix_transpose as matrix_transpose
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
