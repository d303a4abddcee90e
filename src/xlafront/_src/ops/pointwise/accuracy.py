"""The `accuracy` argument of the transcendental functions of `lax`.

Any request is met by a twin of the primitive, which works in double precision and has a derivative
that does not cancel.
"""

import dataclasses
import enum
from collections.abc import Callable
from typing import Protocol

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.base.naming import named
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.pointwise.double import has_doubles, lower_in_double
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray

_HIGHEST = (
    "result_accuracy = #stablehlo.result_accuracy<mode = #stablehlo.result_accuracy_mode<HIGHEST>>"
)


class AccuracyMode(enum.Enum):
    """How accurate a transcendental function of `lax` and its derivative are to be."""

    HIGHEST = 1
    DEFAULT = 2


@dataclasses.dataclass(frozen=True)
class Tolerance:
    """The error that a transcendental function of `lax` may have.

    Args:
        atol, rtol: absolute and relative errors.
        ulps: an error in units of the last place.
    """

    atol: float = 0.0
    rtol: float = 0.0
    ulps: int = 0

    def __post_init__(self) -> None:
        if min(self.atol, self.rtol, self.ulps) < 0:
            raise ValueError(f"Tolerances must be non-negative, got {self}.")
        if not (self.atol or self.rtol or self.ulps):
            raise ValueError("Tolerance needs at least one of atol, rtol and ulps.")


class _Approximated(Protocol):
    def __call__(
        self, x: ArrayLike, *, accuracy: Tolerance | AccuracyMode | None = None
    ) -> Array: ...


def _twin(
    primitive: Primitive, op: str | None, slope: Callable[[Array], Array] | None
) -> Primitive:
    in_double = lower_in_double(primitive.bind)

    def lower(ctx: Emitter, out: ShapedArray, x: Value) -> Value:
        if op and not has_doubles(ctx.platform):
            return ctx.op(f"stablehlo.{op}", [x], out, _HIGHEST)
        return in_double(ctx, out, x)

    def numpy(x: np.ndarray) -> np.ndarray:
        assert primitive.numpy is not None
        return primitive.numpy(x.astype(np.complex128 if x.dtype.kind == "c" else np.float64))

    partials = [lambda t, out, x: t * slope(x)] if slope else primitive.partials
    return Primitive(
        f"accurate_{primitive.name}",
        infer=primitive.infer,
        numpy=numpy,
        lower=lower,
        partials=partials,
        elementwise=True,
    )


def _check(name: str, accuracy: object, x: Array) -> None:
    if not isinstance(accuracy, (Tolerance, AccuracyMode)):
        raise TypeError(f"{name} takes a Tolerance or an AccuracyMode as accuracy: {accuracy!r}.")
    if (
        isinstance(accuracy, AccuracyMode)
        or accuracy.atol
        or accuracy.ulps
        or x.aval.kind not in "fc"
    ):
        return
    if accuracy.rtol < float(dtypes.finfo(x.dtype).eps) / 2:
        raise ValueError(f"{name} cannot meet {accuracy}: rounding to {x.dtype} errs by more.")


def approximated(
    primitive: Primitive,
    doc: str,
    op: str | None = None,
    slope: Callable[[Array], Array] | None = None,
) -> _Approximated:
    """The `lax` function of a primitive with one operand, with an `accuracy` argument.

    Args:
        primitive: the function at its default accuracy.
        doc: the summary of its docstring.
        op: its name in StableHLO, if it has one.
        slope: its derivative, if the default one cancels.
    """
    twin = _twin(primitive, op, slope)

    def function(x: ArrayLike, *, accuracy: Tolerance | AccuracyMode | None = None) -> Array:
        if accuracy is None or accuracy is AccuracyMode.DEFAULT:
            return primitive.bind(as_array(x))
        x = as_array(x)
        _check(primitive.name, accuracy, x)
        return twin.bind(x)

    doc += (
        "\n\n`x` is an array or a scalar, and is not promoted. The result has its shape and dtype."
        "\nWith `AccuracyMode.HIGHEST` or a `Tolerance` as `accuracy`, it is computed in double"
        "\nprecision, and its derivative is accurate in the tails too."
    )
    return named(function, primitive.name, doc, "xlafront.lax")
