"""The family of primitives that apply one routine to each matrix of a batch."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.annotations import quoted
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.spmd import split_by_batch
from xlafront._src.base.config import override
from xlafront._src.base.scipy_kernels import scipy_function
from xlafront._src.core.primitive import Params, Primitive, Rule
from xlafront._src.core.trace import under
from xlafront._src.ops.pointwise.elementwise import common_dtype, select
from xlafront._src.ops.shape.broadcasting import batch_all_first
from xlafront._src.ops.shape.shapes import Batched, reshape
from xlafront._src.run.eager import EVAL
from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import default_backend
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import from_numpy, scalar_like
from xlafront._src.values.dtypes import DType
from xlafront._src.values.sizes.dims import is_symbolic_dim
from xlafront._src.values.types import Shape, ShapedArray

OneResult = tuple[Shape, DType]  # One result for one matrix.

LAPACK_PREFIXES = {
    dtypes.float32: "s",
    dtypes.float64: "d",
    dtypes.complex64: "c",
    dtypes.complex128: "z",
}
_OUTSIDE_CUSOLVER = {
    "gtsv2": "cusparse_gtsv2_ffi",
    "lu_pivots_to_permutation": "cu_lu_pivots_to_permutation",
}
_LONGEST_PYTHON_LOOP = 64  # Longer batches repay a compilation within a few dozen calls.


def routine(
    name: str,
    ranks: Sequence[int],
    results: Callable[..., list[OneResult]],
    numpy: Callable[..., Sequence[Any]],
    lower: Mapping[str, Rule],
    iterates: bool = False,
    **rules: Any,
) -> Primitive:
    """Declare a primitive with a list of results, whose operands share their leading axes.

    Args:
        ranks: per operand, how many trailing axes are not batch axes.
        results: `(*types, **params)` for one matrix. It refuses bad shapes.
        numpy: the rule for one nonempty matrix. `LinAlgError` makes all its results NaN.
        lower: the rule of each platform, for nonempty operands.
        iterates: its signs and its order depend on the build of LAPACK. So that `jit` does not
            change them, `numpy` stands in for a CPU's kernel only if both call the same build.
    """

    def cores(avals: Sequence[ShapedArray], params: Params) -> tuple[Shape, list[OneResult]]:
        batch = _batch_shape(name, avals, ranks)
        return batch, results(*[x.update(x.shape[len(batch) :]) for x in avals], **params)

    def infer(*avals: ShapedArray, **params: Any) -> list[ShapedArray]:
        if common_dtype(name, avals) not in LAPACK_PREFIXES:
            raise TypeError(
                f"{name} does not accept dtype {avals[0].dtype}; it takes float32, float64, "
                "complex64 or complex128."
            )
        batch, found = cores(avals, params)
        weak = all(x.weak_type for x in avals)
        return [ShapedArray(batch + shape, dtype, weak) for shape, dtype in found]

    def evaluate(*arrays: np.ndarray, **params: Any) -> list[np.ndarray]:
        batch = arrays[0].shape[: arrays[0].ndim - ranks[0]]
        out = primitive.result_type([ShapedArray(x.shape, x.dtype) for x in arrays], params)
        if not all(x.size for x in arrays):
            return [np.broadcast_to(_trivial(aval, len(batch)), aval.shape) for aval in out]
        may_differ = iterates and not xla.CALLS_SCIPY_LAPACK and default_backend() == "cpu"
        if may_differ or math.prod(batch) > _LONGEST_PYTHON_LOOP:
            return on_xla(primitive, arrays, params)
        values = [np.empty(aval.shape, aval.dtype) for aval in out]
        for index in np.ndindex(batch) if batch else [()]:
            try:
                found = numpy(*[x[index] for x in arrays], **params)
            except np.linalg.LinAlgError:
                found = [_nan(aval) for aval in out]
            for value, part in zip(values, found, strict=True):
                value[index] = part
        return values

    def emit(ctx: Emitter, out: list[ShapedArray], *args: Value, **params: Any) -> list[Value]:
        if not all(x.aval.size for x in args):
            parts = [_trivial(aval, args[0].aval.ndim - ranks[0]) for aval in out]
            return [
                ctx.broadcast(ctx.constant(part, aval.update(part.shape)), aval.shape)
                for part, aval in zip(parts, out, strict=True)
            ]
        if ctx.platform not in lower:
            raise unavailable(name, ctx.platform)
        return list(lower[ctx.platform](ctx, out, *args, **params))

    def batch(args: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Batched:
        found = primitive.bind(*batch_all_first(args, axes), **params)
        return found, [0] * len(found)

    defaults: dict[str, Any] = {"infer": infer, "numpy": evaluate, "lower": emit, "batch": batch}
    primitive = Primitive(name, multiple_results=True, **defaults | rules)
    return primitive


def _batch_shape(name: str, avals: Sequence[ShapedArray], ranks: Sequence[int]) -> Shape:
    pairs = list(zip(avals, ranks, strict=True))
    batches = {x.shape[: x.ndim - rank] for x, rank in pairs}
    if len(batches) > 1 or any(x.ndim < rank for x, rank in pairs):
        raise ValueError(
            f"{name} takes operands of {', '.join(map(str, ranks))} dimensions behind the same "
            f"batch dimensions, got shapes {', '.join(str(x.shape) for x in avals)}."
        )
    return batches.pop()


def _trivial(aval: ShapedArray, batch_rank: int) -> np.ndarray:
    """What is left of a factorization of nothing: identity matrices and permutations."""
    shape = aval.shape[batch_rank:]
    if len(shape) == 2:
        return np.eye(shape[0], shape[1], dtype=aval.dtype)
    return (np.arange(shape[0]) if aval.kind == "i" else np.zeros(shape)).astype(aval.dtype)


def _nan(aval: ShapedArray) -> complex:
    return complex(np.nan, np.nan) if aval.kind == "c" else np.nan


def on_xla(primitive: Primitive, arrays: Sequence[np.ndarray], params: Params) -> list[np.ndarray]:
    """From inside a NumPy rule, hand the work over to the compiled route."""
    with override(eager_numpy=False), under(EVAL):
        found = primitive.bind(*[from_numpy(x, x.dtype) for x in arrays], **params)
    return [np.asarray(x) for x in found]


def unavailable(what: str, platform: str) -> NotImplementedError:
    return NotImplementedError(f"{what} is not implemented on {platform}.")


def side(name: str, x: ShapedArray | Array) -> int:
    """The size of square matrices."""
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError(f"{name} takes square matrices, shape (..., n, n), got shape {x.shape}.")
    return x.shape[-1]


def host_lapack(name: str, x: np.ndarray) -> Any:
    """SciPy's wrapper of the routine that compiled code calls, so signs and pivots agree."""
    return scipy_function("scipy.linalg.lapack", LAPACK_PREFIXES[x.dtype] + name)


def succeeded(*results: Any) -> Sequence[Any]:
    """The results of a LAPACK wrapper, less the status at their end."""
    if results[-1]:
        raise np.linalg.LinAlgError
    return results[:-1]


def finite(x: np.ndarray) -> np.ndarray:
    """LAPACK's iterations may never end on infinities."""
    if not np.isfinite(x).all():
        raise np.linalg.LinAlgError
    return x


def _target(platform: str, name: str, dtype: DType) -> str:
    if platform == "cpu":
        return f"lapack_{LAPACK_PREFIXES[dtype]}{name}_ffi"
    if name in _OUTSIDE_CUSOLVER:
        return _OUTSIDE_CUSOLVER[name]
    return f"cu{name}" if name.startswith("hybrid_") else f"cusolver_{name}_ffi"


def _flag(value: str | int) -> str:
    if is_symbolic_dim(value):
        raise NotImplementedError(
            f"This LAPACK routine must be told the size '{value}' as a number."
        )
    if isinstance(value, str):
        return f"{ord(value)} : ui8" if len(value) == 1 else quoted(value)
    return str(value).lower() if isinstance(value, bool) else f"{value} : i32"


def kernel(
    ctx: Emitter,
    name: str,
    operands: Sequence[Value],
    results: Sequence[ShapedArray],
    *,
    overwrites: Sequence[int] = (0,),
    status: bool = False,
    batch_rank: int | None = None,
    **flags: str | int,
) -> list[Value]:
    """Call a routine of LAPACK or of CUDA, by platform, on column-major matrices.

    Args:
        name: a GPU's "hybrid_" routines copy their operands to the host, and call LAPACK there.
        overwrites: the operands whose buffers become the first results.
        status: the routine also returns a status, and results become NaN where it is not zero.
        batch_rank: by default, the first operand is a matrix.
    """
    first = operands[0].aval
    rank = first.ndim - 2 if batch_rank is None else batch_rank
    results = [*results, *[ShapedArray(first.shape[:rank], dtypes.int32)] * status]
    avals = [x.aval for x in operands]
    found = ctx.custom_call(
        _target(ctx.platform, name, first.dtype),
        operands,
        results,
        ", ".join(f"{key} = {_flag(value)}" for key, value in flags.items()),
        split_by_batch(ctx, avals, results, rank),
        [(*range(rank), *reversed(range(rank, aval.ndim))) for aval in (*avals, *results)],
        [(position, i) for i, position in enumerate(overwrites)],
    )
    if not status:
        return found
    return ctx.call(lambda *xs: [nan_unless(xs[-1] == 0, x) for x in xs[:-1]], *found)


def nan_unless(ok: Array, x: Array) -> Array:
    """NaN in the matrices or vectors of the batch for which `ok` is false."""
    if x.aval.kind not in "fc":
        return x
    ok = reshape(ok, ok.shape + (1,) * (x.ndim - ok.ndim))
    return select(ok, x, scalar_like(x, _nan(x.aval)))


def xla_builtin(target: str, config: str = "") -> Rule:
    """The lowering to one of the custom calls that XLA expands by itself."""
    attributes = f"call_target_name = {quoted(target)}, backend_config = {quoted(config)}"

    def lower(ctx: Emitter, out: Sequence[ShapedArray], *args: Value) -> list[Value]:
        shapes, told = ctx.result_shapes(len(args), out)
        return ctx.op(
            "stablehlo.custom_call", [*args, *shapes], list(out), ", ".join([attributes, *told])
        )

    return lower
