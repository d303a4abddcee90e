"""XLA's operations, and structured control flow."""

from typing import Any as _Any

from xlafront._src.api.cond import cond, platform_dependent, switch
from xlafront._src.api.custom_jvp import stop_gradient
from xlafront._src.api.implicit import custom_linear_solve, custom_root
from xlafront._src.api.loops import associative_scan, fori_loop, map
from xlafront._src.api.scan import scan
from xlafront._src.api.while_loop import while_loop
from xlafront._src.base.modules import load_submodule as _load_submodule
from xlafront._src.control.reduce import reduce
from xlafront._src.control.reduce_window import reduce_window
from xlafront._src.numpy.applying import scatter_apply
from xlafront._src.ops.arg_reductions import argmax, argmin
from xlafront._src.ops.arithmetic import (
    abs,
    clamp,
    div,
    integer_pow,
    max,
    min,
    mul,
    reciprocal,
    rem,
    sign,
    square,
)
from xlafront._src.ops.barrier import optimization_barrier
from xlafront._src.ops.bessel import bessel_i0e, bessel_i1e
from xlafront._src.ops.bits import (
    bitcast_convert_type,
    clz,
    mulhi,
    population_count,
    shift_left,
    shift_right_arithmetic,
    shift_right_logical,
)
from xlafront._src.ops.broadcasting import broadcast_shapes
from xlafront._src.ops.collective_functions import (
    all_gather,
    all_to_all,
    axis_index,
    pbroadcast,
    pcast,
    pmax,
    pmean,
    pmin,
    ppermute,
    pshuffle,
    psum,
    psum_scatter,
    pswapaxes,
)
from xlafront._src.ops.complex_parts import complex, conj, imag, real
from xlafront._src.ops.convolution import conv_general_dilated
from xlafront._src.ops.convolution_forms import (
    conv,
    conv_general_dilated_local,
    conv_general_dilated_patches,
    conv_transpose,
    conv_with_general_padding,
)
from xlafront._src.ops.convolution_layout import (
    ConvDimensionNumbers,
    ConvGeneralDilatedDimensionNumbers,
    conv_dimension_numbers,
    conv_general_permutations,
    conv_general_shape_tuple,
    conv_shape_tuple,
    conv_transpose_shape_tuple,
)
from xlafront._src.ops.creation import broadcasted_iota, dtype, empty, full, full_like, iota
from xlafront._src.ops.cumulative import cumlogsumexp, cummax, cummin, cumprod, cumsum
from xlafront._src.ops.dot import DotDimensionNumbers, batch_matmul, dot, dot_general
from xlafront._src.ops.dot_algorithms import DotAlgorithm, DotAlgorithmPreset
from xlafront._src.ops.dynamic_slicing import (
    dynamic_index_in_dim,
    dynamic_slice,
    dynamic_slice_in_dim,
    dynamic_update_index_in_dim,
    dynamic_update_slice,
    dynamic_update_slice_in_dim,
    index_in_dim,
)
from xlafront._src.ops.elementwise import add, convert_element_type, neg, select, sub
from xlafront._src.ops.fft import FftType, fft
from xlafront._src.ops.gather import gather, index_take, scatter_add
from xlafront._src.ops.incomplete import betainc, igamma, igamma_grad_a, igammac, random_gamma_grad
from xlafront._src.ops.index_maps import (
    GatherDimensionNumbers,
    GatherScatterMode,
    ScatterDimensionNumbers,
)
from xlafront._src.ops.layout import (
    broadcast,
    broadcast_in_dim,
    broadcast_like,
    broadcast_to_rank,
    collapse,
    reshape,
    stack,
    tile,
    unstack,
)
from xlafront._src.ops.logic import (
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    eq,
    ge,
    gt,
    le,
    lt,
    ne,
    select_n,
)
from xlafront._src.ops.named_axes import axis_size
from xlafront._src.ops.placement import with_sharding_constraint
from xlafront._src.ops.precision import Precision, PrecisionLike
from xlafront._src.ops.ragged import ragged_dot
from xlafront._src.ops.reductions import (
    reduce_and,
    reduce_max,
    reduce_min,
    reduce_or,
    reduce_prod,
    reduce_sum,
    reduce_xor,
)
from xlafront._src.ops.rounding import (
    RoundingMethod,
    ceil,
    floor,
    is_finite,
    nextafter,
    reduce_precision,
    round,
)
from xlafront._src.ops.scatter import scatter, scatter_max, scatter_min, scatter_mul, scatter_sub
from xlafront._src.ops.shapes import expand_dims, rev, squeeze, transpose
from xlafront._src.ops.slicing import concatenate, pad, slice, slice_in_dim, split
from xlafront._src.ops.sort import approx_max_k, approx_min_k, sort, sort_key_val, top_k
from xlafront._src.ops.special import digamma, erf, erf_inv, erfc, lgamma, polygamma, zeta
from xlafront._src.ops.transcendental import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cbrt,
    cos,
    cosh,
    exp,
    exp2,
    expm1,
    log,
    log1p,
    logistic,
    pow,
    rsqrt,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)
from xlafront._src.ops.window import padtype_to_pads, reduce_window_shape_tuple


def __getattr__(name: str) -> _Any:
    return _load_submodule(__name__, name)
