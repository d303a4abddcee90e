"""`ufunc`: an elementwise function with NumPy's methods for folding it over an array."""

import math
import operator
from collections.abc import Callable
from typing import Any

from xlafront._src.api.flow.scan import scan
from xlafront._src.api.staging.tracing import eval_shape
from xlafront._src.base.strictness import called_back
from xlafront._src.library.numpy import selection, shapes
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.promotion import operand, refuse_out
from xlafront._src.library.numpy.reduce.reductions import keep_dims
from xlafront._src.library.numpy.vectorize import vectorize
from xlafront._src.ops.pointwise.elementwise import convert, convert_element_type, widened
from xlafront._src.ops.shape.creation import iota
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.exports import library_function
from xlafront._src.values.types import ShapeDtypeStruct, as_axes, as_axis

Method = Callable[..., Any] | None


class ufunc:
    """A function of scalars that applies elementwise, and can be folded over arrays.

    The methods run as sequential loops, unless the constructor gets faster ones. Those receive the
    method's arguments in order.
    """

    def __init__(
        self,
        func: Callable[..., Any],
        /,
        nin: int,
        nout: int,
        *,
        name: str | None = None,
        nargs: int | None = None,
        identity: Any = None,
        call: Method = None,
        reduce: Method = None,
        accumulate: Method = None,
        at: Method = None,
        reduceat: Method = None,
    ) -> None:
        self.__name__ = name or getattr(func, "__name__", "ufunc")
        self.__doc__, self.__module__ = func.__doc__, getattr(func, "__module__", __name__)
        self.nin, self.nout, self.identity = operator.index(nin), operator.index(nout), identity
        self.nargs = nargs or self.nin
        self._call, self._is_builtin = call or vectorize(called_back(func)), call is not None
        self._reduce, self._accumulate = reduce or self._fold, accumulate or self._fold_running
        self._at, self._reduceat = at or self._apply_at, reduceat or self._fold_segments
        self._definition = (func, self.__name__, nin, nout, call, reduce, accumulate, at, reduceat)

    def __repr__(self) -> str:
        return f"<jnp.ufunc '{self.__name__}'>"

    def __reduce__(self) -> str:
        return self.__name__  # Pickled by name, like a function.

    def __hash__(self) -> int:
        return hash(self._definition)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, ufunc)
            and self._definition == other._definition
            and bool(self.identity == other.identity)
        )

    def __call__(self, *args: ArrayLike, out: None = None, where: None = None) -> Array:
        if out is not None or where is not None:
            raise NotImplementedError(f"{self.__name__} supports neither out= nor where=.")
        return self._call(*args)

    def _check_binary(self, method: str, a: ArrayLike, out: None = None) -> Array:
        name = f"{self.__name__}.{method}"
        if (self.nin, self.nout) != (2, 1):
            raise ValueError(f"{name} needs a function of two arguments and one result.")
        refuse_out(name, out)
        return operand(name, a)

    def _leading(self, x: Array, axis: int, dtype: DTypeLike) -> tuple[Array, DType]:
        """`x` with the axis first, in the dtype that the fold carries; and the result's dtype."""
        if dtype is None:
            element = ShapeDtypeStruct((), x.dtype)
            dtype = eval_shape(self._call, element, element).dtype
        rows = shapes.moveaxis(asarray(x, dtype), axis, 0)
        return widened(rows) if self._is_builtin else rows, rows.dtype

    def _combine(self, total: Array, *others: Array) -> Array:
        return asarray(self._call(total, *others), total.dtype)

    @library_function
    def reduce(
        self,
        a: ArrayLike,
        axis: Any = 0,
        dtype: DTypeLike = None,
        out: None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> Array:
        """Fold the function over axes, from the left."""
        x = self._check_binary("reduce", a, out)
        if where is not None:
            if self.identity is None and initial is None:
                raise ValueError(f"{self.__name__} has no identity, so where= needs initial=.")
            if operand("reduce", where).aval.kind != "b":
                raise ValueError(f"{self.__name__}.reduce: where must be a boolean array.")
        return self._reduce(x, axis, dtype, out, keepdims, initial, where)

    def _fold(
        self, x: Array, axis: Any, dtype: Any, out: None, keepdims: bool, initial: Any, where: Any
    ) -> Array:
        axes = as_axes(axis, x.ndim)
        kept = [size for i, size in enumerate(x.shape) if i not in axes]

        def as_rows(value: Any) -> Array:
            moved = shapes.moveaxis(shapes.broadcast_to(value, x.shape), axes, range(len(axes)))
            return shapes.reshape(moved, (math.prod(moved.shape[: len(axes)]), *kept))

        def step(total: Array, row: tuple[Array, Array | None]) -> tuple[Array, None]:
            new = self._combine(total, row[0])
            return new if row[1] is None else selection.where(row[1], new, total), None

        rows, dtype = self._leading(as_rows(x), 0, dtype)
        if initial is None and (where is not None or not rows.shape[0]):
            if self.identity is None:
                raise ValueError(f"{self.__name__} has no identity, so it cannot reduce nothing.")
            initial = self.identity
        if initial is None:
            first, rows = rows[0], rows[1:]
        else:
            first = shapes.broadcast_to(convert_element_type(initial, rows.dtype), kept)
        result = scan(step, first, (rows, None if where is None else as_rows(where)))[0]
        result = convert(result, dtype, result.weak_type)
        return keep_dims(result, x.shape, axes) if keepdims else result

    @library_function
    def accumulate(
        self, a: ArrayLike, axis: int = 0, dtype: DTypeLike = None, out: None = None
    ) -> Array:
        """The fold of every prefix along an axis."""
        x = self._check_binary("accumulate", a, out)
        if axis is None or isinstance(axis, tuple):
            raise ValueError(f"{self.__name__}.accumulate takes a single axis, got {axis}.")
        return self._accumulate(x, as_axis(axis, x.ndim), dtype)

    def _fold_running(self, x: Array, axis: int, dtype: DTypeLike) -> Array:
        rows, dtype = self._leading(x, axis, dtype)
        if rows.shape[0]:
            rest = scan(lambda total, row: (self._combine(total, row),) * 2, rows[0], rows[1:])[1]
            rows = concatenate([rows[:1], rest])
        return shapes.moveaxis(convert(rows, dtype, rows.weak_type), 0, axis)

    @library_function
    def reduceat(
        self, a: ArrayLike, indices: Any, axis: int = 0, dtype: DTypeLike = None, out: None = None
    ) -> Array:
        """Fold each slice from one index to the next. A slice has at least its first element."""
        x, starts = self._check_binary("reduceat", a, out), asarray(indices)
        if starts.ndim != 1 or starts.aval.kind not in "iu":
            raise ValueError(f"reduceat takes a vector of integers as indices, got {starts.aval}.")
        return self._reduceat(x, starts, as_axis(axis, x.ndim), dtype)

    def _fold_segments(self, x: Array, starts: Array, axis: int, dtype: DTypeLike) -> Array:
        (rows, dtype), starts = self._leading(x, axis, dtype), asarray(starts, dtypes.int32)
        ends = concatenate([starts, asarray([rows.shape[0]], starts.dtype)])[1:]

        def step(totals: Array, numbered: tuple[Array, Array]) -> tuple[Array, None]:
            position, row = numbered
            inside = shapes.expand_dims((starts < position) & (position < ends), range(1, x.ndim))
            return selection.where(inside, self._combine(totals, row[None]), totals), None

        result = scan(step, rows[starts], (iota(starts.dtype, rows.shape[0]), rows))[0]
        return shapes.moveaxis(convert(result, dtype, result.weak_type), 0, axis)

    @library_function
    def at(
        self, a: ArrayLike, indices: Any, b: ArrayLike | None = None, /, *, inplace: bool = True
    ) -> Array:
        """A copy with the function applied at the indices, once for each time that one occurs."""
        if inplace:
            raise NotImplementedError(
                f"Arrays are immutable. Pass inplace=False to {self.__name__}.at, and use the copy."
            )
        if (b is None) != (self.nin == 1):
            raise ValueError(f"{self.__name__}.at takes {self.nin - 1} operands after the indices.")
        return self._at(operand("at", a), indices, *([] if b is None else [operand("at", b)]))

    def _apply_at(self, x: Array, indices: Any, *others: Array) -> Array:
        numbers = shapes.reshape(iota(dtypes.default_int(), x.size), x.shape)
        positions = numbers.at[indices].get(mode="fill", fill_value=x.size)
        if not positions.size:
            return x
        flat, *values = (shapes.broadcast_to(y, positions.shape) for y in (positions, *others))

        def step(result: Array, update: list[Array]) -> tuple[Array, None]:
            position, *values = update
            return result.at[position].set(self._combine(result[position], *values)), None

        result = scan(step, shapes.ravel(x), [shapes.ravel(y) for y in (flat, *values)])[0]
        return shapes.reshape(result, x.shape)

    def outer(self, A: ArrayLike, B: ArrayLike, /) -> Array:
        """Apply the function to every pair of an element of `A` and one of `B`."""
        x, y = self._check_binary("outer", A), operand("outer", B)
        return self._call(x[(..., *[None] * y.ndim)], y[(None,) * x.ndim])


def frompyfunc(func: Callable[..., Any], /, nin: int, nout: int, *, identity: Any = None) -> ufunc:
    """A ufunc from a traceable function of scalars."""
    return ufunc(func, nin, nout, identity=identity)
