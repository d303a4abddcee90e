"""SciPy's linear algebra. Failures give NaN, and leading axes are batch axes."""

from xlafront._src.library.linalg.funm import funm as funm
from xlafront._src.library.linalg.matrix_functions import (
    expm as expm,
    expm_frechet as expm_frechet,
    solve_sylvester as solve_sylvester,
    sqrtm as sqrtm,
)
from xlafront._src.library.linalg.qr_products import qr_multiply as qr_multiply
from xlafront._src.library.linalg.schur_forms import rsf2csf as rsf2csf
from xlafront._src.library.linalg.scipy_factors import (
    cho_factor as cho_factor,
    cho_solve as cho_solve,
    cholesky as cholesky,
    det as det,
    eigh as eigh,
    hessenberg as hessenberg,
    inv as inv,
    lu as lu,
    lu_factor as lu_factor,
    lu_solve as lu_solve,
    polar as polar,
    qr as qr,
    schur as schur,
    solve as solve,
    solve_triangular as solve_triangular,
    svd as svd,
)
from xlafront._src.library.linalg.special_matrices import (
    block_diag as block_diag,
    circulant as circulant,
    companion as companion,
    convolution_matrix as convolution_matrix,
    dft as dft,
    fiedler as fiedler,
    fiedler_companion as fiedler_companion,
    hadamard as hadamard,
    hankel as hankel,
    helmert as helmert,
    hilbert as hilbert,
    invhilbert as invhilbert,
    invpascal as invpascal,
    leslie as leslie,
    pascal as pascal,
    toeplitz as toeplitz,
)
from xlafront._src.library.scipy.tridiagonal_spectrum import eigh_tridiagonal as eigh_tridiagonal
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
