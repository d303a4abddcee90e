"""NumPy's API on xlafront arrays."""

from typing import Any as _Any

from numpy import (
    array_repr,
    array_str,
    character,
    complexfloating,
    dtype,
    e,
    euler_gamma,
    flexible,
    floating,
    generic,
    get_printoptions,
    index_exp,
    inexact,
    inf,
    integer,
    iterable,
    nan,
    newaxis,
    number,
    object_,
    pi,
    printoptions,
    s_,
    save,
    savez,
    set_printoptions,
    signedinteger,
    unsignedinteger,
)
from numpy.exceptions import ComplexWarning

from xlafront._src.base.modules import load_submodule as _load_submodule
from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.numpy.arithmetic import (
    absolute,
    conjugate,
    divmod,
    fabs,
    float_power,
    floor_divide,
    fmax,
    fmin,
    fmod,
    imag,
    positive,
    power,
    real,
    reciprocal,
    remainder,
    sign,
    square,
    true_divide,
)
from xlafront._src.numpy.calculus import diff, ediff1d, gradient, interp, trapezoid, unwrap
from xlafront._src.numpy.closeness import allclose, array_equal, array_equiv, isclose
from xlafront._src.numpy.comparisons import (
    bitwise_count,
    equal,
    greater,
    greater_equal,
    invert,
    left_shift,
    less,
    less_equal,
    logical_not,
    not_equal,
    right_shift,
)
from xlafront._src.numpy.conversion import array, asarray, astype, copy
from xlafront._src.numpy.convolution import convolve, correlate
from xlafront._src.numpy.creation import (
    empty,
    empty_like,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from xlafront._src.numpy.diagonals import diag, diagflat, diagonal, eye, identity, tri, tril, triu
from xlafront._src.numpy.divisors import gcd, lcm
from xlafront._src.numpy.dtype_queries import (
    ARRAY_API_VERSION as __array_api_version__,
    ArrayNamespaceInfo as __array_namespace_info__,
    can_cast,
    finfo,
    iinfo,
    isdtype,
    isscalar,
    issubdtype,
    result_type,
)
from xlafront._src.numpy.editing import delete, fill_diagonal, insert, place, put, put_along_axis
from xlafront._src.numpy.einsum import einsum, einsum_path
from xlafront._src.numpy.extrema import argmax, argmin, nanargmax, nanargmin
from xlafront._src.numpy.floats import (
    ceil,
    copysign,
    floor,
    frexp,
    iscomplex,
    iscomplexobj,
    isfinite,
    isinf,
    isnan,
    isneginf,
    isposinf,
    isreal,
    isrealobj,
    ldexp,
    modf,
    nan_to_num,
    nextafter,
    rint,
    round,
    signbit,
    spacing,
    trunc,
)
from xlafront._src.numpy.grids import c_, fromfunction, indices, ix_, meshgrid, mgrid, ogrid, r_
from xlafront._src.numpy.histograms import histogram, histogram2d, histogram_bin_edges, histogramdd
from xlafront._src.numpy.index_sets import (
    choose,
    diag_indices,
    diag_indices_from,
    mask_indices,
    ravel_multi_index,
    tril_indices,
    tril_indices_from,
    triu_indices,
    triu_indices_from,
    unravel_index,
)
from xlafront._src.numpy.interop import (
    from_dlpack,
    frombuffer,
    fromfile,
    fromiter,
    fromstring,
    load,
)
from xlafront._src.numpy.joining import (
    append,
    array_split,
    block,
    column_stack,
    concat,
    concatenate,
    dsplit,
    dstack,
    hsplit,
    hstack,
    split,
    stack,
    unstack,
    vsplit,
    vstack,
)
from xlafront._src.numpy.masks import argwhere, compress, extract, flatnonzero, nonzero, trim_zeros
from xlafront._src.numpy.moments import mean, std, var
from xlafront._src.numpy.nan_reductions import (
    nancumprod,
    nancumsum,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
)
from xlafront._src.numpy.padding import pad
from xlafront._src.numpy.piecewise import piecewise, select
from xlafront._src.numpy.polynomials import (
    polyadd,
    polyder,
    polydiv,
    polyint,
    polymul,
    polysub,
    polyval,
    vander,
)
from xlafront._src.numpy.products import (
    cross,
    dot,
    inner,
    kron,
    matmul,
    matvec,
    outer,
    tensordot,
    trace,
    vdot,
    vecdot,
    vecmat,
)
from xlafront._src.numpy.quantiles import (
    median,
    nanmedian,
    nanpercentile,
    nanquantile,
    percentile,
    quantile,
)
from xlafront._src.numpy.ranges import arange, geomspace, linspace, logspace
from xlafront._src.numpy.rearranging import flip, fliplr, flipud, repeat, resize, roll, rot90, tile
from xlafront._src.numpy.reductions import (
    all,
    amax,
    amin,
    any,
    count_nonzero,
    max,
    min,
    prod,
    ptp,
    sum,
)
from xlafront._src.numpy.reinterpret import packbits, unpackbits
from xlafront._src.numpy.running import cumprod, cumsum, cumulative_prod, cumulative_sum
from xlafront._src.numpy.scalar_types import (
    bfloat16,
    bool_,
    bool_ as bool,
    cdouble,
    complex64,
    complex128,
    complex_,
    csingle,
    double,
    float4_e2m1fn,
    float8_e3m4,
    float8_e4m3,
    float8_e4m3b11fnuz,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float8_e5m2,
    float8_e5m2fnuz,
    float8_e8m0fnu,
    float16,
    float32,
    float64,
    float_,
    int2,
    int4,
    int8,
    int16,
    int32,
    int64,
    int_,
    single,
    uint,
    uint2,
    uint4,
    uint8,
    uint16,
    uint32,
    uint64,
)
from xlafront._src.numpy.searching import digitize, isin, searchsorted
from xlafront._src.numpy.segments import bincount
from xlafront._src.numpy.selection import clip
from xlafront._src.numpy.sets import (
    intersect1d,
    setdiff1d,
    setxor1d,
    union1d,
    unique,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from xlafront._src.numpy.shapes import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_arrays,
    broadcast_shapes,
    broadcast_to,
    expand_dims,
    matrix_transpose,
    moveaxis,
    ndim,
    permute_dims,
    ravel,
    reshape,
    rollaxis,
    shape,
    size,
    squeeze,
    swapaxes,
    transpose,
)
from xlafront._src.numpy.sorting import (
    argpartition,
    argsort,
    lexsort,
    partition,
    sort,
    sort_complex,
)
from xlafront._src.numpy.statistics import average, corrcoef, cov
from xlafront._src.numpy.taking import take, take_along_axis
from xlafront._src.numpy.tapers import bartlett, blackman, hamming, hanning, kaiser
from xlafront._src.numpy.transcendental import (
    angle,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    cbrt,
    cos,
    cosh,
    deg2rad,
    exp,
    exp2,
    expm1,
    heaviside,
    hypot,
    i0,
    log,
    log1p,
    log2,
    log10,
    rad2deg,
    sin,
    sinc,
    sinh,
    sqrt,
    tan,
    tanh,
)
from xlafront._src.numpy.ufunc import frompyfunc, ufunc
from xlafront._src.numpy.ufuncs import (
    add,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    logaddexp,
    logaddexp2,
    logical_and,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    negative,
    subtract,
)
from xlafront._src.numpy.vectorize import apply_along_axis, apply_over_axes, vectorize
from xlafront._src.numpy.where import where
from xlafront._src.values.array import Array as ndarray
from xlafront._src.values.dtypes import promote_types

abs, conj, divide, mod, pow, around = (absolute, conjugate, true_divide, remainder, power, round)
acos, acosh, asin, asinh = (arccos, arccosh, arcsin, arcsinh)
atan, atan2, atanh = (arctan, arctan2, arctanh)
degrees, radians = (rad2deg, deg2rad)
bitwise_invert = bitwise_not = invert
bitwise_left_shift, bitwise_right_shift = (left_shift, right_shift)

_guard_exports(globals())


def __getattr__(name: str) -> _Any:
    if name in ("poly", "polyfit", "roots"):  # They need linear algebra, which loads on first use.
        return getattr(_load_submodule("xlafront._src.linalg", "polynomials"), name)
    return _load_submodule(__name__, name)
