"""NumPy's API on xlafront arrays."""

import typing as _typing

from numpy import (
    array_repr as array_repr,
    array_str as array_str,
    character as character,
    complexfloating as complexfloating,
    dtype as dtype,
    e as e,
    euler_gamma as euler_gamma,
    flexible as flexible,
    floating as floating,
    generic as generic,
    get_printoptions as get_printoptions,
    index_exp as index_exp,
    inexact as inexact,
    inf as inf,
    integer as integer,
    iterable as iterable,
    nan as nan,
    newaxis as newaxis,
    number as number,
    object_ as object_,
    pi as pi,
    printoptions as printoptions,
    s_ as s_,
    save as save,
    savez as savez,
    set_printoptions as set_printoptions,
    signedinteger as signedinteger,
    unsignedinteger as unsignedinteger,
)
from numpy.exceptions import ComplexWarning as ComplexWarning

from xlafront._src.base.modules import load_submodule as _load_submodule
from xlafront._src.library.numpy.arithmetic import (
    absolute as absolute,
    conjugate as conjugate,
    divmod as divmod,
    fabs as fabs,
    float_power as float_power,
    floor_divide as floor_divide,
    fmax as fmax,
    fmin as fmin,
    fmod as fmod,
    imag as imag,
    positive as positive,
    power as power,
    real as real,
    reciprocal as reciprocal,
    remainder as remainder,
    sign as sign,
    square as square,
    true_divide as true_divide,
)
from xlafront._src.library.numpy.calculus import (
    diff as diff,
    ediff1d as ediff1d,
    gradient as gradient,
    interp as interp,
    trapezoid as trapezoid,
    unwrap as unwrap,
)
from xlafront._src.library.numpy.closeness import (
    allclose as allclose,
    array_equal as array_equal,
    array_equiv as array_equiv,
    isclose as isclose,
)
from xlafront._src.library.numpy.comparisons import (
    bitwise_count as bitwise_count,
    equal as equal,
    greater as greater,
    greater_equal as greater_equal,
    invert as invert,
    left_shift as left_shift,
    less as less,
    less_equal as less_equal,
    logical_not as logical_not,
    not_equal as not_equal,
    right_shift as right_shift,
)
from xlafront._src.library.numpy.conversion import (
    array as array,
    asarray as asarray,
    astype as astype,
    copy as copy,
)
from xlafront._src.library.numpy.convolution import convolve as convolve, correlate as correlate
from xlafront._src.library.numpy.creation import (
    empty as empty,
    empty_like as empty_like,
    full as full,
    full_like as full_like,
    ones as ones,
    ones_like as ones_like,
    zeros as zeros,
    zeros_like as zeros_like,
)
from xlafront._src.library.numpy.diagonals import (
    diag as diag,
    diagflat as diagflat,
    diagonal as diagonal,
    eye as eye,
    identity as identity,
    tri as tri,
    tril as tril,
    triu as triu,
)
from xlafront._src.library.numpy.divisors import gcd as gcd, lcm as lcm
from xlafront._src.library.numpy.dtype_queries import (
    ARRAY_API_VERSION as _ARRAY_API_VERSION,
    ArrayNamespaceInfo as _ArrayNamespaceInfo,
    can_cast as can_cast,
    finfo as finfo,
    iinfo as iinfo,
    isdtype as isdtype,
    isscalar as isscalar,
    issubdtype as issubdtype,
    result_type as result_type,
)
from xlafront._src.library.numpy.einsum import einsum as einsum, einsum_path as einsum_path
from xlafront._src.library.numpy.extremes import minmax as minmax, top_k as top_k
from xlafront._src.library.numpy.floats import (
    ceil as ceil,
    copysign as copysign,
    floor as floor,
    frexp as frexp,
    iscomplex as iscomplex,
    iscomplexobj as iscomplexobj,
    isfinite as isfinite,
    isinf as isinf,
    isnan as isnan,
    isneginf as isneginf,
    isposinf as isposinf,
    isreal as isreal,
    isrealobj as isrealobj,
    ldexp as ldexp,
    modf as modf,
    nan_to_num as nan_to_num,
    nextafter as nextafter,
    rint as rint,
    round as round,
    signbit as signbit,
    spacing as spacing,
    trunc as trunc,
)
from xlafront._src.library.numpy.grids import (
    c_ as c_,
    fromfunction as fromfunction,
    indices as indices,
    ix_ as ix_,
    meshgrid as meshgrid,
    mgrid as mgrid,
    ogrid as ogrid,
    r_ as r_,
)
from xlafront._src.library.numpy.index.editing import (
    delete as delete,
    fill_diagonal as fill_diagonal,
    insert as insert,
    place as place,
    put as put,
    put_along_axis as put_along_axis,
)
from xlafront._src.library.numpy.index.masks import (
    argwhere as argwhere,
    compress as compress,
    extract as extract,
    flatnonzero as flatnonzero,
    nonzero as nonzero,
    trim_zeros as trim_zeros,
)
from xlafront._src.library.numpy.index.sets import (
    choose as choose,
    diag_indices as diag_indices,
    diag_indices_from as diag_indices_from,
    mask_indices as mask_indices,
    ravel_multi_index as ravel_multi_index,
    tril_indices as tril_indices,
    tril_indices_from as tril_indices_from,
    triu_indices as triu_indices,
    triu_indices_from as triu_indices_from,
    unravel_index as unravel_index,
)
from xlafront._src.library.numpy.index.taking import (
    take as take,
    take_along_axis as take_along_axis,
)
from xlafront._src.library.numpy.interop import (
    from_dlpack as from_dlpack,
    frombuffer as frombuffer,
    fromfile as fromfile,
    fromiter as fromiter,
    fromstring as fromstring,
    load as load,
)
from xlafront._src.library.numpy.joining import (
    append as append,
    array_split as array_split,
    block as block,
    column_stack as column_stack,
    concat as concat,
    concatenate as concatenate,
    dsplit as dsplit,
    dstack as dstack,
    hsplit as hsplit,
    hstack as hstack,
    split as split,
    stack as stack,
    unstack as unstack,
    vsplit as vsplit,
    vstack as vstack,
)
from xlafront._src.library.numpy.padding import pad as pad
from xlafront._src.library.numpy.piecewise import piecewise as piecewise, select as select
from xlafront._src.library.numpy.polynomials import (
    polyadd as polyadd,
    polyder as polyder,
    polydiv as polydiv,
    polyint as polyint,
    polymul as polymul,
    polysub as polysub,
    polyval as polyval,
    vander as vander,
)
from xlafront._src.library.numpy.products import (
    cross as cross,
    dot as dot,
    inner as inner,
    kron as kron,
    matmul as matmul,
    matvec as matvec,
    outer as outer,
    tensordot as tensordot,
    trace as trace,
    vdot as vdot,
    vecdot as vecdot,
    vecmat as vecmat,
)
from xlafront._src.library.numpy.ranges import (
    arange as arange,
    geomspace as geomspace,
    linspace as linspace,
    logspace as logspace,
)
from xlafront._src.library.numpy.rearranging import (
    flip as flip,
    fliplr as fliplr,
    flipud as flipud,
    repeat as repeat,
    resize as resize,
    roll as roll,
    rot90 as rot90,
    tile as tile,
)
from xlafront._src.library.numpy.reduce.extrema import (
    argmax as argmax,
    argmin as argmin,
    nanargmax as nanargmax,
    nanargmin as nanargmin,
)
from xlafront._src.library.numpy.reduce.histograms import (
    histogram as histogram,
    histogram2d as histogram2d,
    histogram_bin_edges as histogram_bin_edges,
    histogramdd as histogramdd,
)
from xlafront._src.library.numpy.reduce.moments import mean as mean, std as std, var as var
from xlafront._src.library.numpy.reduce.nan_reductions import (
    nancumprod as nancumprod,
    nancumsum as nancumsum,
    nanmax as nanmax,
    nanmean as nanmean,
    nanmin as nanmin,
    nanprod as nanprod,
    nanstd as nanstd,
    nansum as nansum,
    nanvar as nanvar,
)
from xlafront._src.library.numpy.reduce.quantiles import (
    median as median,
    nanmedian as nanmedian,
    nanpercentile as nanpercentile,
    nanquantile as nanquantile,
    percentile as percentile,
    quantile as quantile,
)
from xlafront._src.library.numpy.reduce.reductions import (
    all as all,
    amax as amax,
    amin as amin,
    any as any,
    count_nonzero as count_nonzero,
    max as max,
    min as min,
    prod as prod,
    ptp as ptp,
    sum as sum,
)
from xlafront._src.library.numpy.reduce.running import (
    cumprod as cumprod,
    cumsum as cumsum,
    cumulative_prod as cumulative_prod,
    cumulative_sum as cumulative_sum,
)
from xlafront._src.library.numpy.reduce.segments import bincount as bincount
from xlafront._src.library.numpy.reduce.statistics import (
    average as average,
    corrcoef as corrcoef,
    cov as cov,
)
from xlafront._src.library.numpy.reinterpret import packbits as packbits, unpackbits as unpackbits
from xlafront._src.library.numpy.scalar_types import (
    bfloat16 as bfloat16,
    bool_ as bool_,
    cdouble as cdouble,
    complex64 as complex64,
    complex128 as complex128,
    complex_ as complex_,
    csingle as csingle,
    double as double,
    float4_e2m1fn as float4_e2m1fn,
    float8_e3m4 as float8_e3m4,
    float8_e4m3 as float8_e4m3,
    float8_e4m3b11fnuz as float8_e4m3b11fnuz,
    float8_e4m3fn as float8_e4m3fn,
    float8_e4m3fnuz as float8_e4m3fnuz,
    float8_e5m2 as float8_e5m2,
    float8_e5m2fnuz as float8_e5m2fnuz,
    float8_e8m0fnu as float8_e8m0fnu,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    float_ as float_,
    int2 as int2,
    int4 as int4,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    int_ as int_,
    single as single,
    uint as uint,
    uint2 as uint2,
    uint4 as uint4,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
)
from xlafront._src.library.numpy.searching import (
    digitize as digitize,
    isin as isin,
    searchsorted as searchsorted,
)
from xlafront._src.library.numpy.selection import clip as clip
from xlafront._src.library.numpy.sets import (
    intersect1d as intersect1d,
    setdiff1d as setdiff1d,
    setxor1d as setxor1d,
    union1d as union1d,
    unique as unique,
    unique_all as unique_all,
    unique_counts as unique_counts,
    unique_inverse as unique_inverse,
    unique_values as unique_values,
)
from xlafront._src.library.numpy.shapes import (
    atleast_1d as atleast_1d,
    atleast_2d as atleast_2d,
    atleast_3d as atleast_3d,
    broadcast_arrays as broadcast_arrays,
    broadcast_shapes as broadcast_shapes,
    broadcast_to as broadcast_to,
    expand_dims as expand_dims,
    matrix_transpose as matrix_transpose,
    moveaxis as moveaxis,
    ndim as ndim,
    permute_dims as permute_dims,
    ravel as ravel,
    reshape as reshape,
    rollaxis as rollaxis,
    shape as shape,
    size as size,
    squeeze as squeeze,
    swapaxes as swapaxes,
    transpose as transpose,
)
from xlafront._src.library.numpy.sorting import (
    argpartition as argpartition,
    argsort as argsort,
    lexsort as lexsort,
    partition as partition,
    sort as sort,
    sort_complex as sort_complex,
)
from xlafront._src.library.numpy.tapers import (
    bartlett as bartlett,
    blackman as blackman,
    hamming as hamming,
    hanning as hanning,
    kaiser as kaiser,
)
from xlafront._src.library.numpy.transcendental import (
    angle as angle,
    arccos as arccos,
    arccosh as arccosh,
    arcsin as arcsin,
    arcsinh as arcsinh,
    arctan as arctan,
    arctan2 as arctan2,
    arctanh as arctanh,
    cbrt as cbrt,
    cos as cos,
    cosh as cosh,
    deg2rad as deg2rad,
    exp as exp,
    exp2 as exp2,
    expm1 as expm1,
    heaviside as heaviside,
    hypot as hypot,
    i0 as i0,
    log as log,
    log1p as log1p,
    log2 as log2,
    log10 as log10,
    rad2deg as rad2deg,
    sin as sin,
    sinc as sinc,
    sinh as sinh,
    sqrt as sqrt,
    tan as tan,
    tanh as tanh,
)
from xlafront._src.library.numpy.ufunc import frompyfunc as frompyfunc, ufunc as ufunc
from xlafront._src.library.numpy.ufuncs import (
    add as add,
    bitwise_and as bitwise_and,
    bitwise_or as bitwise_or,
    bitwise_xor as bitwise_xor,
    logaddexp as logaddexp,
    logaddexp2 as logaddexp2,
    logical_and as logical_and,
    logical_or as logical_or,
    logical_xor as logical_xor,
    maximum as maximum,
    minimum as minimum,
    multiply as multiply,
    negative as negative,
    subtract as subtract,
)
from xlafront._src.library.numpy.vectorize import (
    apply_along_axis as apply_along_axis,
    apply_over_axes as apply_over_axes,
    vectorize as vectorize,
)
from xlafront._src.library.numpy.where import where as where
from xlafront._src.values.array import Array as _Array
from xlafront._src.values.dtypes import promote_types as promote_types
from xlafront._src.values.exports import guard_exports as _guard_exports

bool = bool_
ndarray = _Array
__array_api_version__ = _ARRAY_API_VERSION
__array_namespace_info__ = _ArrayNamespaceInfo

abs, conj, divide, mod, pow, around = (absolute, conjugate, true_divide, remainder, power, round)
acos, acosh, asin, asinh = (arccos, arccosh, arcsin, arcsinh)
atan, atan2, atanh = (arctan, arctan2, arctanh)
degrees, radians = (rad2deg, deg2rad)
bitwise_invert = bitwise_not = invert
bitwise_left_shift, bitwise_right_shift = (left_shift, right_shift)

_guard_exports(globals())


if _typing.TYPE_CHECKING:  # These load on first use. With `__getattr__`, checkers accept any name.
    from xlafront._src.library.linalg.polynomials import (
        poly as poly,
        polyfit as polyfit,
        roots as roots,
    )
    from xlafront.numpy import fft as fft, linalg as linalg
else:

    def __getattr__(name: str) -> _typing.Any:
        if name in ("poly", "polyfit", "roots"):  # They need linear algebra.
            from xlafront._src.library.linalg import polynomials

            return getattr(polynomials, name)
        return _load_submodule(__name__, name)
