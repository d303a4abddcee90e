"""Lowering an operation on a wider dtype, where XLA fails on a narrow one."""

from collections.abc import Callable
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.values import dtypes
from xlafront._src.values.types import ShapedArray

_HOLDS_EXACTLY = {"i": dtypes.int8, "u": dtypes.uint8, "f": dtypes.float32}


def widened_below(bits: int, lower: Callable[..., Any]) -> Callable[..., Any]:
    """`lower`, on wider values in place of narrow integers and floats of under `bits` bits."""
    narrow = {d for d in (*dtypes.NARROW_INTS, *dtypes.NARROW_FLOATS) if dtypes.bit_width(d) < bits}

    def wide(aval: ShapedArray) -> ShapedArray:
        return aval.update(dtype=_HOLDS_EXACTLY[aval.kind]) if aval.dtype in narrow else aval

    def rule(ctx: Emitter, out: Any, *args: Value, **params: Any) -> Any:
        operands = [ctx.convert(x, wide(x.aval).dtype) for x in args]
        if isinstance(out, ShapedArray):
            return ctx.convert(lower(ctx, wide(out), *operands, **params), out.dtype)
        results = lower(ctx, list(map(wide, out)), *operands, **params)
        return [ctx.convert(y, aval.dtype) for y, aval in zip(results, out, strict=True)]

    return rule


def unpacked(lower: Callable[..., Any]) -> Callable[..., Any]:
    """For operations in which XLA fails, errs or aborts on elements that share a byte."""
    return widened_below(8, lower)
