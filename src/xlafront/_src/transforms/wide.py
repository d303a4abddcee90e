"""Cotangents that have more precision than their primals.

In mixed-precision training, a `custom_vjp` may give a float32 cotangent for a bfloat16 weight. The
backward pass keeps it wide while it only moves and adds elements. Any other operation meets values
of the primal's dtype, so the cotangent is rounded to that dtype first.

A long sum of 16-bit cotangents, as a loop makes for a weight, is also wide until it is complete.
"""

from collections.abc import Sequence
from typing import Any

from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Primitive, UndefinedPrimal, Zero
from xlafront._src.core.stage import Closure, memoized, stage
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice_p
from xlafront._src.ops.index.gather import gather_p
from xlafront._src.ops.parallel.transfers import device_put_p
from xlafront._src.ops.pointwise.elementwise import (
    add_p,
    convert,
    convert_element_type_p,
    neg_p,
    select_n_p,
    sub_p,
)
from xlafront._src.ops.pointwise.gate import gate_p, select_by_pattern_p
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim_p, reduce_sum_p
from xlafront._src.ops.shape.shapes import reshape_p, rev_p, transpose_p
from xlafront._src.ops.shape.slicing import concatenate_p, pad_p, slice_p
from xlafront._src.transforms.masks.masked import Masked
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import ShapedArray

# So many 16-bit cotangents are added in their own dtype, which spares a sum of twice the size.
FEW_TERMS = 16
# Primitives whose transpose rules work in whichever dtype the cotangent has.
TAKE_WIDE_COTANGENTS: frozenset[Primitive] = frozenset(
    [
        add_p,
        broadcast_in_dim_p,
        concatenate_p,
        convert_element_type_p,
        device_put_p,
        dynamic_slice_p,
        gate_p,
        select_by_pattern_p,
        gather_p,
        neg_p,
        pad_p,
        reduce_sum_p,
        reshape_p,
        rev_p,
        select_n_p,
        slice_p,
        sub_p,
        transpose_p,
    ]
)


def type_of(ct: Any) -> ShapedArray:
    return ct.value.aval if type(ct) is Masked else ct.aval


def is_wider(a: ShapedArray, b: ShapedArray) -> bool:
    return a.dtype.itemsize > b.dtype.itemsize and a.kind == b.kind and a.kind in "fc"


def with_dtype(ct: Any, dtype: DType) -> Any:
    """A cotangent, which may be masked, converted to `dtype`."""
    if type(ct) is Zero or type_of(ct).dtype == dtype:
        return ct
    return ct.with_value(convert(ct.value, dtype)) if type(ct) is Masked else convert(ct, dtype)


def narrowed(ct: Any, primal: ShapedArray) -> Any:
    return with_dtype(ct, primal.dtype) if is_wider(type_of(ct), primal) else ct


def in_wider_dtype(a: Any, b: Any) -> tuple[Any, Any]:
    """Two cotangents of one variable, ready to be added."""
    dtype = type_of(a if is_wider(type_of(a), type_of(b)) else b).dtype
    return with_dtype(a, dtype), with_dtype(b, dtype)


def widened_operands(operands: list[Any], result: ShapedArray, dtype: DType) -> list[Any]:
    """The operands of an equation as if it had been computed in `dtype`."""
    return [
        UndefinedPrimal(x.aval.update(dtype=dtype, weak_type=False))
        if type(x) is UndefinedPrimal and x.aval.dtype == result.dtype
        else x
        for x in operands
    ]


@memoized
def _with_result_dtypes(jaxpr: Jaxpr, dtypes: tuple[DType, ...]) -> Jaxpr:
    if dtypes == tuple(aval.dtype for aval in jaxpr.out_avals):
        return jaxpr
    converted = lambda *args: list(map(with_dtype, Closure(jaxpr)(*args), dtypes))
    return stage(converted, jaxpr.in_avals).jaxpr


def with_widest_results(branches: Sequence[Closure]) -> list[Closure]:
    """Transposed branches, where each cotangent has the widest dtype that any branch gives it."""
    dtypes = tuple(
        max((aval.dtype for aval in avals), key=lambda dtype: dtype.itemsize)
        for avals in zip(*(branch.out_avals for branch in branches), strict=True)
    )
    return [Closure(_with_result_dtypes(jaxpr, dtypes), consts) for jaxpr, consts in branches]
