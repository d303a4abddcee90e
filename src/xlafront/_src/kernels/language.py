"""The helpers that kernels are written with."""

import dataclasses
import enum
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

from xlafront._src.api.effects.printing import (
    debug_check as check_values,
    debug_print as print_values,
)
from xlafront._src.api.flow.cond import cond
from xlafront._src.api.flow.loops import fori_loop
from xlafront._src.api.trees import flatten_operands
from xlafront._src.kernels.call import on_refs, zeros_for
from xlafront._src.library.numpy import shapes
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.types import ShapeDtypeStruct

T = TypeVar("T")


def when(condition: ArrayLike, /) -> Callable[[Callable[[], None]], None]:
    """Decorator that calls a function without arguments at once, if `condition` holds."""

    def run(body: Callable[[], None]) -> None:
        if not isinstance(condition, bool):
            cond(condition, body, lambda: None)
        elif condition:
            body()

    return run


def loop(
    lower: Any,
    upper: Any,
    *,
    init_carry: Any = None,
    step: Any = 1,
    unroll: int | bool | None = None,
) -> Callable[[Callable[..., Any]], Any]:
    """Decorator that calls a function at once for each index in a range.

    Args:
        lower, upper, step: the range. Each may be traced, and `step` is positive.
        init_carry: if given, the function takes and returns a carry, and the result is the last.
        unroll: as for `lax.fori_loop`.

    Returns:
        The decorator.
    """
    if isinstance(step, int) and step < 1:
        raise ValueError(f"The step of a loop must be positive, got {step}.")

    def run(body: Callable[..., Any]) -> Any:
        def once(count: Any, carry: Any) -> Any:
            index = lower + count * step
            return body(index) if init_carry is None else body(index, carry)

        return fori_loop(0, cdiv(upper - lower, step), once, init_carry, unroll=unroll)

    return run


def run_scoped(f: Callable[..., T], *types: Any, **kw_types: Any) -> T:
    """Call `f` with a new ref of zeros for each leaf of `types` and `kw_types`."""
    values, treedef = zeros_for((types, kw_types))

    def run(refs: list[Any]) -> T:
        args, kwargs = treedef.unflatten(refs)
        return f(*args, **kwargs)

    return on_refs(run, values)[0]


def run_state(f: Callable[[Any], None]) -> Callable[[T], T]:
    """From `f`, which changes a pytree of refs, a function from their contents to the new ones."""

    def pure(state: T) -> T:
        values, treedef = flatten_operands(state, "The state")
        return treedef.unflatten(on_refs(lambda refs: f(treedef.unflatten(refs)), values)[1])

    return pure


def debug_print(fmt: str, *args: ArrayLike) -> None:
    """Print from a kernel, in the grid's order. If `fmt` has no braces, `args` come after it."""
    print_values(fmt if "{" in fmt else fmt + " {}" * len(args), *args, ordered=True)


def debug_check(condition: ArrayLike, message: str) -> None:
    """Raise `CheckError(message)` when the kernel runs, unless all of `condition` is true."""
    check_values(condition, message.replace("{", "{{").replace("}", "}}"))


def empty(shape: Sequence[int], dtype: DTypeLike) -> Array:
    """An array for a kernel to fill. Here it holds zeros; on hardware, anything."""
    return empty_like(ShapeDtypeStruct(shape, dtype))


def empty_like(x: object) -> Any:
    """`empty` for each leaf of `x`, which has a shape and a dtype."""
    values, treedef = zeros_for(x)
    return treedef.unflatten(values)


@overload
def cdiv(a: int, b: int) -> int: ...
@overload
def cdiv(a: Array, b: Array | int) -> Array: ...
@overload
def cdiv(a: int, b: Array) -> Array: ...
def cdiv(a: Any, b: Any) -> Any:
    """`a / b`, rounded up, for integers or arrays of them."""
    return (a + b - 1) // b


@overload
def align_to(a: int, alignment: int) -> int: ...
@overload
def align_to(a: Array, alignment: Array | int) -> Array: ...
def align_to(a: Any, alignment: Any) -> Any:
    """The least multiple of `alignment` that is not less than `a`."""
    return cdiv(a, alignment) * alignment


def next_power_of_2(x: int) -> int:
    """The least power of two that is not less than `x`."""
    if x < 0:
        raise ValueError(f"next_power_of_2 needs a number from 0 on, got {x}.")
    return 1 << max(x - 1, 0).bit_length()


def strides_from_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """How many elements lie between neighbours along each axis of a row-major `shape`."""
    return tuple(itertools.accumulate(reversed(shape), operator.mul, initial=1))[-2::-1]


def multiple_of(x: T, values: int | Sequence[int]) -> T:
    """Returns `x`. That it is a multiple of `values` is a hint for native back ends."""
    return x


@dataclasses.dataclass(frozen=True)
class CostEstimate:
    """A kernel's work, as a hint for native back ends."""

    flops: int
    transcendentals: int
    bytes_accessed: int
    remote_bytes_transferred: int = 0


class GridDimensionSemantics(enum.Enum):
    """For `CompilerParams`: whether a back end may run the points along an axis side by side."""

    PARALLEL = "parallel"
    ARBITRARY = "arbitrary"


class CompilerParams:
    """Options by name for a native back end. They change no result, and nothing reads them."""

    def __init__(self, **options: object) -> None:
        vars(self).update(options)


def broadcast_to(a: ArrayLike, shape: Sequence[int]) -> Array:
    """As `numpy.broadcast_to`."""
    return shapes.broadcast_to(a, tuple(shape))


def reciprocal(x: ArrayLike, *, approx: bool = False, full_range: bool = True) -> Array:
    """`1 / x`. `approx` and `full_range` allow hardware a rougher result; this one is exact."""
    return 1 / asarray(x)
