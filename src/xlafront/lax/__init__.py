"""XLA's operations, and structured control flow."""

import typing as _typing

from xlafront._src.api.derivatives.custom_jvp import stop_gradient as stop_gradient
from xlafront._src.api.derivatives.implicit import (
    custom_linear_solve as custom_linear_solve,
    custom_root as custom_root,
)
from xlafront._src.api.flow.cond import (
    cond as cond,
    platform_dependent as platform_dependent,
    switch as switch,
)
from xlafront._src.api.flow.loops import (
    associative_scan as associative_scan,
    fori_loop as fori_loop,
    map as map,
)
from xlafront._src.api.flow.nests import nd_loop as nd_loop, polynomial as polynomial
from xlafront._src.api.flow.reduce import reduce as reduce
from xlafront._src.api.flow.reduce_window import reduce_window as reduce_window
from xlafront._src.api.flow.scan import scan as scan
from xlafront._src.api.flow.while_loop import while_loop as while_loop
from xlafront._src.api.staging.named_operations import composite as composite
from xlafront._src.base.modules import load_submodule as _load_submodule
from xlafront._src.base.naming import publish as _publish
from xlafront._src.library.numpy.index.applying import scatter_apply as scatter_apply
from xlafront._src.library.numpy.recommended import (
    acospi as acospi,
    asinpi as asinpi,
    atan2pi as atan2pi,
    atanpi as atanpi,
    cospi as cospi,
    exp2m1 as exp2m1,
    log2 as log2,
    log2p1 as log2p1,
    one_minus_square as one_minus_square,
    sinpi as sinpi,
    tanpi as tanpi,
)
from xlafront._src.ops.barrier import optimization_barrier as optimization_barrier
from xlafront._src.ops.bit_generator import (
    RandomAlgorithm as RandomAlgorithm,
    rng_bit_generator as rng_bit_generator,
)
from xlafront._src.ops.index.dynamic_slicing import (
    dynamic_index_in_dim as dynamic_index_in_dim,
    dynamic_slice as dynamic_slice,
    dynamic_slice_in_dim as dynamic_slice_in_dim,
    dynamic_update_index_in_dim as dynamic_update_index_in_dim,
    dynamic_update_slice as dynamic_update_slice,
    dynamic_update_slice_in_dim as dynamic_update_slice_in_dim,
    index_in_dim as index_in_dim,
)
from xlafront._src.ops.index.gather import (
    gather as gather,
    index_take as index_take,
    scatter_add as scatter_add,
)
from xlafront._src.ops.index.index_maps import (
    GatherDimensionNumbers as GatherDimensionNumbers,
    GatherScatterMode as GatherScatterMode,
    ScatterDimensionNumbers as ScatterDimensionNumbers,
)
from xlafront._src.ops.index.scatter import (
    scatter as scatter,
    scatter_max as scatter_max,
    scatter_min as scatter_min,
    scatter_mul as scatter_mul,
    scatter_sub as scatter_sub,
)
from xlafront._src.ops.index.sort import (
    approx_max_k as approx_max_k,
    approx_min_k as approx_min_k,
    sort as sort,
    sort_key_val as sort_key_val,
    top_k as top_k,
)
from xlafront._src.ops.parallel.collective_functions import (
    all_gather as all_gather,
    all_to_all as all_to_all,
    axis_index as axis_index,
    pbroadcast as pbroadcast,
    pcast as pcast,
    pmax as pmax,
    pmean as pmean,
    pmin as pmin,
    ppermute as ppermute,
    pshuffle as pshuffle,
    psum as psum,
    psum_scatter as psum_scatter,
    pswapaxes as pswapaxes,
)
from xlafront._src.ops.parallel.named_axes import axis_size as axis_size
from xlafront._src.ops.parallel.placement import (
    with_sharding_constraint as with_sharding_constraint,
)
from xlafront._src.ops.parallel.ragged_exchange import ragged_all_to_all as ragged_all_to_all
from xlafront._src.ops.pointwise.accuracy import (
    AccuracyMode as AccuracyMode,
    Tolerance as Tolerance,
)
from xlafront._src.ops.pointwise.arithmetic import (
    abs as abs,
    clamp as clamp,
    div as div,
    integer_pow as integer_pow,
    max as max,
    min as min,
    mul as mul,
    reciprocal as reciprocal,
    rem as rem,
    sign as sign,
    square as square,
)
from xlafront._src.ops.pointwise.bessel import bessel_i0e as bessel_i0e, bessel_i1e as bessel_i1e
from xlafront._src.ops.pointwise.bits import (
    bitcast_convert_type as bitcast_convert_type,
    clz as clz,
    mulhi as mulhi,
    population_count as population_count,
    shift_left as shift_left,
    shift_right_arithmetic as shift_right_arithmetic,
    shift_right_logical as shift_right_logical,
)
from xlafront._src.ops.pointwise.complex_parts import (
    complex as complex,
    conj as conj,
    imag as imag,
    real as real,
)
from xlafront._src.ops.pointwise.elementwise import (
    add as add,
    convert_element_type as convert_element_type,
    neg as neg,
    select as select,
    sub as sub,
)
from xlafront._src.ops.pointwise.incomplete import (
    betainc as betainc,
    igamma as igamma,
    igamma_grad_a as igamma_grad_a,
    igammac as igammac,
    random_gamma_grad as random_gamma_grad,
)
from xlafront._src.ops.pointwise.logic import (
    bitwise_and as bitwise_and,
    bitwise_not as bitwise_not,
    bitwise_or as bitwise_or,
    bitwise_xor as bitwise_xor,
    eq as eq,
    ge as ge,
    gt as gt,
    le as le,
    lt as lt,
    ne as ne,
    select_n as select_n,
)
from xlafront._src.ops.pointwise.multiply_add import fma as fma, fmuladd as fmuladd
from xlafront._src.ops.pointwise.rounding import (
    RoundingMethod as RoundingMethod,
    ceil as ceil,
    floor as floor,
    is_finite as is_finite,
    nextafter as nextafter,
    reduce_precision as reduce_precision,
    round as round,
)
from xlafront._src.ops.pointwise.special import (
    digamma as digamma,
    erf as erf,
    erf_inv as erf_inv,
    erfc as erfc,
    lgamma as lgamma,
    polygamma as polygamma,
    zeta as zeta,
)
from xlafront._src.ops.pointwise.transcendental import (
    acos as acos,
    acosh as acosh,
    asin as asin,
    asinh as asinh,
    atan as atan,
    atan2 as atan2,
    atanh as atanh,
    cbrt as cbrt,
    cos as cos,
    cosh as cosh,
    exp as exp,
    exp2 as exp2,
    expm1 as expm1,
    log as log,
    log1p as log1p,
    logistic as logistic,
    pow as pow,
    rsqrt as rsqrt,
    sin as sin,
    sinh as sinh,
    sqrt as sqrt,
    tan as tan,
    tanh as tanh,
)
from xlafront._src.ops.products.block_scaled import (
    BlockScaling as BlockScaling,
    StructuredSparsity as StructuredSparsity,
    dot_general_ext as dot_general_ext,
    scaled_dot as scaled_dot,
)
from xlafront._src.ops.products.convolution import conv_general_dilated as conv_general_dilated
from xlafront._src.ops.products.convolution_forms import (
    conv as conv,
    conv_general_dilated_local as conv_general_dilated_local,
    conv_general_dilated_patches as conv_general_dilated_patches,
    conv_transpose as conv_transpose,
    conv_with_general_padding as conv_with_general_padding,
)
from xlafront._src.ops.products.convolution_layout import (
    ConvDimensionNumbers as ConvDimensionNumbers,
    ConvGeneralDilatedDimensionNumbers as ConvGeneralDilatedDimensionNumbers,
    conv_dimension_numbers as conv_dimension_numbers,
    conv_general_permutations as conv_general_permutations,
    conv_general_shape_tuple as conv_general_shape_tuple,
    conv_shape_tuple as conv_shape_tuple,
    conv_transpose_shape_tuple as conv_transpose_shape_tuple,
)
from xlafront._src.ops.products.dot import (
    DotDimensionNumbers as DotDimensionNumbers,
    batch_matmul as batch_matmul,
    dot as dot,
    dot_general as dot_general,
)
from xlafront._src.ops.products.dot_algorithms import (
    DotAlgorithm as DotAlgorithm,
    DotAlgorithmPreset as DotAlgorithmPreset,
)
from xlafront._src.ops.products.fft import FftType as FftType, fft as fft
from xlafront._src.ops.products.precision import (
    Precision as Precision,
    PrecisionLike as PrecisionLike,
)
from xlafront._src.ops.products.ragged import (
    RaggedDotDimensionNumbers as RaggedDotDimensionNumbers,
    ragged_dot as ragged_dot,
    ragged_dot_general as ragged_dot_general,
)
from xlafront._src.ops.reduce.arg_reductions import argmax as argmax, argmin as argmin
from xlafront._src.ops.reduce.cumulative import (
    cumlogsumexp as cumlogsumexp,
    cummax as cummax,
    cummin as cummin,
    cumprod as cumprod,
    cumsum as cumsum,
)
from xlafront._src.ops.reduce.reductions import (
    reduce_and as reduce_and,
    reduce_max as reduce_max,
    reduce_min as reduce_min,
    reduce_or as reduce_or,
    reduce_prod as reduce_prod,
    reduce_sum as reduce_sum,
    reduce_xor as reduce_xor,
)
from xlafront._src.ops.reduce.window import (
    padtype_to_pads as padtype_to_pads,
    reduce_window_shape_tuple as reduce_window_shape_tuple,
)
from xlafront._src.ops.shape.broadcasting import broadcast_shapes as broadcast_shapes
from xlafront._src.ops.shape.creation import (
    broadcasted_iota as broadcasted_iota,
    dtype as dtype,
    empty as empty,
    full as full,
    full_like as full_like,
    iota as iota,
)
from xlafront._src.ops.shape.layout import (
    broadcast as broadcast,
    broadcast_in_dim as broadcast_in_dim,
    broadcast_like as broadcast_like,
    broadcast_to_rank as broadcast_to_rank,
    collapse as collapse,
    reshape as reshape,
    stack as stack,
    tile as tile,
    unstack as unstack,
)
from xlafront._src.ops.shape.lifting import (
    block_slice as block_slice,
    block_update as block_update,
    shape_as_value as shape_as_value,
    stage as stage,
)
from xlafront._src.ops.shape.shapes import (
    expand_dims as expand_dims,
    rev as rev,
    squeeze as squeeze,
    transpose as transpose,
)
from xlafront._src.ops.shape.slicing import (
    concatenate as concatenate,
    pad as pad,
    slice as slice,
    slice_in_dim as slice_in_dim,
    split as split,
)

if _typing.TYPE_CHECKING:  # These load on first use. With `__getattr__`, checkers accept any name.
    from xlafront.lax import linalg as linalg
else:

    def __getattr__(name: str) -> _typing.Any:
        return _load_submodule(__name__, name)


_publish(globals())
