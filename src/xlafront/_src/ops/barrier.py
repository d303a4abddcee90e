"""A barrier to XLA's optimizations."""

from collections.abc import Sequence
from typing import Any, TypeVar

from xlafront._src.core.primitive import Primitive, Zero
from xlafront._src.values import tree
from xlafront._src.values.convert import as_array

T = TypeVar("T")


def _hold_nonzero(tangents: Sequence[Any]) -> list[Any]:
    held = iter(optimization_barrier([t for t in tangents if type(t) is not Zero]))
    return [t if type(t) is Zero else next(held) for t in tangents]


optimization_barrier_p: Primitive = Primitive(
    "optimization_barrier",
    infer=lambda *avals: list(avals),
    multiple_results=True,
    sets_variance=True,
    numpy=lambda *arrays: arrays,
    lower=lambda ctx, out, *values: ctx.op("stablehlo.optimization_barrier", values, out),
    jvp=lambda primals, tangents: (optimization_barrier_p.bind(*primals), _hold_nonzero(tangents)),
    transpose=lambda cts, *operands: _hold_nonzero(cts),
    batch=lambda args, axes: (optimization_barrier_p.bind(*args), list(axes)),
)


def optimization_barrier(operand: T, /) -> T:
    """Return the pytree `operand` unchanged. XLA moves and merges no computation across it."""
    leaves, structure = tree.flatten(operand)
    return structure.unflatten(
        optimization_barrier_p.bind(*map(as_array, leaves)) if leaves else []
    )
