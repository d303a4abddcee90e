"""The family of elementwise primitives, and those that every other rule builds on.

Operands have one dtype, and broadcast against each other by NumPy's rules.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.base.errors import BroadcastError
from xlafront._src.base.naming import named
from xlafront._src.base.source import warn
from xlafront._src.core.primitive import (
    FEW_PASSES,
    LINEAR,
    ONE_PASS,
    Primitive,
    Zero,
    is_undefined_primal,
)
from xlafront._src.ops.shape.broadcasting import broadcast_shapes
from xlafront._src.values import dtypes
from xlafront._src.values.array import SMALL, Array, ArrayLike, Literal
from xlafront._src.values.convert import PYTHON_SCALARS, as_array, from_numpy, literal
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.types import Shape, ShapedArray, tangent_type

BOOL, INTEGER, FLOAT, COMPLEX = "b", "iu", "f", "c"
INEXACT = FLOAT + COMPLEX
NUMBER = INTEGER + INEXACT
ORDERED = BOOL + INTEGER + FLOAT
_KIND_NAMES = {"b": "boolean", "i": "signed", "u": "unsigned", "f": "floating", "c": "complex"}
_HOLDS = {bool: "biufc", int: "iufc", float: "fc", complex: "c"}


def common_shape(name: str, avals: Sequence[ShapedArray]) -> Shape:
    try:
        return broadcast_shapes(*[aval.shape for aval in avals])
    except ValueError:
        shapes = ", ".join(str(aval.shape) for aval in avals)
        raise BroadcastError(
            f"{name} got incompatible shapes for broadcasting: {shapes}. Counted from the last "
            "axis, sizes must be equal or 1; x[:, None] adds an axis."
        ) from None


def common_dtype(name: str, avals: Sequence[ShapedArray], kinds: str | None = None) -> DType:
    """The dtype that all operands must share; with `kinds`, it must be one of those."""
    dtype = avals[0].dtype
    if any(aval.dtype != dtype for aval in avals):
        found = ", ".join(str(aval.dtype) for aval in avals)
        raise TypeError(
            f"lax.{name} requires arguments to have the same dtypes, got {found}. Convert them "
            "with astype, or use the numpy function, which promotes."
        )
    if kinds is not None and avals[0].kind not in kinds:
        accepted = ", ".join(_KIND_NAMES[kind] for kind in kinds if kind in _KIND_NAMES)
        raise TypeError(f"{name} does not accept dtype {dtype}; it takes {accepted} dtypes.")
    return dtype


def hlo(op: str) -> Callable[..., Value]:
    """The lowering rule that applies one StableHLO or CHLO op to the broadcast operands."""
    is_chlo = op.startswith("chlo.")

    def lower(ctx: Emitter, out: ShapedArray, *args: Value) -> Value:
        shape, text = out.shape, ""
        if is_chlo or args[0].aval.dtype is not out.dtype:
            return ctx.op(op, [ctx.broadcast(x, shape) for x in args], out)
        for x in args:
            text += ", " + (x if x.aval.shape == shape else ctx.broadcast(x, shape)).name
        return ctx.emit(f"{op}{text[1:]} : {out.mlir}", out)

    return lower


def elementwise(
    name: str,
    kinds: str,
    numpy: Callable[..., Any] | None,
    lower: Any,
    *partials: Any,
    result_dtype: Callable[[DType], DType] | None = None,
    **rules: Any,
) -> Primitive:
    """Declare an elementwise primitive. `lower` is a rule, or the name of a StableHLO op."""

    def infer(*avals: ShapedArray, **params: Any) -> ShapedArray:
        dtype = common_dtype(name, avals, kinds)
        return ShapedArray(
            common_shape(name, avals),
            dtype if result_dtype is None else result_dtype(dtype),
            all(aval.weak_type for aval in avals),
        )

    if isinstance(lower, str):
        lower = hlo(lower if "." in lower else f"stablehlo.{lower}")
    return Primitive(
        name,
        infer=infer,
        numpy=numpy,
        lower=lower,
        partials=partials or None,
        elementwise=True,
        **rules,
    )


def operands(*args: Any) -> list[Array]:
    """Arrays for a `lax` function. A Python number takes the dtype of the arrays beside it."""
    arrays = [x if type(x) in PYTHON_SCALARS else as_array(x) for x in args]
    like = next((x.aval for x in arrays if isinstance(x, Array)), None)
    return [
        literal(x, like.dtype, True)
        if like is not None and like.kind in _HOLDS.get(type(x), "")
        else as_array(x)
        for x in arrays
    ]


class _Unary(Protocol):
    def __call__(self, x: ArrayLike) -> Array: ...


def unary(primitive: Primitive, doc: str, name: str = "") -> _Unary:
    """The `lax` function of a primitive with one operand."""

    def function(x: ArrayLike) -> Array:
        return primitive.bind(as_array(x))

    doc += "\n\n`x` is an array or a scalar, and is not promoted. The result has its shape."
    return named(function, name or primitive.name, doc, "xlafront.lax")


class _Binary(Protocol):
    def __call__(self, x: ArrayLike, y: ArrayLike) -> Array: ...


def binary(primitive: Primitive, doc: str, name: str = "") -> _Binary:
    """The `lax` function of a primitive with two operands."""

    def function(x: ArrayLike, y: ArrayLike) -> Array:
        if isinstance(x, Array) and isinstance(y, Array):
            return primitive.bind(x, y)
        return primitive.bind(*operands(x, y))

    doc += (
        "\n\n`x` and `y` are arrays of one dtype, or Python numbers, which adopt it."
        "\nThe result has the shape to which they broadcast."
    )
    return named(function, name or primitive.name, doc, "xlafront.lax")


def unchanged(tangent: Array, *_: Any, **params: Any) -> Array:
    """The partial derivative one."""
    return tangent


def _transpose_mul(ct: Array, x: Any, y: Any) -> list[Any]:
    if is_undefined_primal(x) and is_undefined_primal(y):
        raise TypeError("Cannot transpose a product of two inputs: the function is not linear.")
    return [mul_p.bind(ct, y), None] if is_undefined_primal(x) else [None, mul_p.bind(x, ct)]


add_p = elementwise(
    "add",
    NUMBER,
    np.add,
    "add",
    unchanged,
    unchanged,
    transpose=lambda ct, x, y: [ct, ct],
    cheap=True,
)
neg_p: Primitive = elementwise(
    "neg",
    NUMBER,
    np.negative,
    "negate",
    LINEAR,
    transpose=lambda ct, x: [neg_p.bind(ct)],
    cheap=True,
)
sub_p = elementwise(
    "sub",
    NUMBER,
    np.subtract,
    "subtract",
    unchanged,
    lambda t, out, x, y: neg_p.bind(t),
    transpose=lambda ct, x, y: [ct, neg_p.bind(ct) if is_undefined_primal(y) else None],
    cheap=True,
)
mul_p: Primitive = elementwise(
    "mul", NUMBER, np.multiply, "multiply", LINEAR, LINEAR, transpose=_transpose_mul, cheap=True
)

add = binary(add_p, "Elementwise sum.")
neg = unary(neg_p, "Elementwise negation.")
sub = binary(sub_p, "Elementwise difference.")
mul = binary(mul_p, "Elementwise product.")


def add_tangents(x: Any, y: Any) -> Any:
    """The sum of two tangents, either of which may be a symbolic zero."""
    return y if type(x) is Zero else x if type(y) is Zero else add_p.bind(x, y)


def _select_type(which: ShapedArray, *cases: ShapedArray) -> ShapedArray:
    if which.kind != "b":
        raise TypeError(f"select needs a boolean predicate, got {which}.")
    return ShapedArray(
        common_shape("select", [which, *cases]),
        common_dtype("select", cases),
        all(case.weak_type for case in cases),
    )


def _select_numpy(which: np.ndarray, on_false: np.ndarray, on_true: np.ndarray) -> np.ndarray:
    if which.size <= SMALL or on_true.itemsize > 8:
        return np.where(which, on_true, on_false)
    # `np.where` branches on each element, which is slow when the processor cannot guess the way.
    word = f"i{on_true.itemsize}"
    bits = (on_true.view(word) ^ on_false.view(word)) * which
    bits ^= on_false.view(word)
    return bits.view(on_true.dtype)


def _lower_select(ctx: Emitter, out: ShapedArray, which: Value, *cases: Value) -> Value:
    which = ctx.broadcast(which, out.shape) if which.aval.ndim else which
    on_false, on_true = (ctx.broadcast(case, out.shape) for case in cases)
    return ctx.emit(
        f"stablehlo.select {which.name}, {on_true.name}, {on_false.name} : "
        f"{which.aval.mlir}, {out.mlir}",
        out,
    )


# The operands are (predicate, on_false, on_true). The backward pass transposes `select_n` without a
# rule, so that the mask can wait (see `transforms/masks`).
select_n_p = Primitive(
    "select_n",
    infer=_select_type,
    numpy=_select_numpy,
    lower=_lower_select,
    linear=True,
    elementwise=True,
    cheap=True,
)


def select(pred: ArrayLike, on_true: ArrayLike, on_false: ArrayLike) -> Array:
    """Choose elementwise. The derivative of the side that is not chosen is ignored.

    Args:
        pred: booleans.
        on_true, on_false: values of one dtype. All three arguments broadcast together.

    Returns:
        `on_true` where `pred` is true, and `on_false` elsewhere.
    """
    if isinstance(on_true, Array) and isinstance(on_false, Array):
        return select_n_p.bind(as_array(pred), on_false, on_true)
    return select_n_p.bind(as_array(pred), *operands(on_false, on_true))


def _convert_type(x: ShapedArray, *, new_dtype: DType, weak_type: bool) -> ShapedArray:
    if x.dtype != new_dtype and (x.kind in "k0" or dtypes.KINDS[new_dtype] in "k0"):
        raise TypeError(f"Cannot convert {x} to {new_dtype}.")
    return ShapedArray(x.shape, new_dtype, weak_type)


def _convert_numpy(x: np.ndarray, *, new_dtype: DType, weak_type: bool) -> np.ndarray:
    source, target = dtypes.KINDS[x.dtype], dtypes.KINDS[new_dtype]
    if target in "k0":
        return x
    if source == "c" and target not in "cb":
        x = x.real
    if source in "fc" and target in "iu":
        # XLA saturates, and sends NaN to zero.
        limits = np.iinfo(new_dtype)
        if x.size and limits.min < float(x.min()) and float(x.max()) < limits.max:
            return x.astype(new_dtype)
        wide = np.nan_to_num(x.astype(np.float64))
        cast = np.maximum(wide, limits.min).astype(new_dtype)
        return np.where(wide >= limits.max, new_dtype.type(limits.max), cast)
    return x.astype(new_dtype, copy=False)


def _convert_limit(x: ShapedArray, *, new_dtype: DType, weak_type: bool) -> int:
    return FEW_PASSES if x.kind == "f" and dtypes.KINDS[new_dtype] in "iu" else ONE_PASS


def _saturated(ctx: Emitter, x: Value, cast: Value) -> Value:
    """Fill in what StableHLO leaves undefined when it casts the floats `x` to integers.

    XLA's CPU compiler saturates by itself. On an accelerator this fuses with the cast.
    """
    limits, out = dtypes.iinfo(cast.aval.dtype), cast.aval
    if x.aval.dtype.itemsize < 4 and x.aval.dtype != dtypes.bfloat16:
        x = ctx.convert(x, dtypes.float32)  # The limits are beyond its range.
    for is_outside, value in (
        (ctx.compare("LE", x, ctx.constant(float(limits.min), x.aval)), limits.min),
        (ctx.compare("GE", x, ctx.constant(float(limits.max + 1), x.aval)), limits.max),
        (ctx.compare("NE", x, x), 0),
    ):
        cast = ctx.op("stablehlo.select", [is_outside, ctx.constant(value, out), cast], out)
    return cast


def _lower_convert(ctx: Emitter, out: ShapedArray, x: Value, **_: Any) -> Value:
    if x.aval.dtype == out.dtype:
        return Value(x.name, out)
    if out.kind == "b":
        return ctx.compare("NE", x, ctx.constant(0, x.aval))
    if x.aval.kind == "c" and out.kind != "c":
        x = ctx.op("stablehlo.real", [x], x.aval.update(dtype=dtypes.to_real(x.aval.dtype)))
    cast = ctx.emit(f"stablehlo.convert {x.name} : ({x.aval.mlir}) -> {out.mlir}", out)
    may_overflow = x.aval.kind == "f" and out.kind in "iu"
    return _saturated(ctx, x, cast) if may_overflow and ctx.platform != "cpu" else cast


convert_element_type_p = Primitive(
    "convert_element_type",
    infer=_convert_type,
    numpy=_convert_numpy,
    numpy_limit=_convert_limit,
    lower=_lower_convert,
    partials=[LINEAR],
    transpose=lambda ct, x, **_: [convert(ct, x.aval.dtype, x.aval.weak_type)],
    elementwise=True,
    cheap=True,
)


def convert(x: Array, dtype: DType, weak_type: bool = False) -> Array:
    """Give an array exactly this dtype and weakness."""
    aval = x.aval
    if aval.dtype == dtype and aval.weak_type == weak_type:
        return x
    if type(x) is Literal and aval.kind in "biuf" and dtypes.KINDS[dtype] in "fc":
        return literal(x._host.item(), dtype, weak_type)
    return convert_element_type_p.bind(x, new_dtype=dtype, weak_type=weak_type)


def convert_element_type(operand: ArrayLike, new_dtype: DTypeLike) -> Array:
    """Cast an array to another dtype.

    Args:
        operand: an array or a scalar.
        new_dtype: the dtype to cast to. On the way to an integer dtype, floats round toward zero
            and saturate, NaN becomes zero, and integers wrap. Complex numbers lose their imaginary
            part in a real dtype, with a warning.

    Returns:
        An array of the same shape, which is not weakly typed.
    """
    dtype = dtypes.requested_dtype(new_dtype, "convert_element_type")
    kind = dtypes.KINDS[dtype]
    if kind in _HOLDS.get(type(operand), "") and (type(operand) is not int or kind in "fc"):
        return literal(operand, dtype)
    if type(operand) is int and kind in "iu":
        return from_numpy(np.asarray(operand), dtype)  # Wraps, like a cast.
    if isinstance(operand, np.ndarray) and operand.dtype.kind in "iu":
        return from_numpy(operand, dtype)  # Skips the 32-bit default on the way.
    x = as_array(operand)
    if x.aval.kind == "c" and kind in "iuf":
        warn(
            "Casting complex values to real discards the imaginary part",
            np.exceptions.ComplexWarning,
        )
    return convert(x, dtype)


stop_gradient_p: Primitive = Primitive(
    "stop_gradient",
    infer=lambda x: x,
    numpy=lambda x: x,
    lower=lambda ctx, out, x: x,
    jvp=lambda primals, tangents: (
        stop_gradient_p.bind(*primals),
        Zero(tangent_type(primals[0].aval)),
    ),
    elementwise=True,
    cheap=True,
)


def widened(x: Array) -> Array:
    """Narrow floats as float32, in which to compute a long formula."""
    return convert(x, dtypes.accumulator(x.dtype), x.weak_type)
