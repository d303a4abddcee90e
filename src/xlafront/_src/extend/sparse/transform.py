"""`sparsify`, and the operators that it gives to every format."""

import abc
import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, Self

from xlafront._src.api.staging.compile_time import ensure_compile_time_eval
from xlafront._src.api.staging.composite import composite
from xlafront._src.api.trees import check_callable
from xlafront._src.base.source import function_name
from xlafront._src.control.checkpoint import name_p
from xlafront._src.core.stage import stage
from xlafront._src.core.trace import Origin, Tracer
from xlafront._src.extend.sparse.base import Axes, DotAxes, Format, JAXSparse
from xlafront._src.extend.sparse.entries import Entries, to_dense
from xlafront._src.extend.sparse.interpreter import TO_DENSE, Sparsify
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.transforms.dce import prune
from xlafront._src.transforms.discharge import with_cells
from xlafront._src.values import tree
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import is_array_like
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.exports import library_function
from xlafront._src.values.types import ShapedArray

P = ParamSpec("P")


def is_sparse(x: object) -> bool:
    return isinstance(x, JAXSparse)


def _interpreted(
    fun: Callable[..., Any], arguments: tuple[Any, Any], folds_constants: bool = False
) -> Any:
    """Only the sparse arguments are traced. The function closes over the others."""
    leaves, in_tree = tree.flatten(arguments, is_sparse)
    mats: list[Operators] = [x for x in leaves if isinstance(x, Operators)]
    outputs: list[Any] = []
    out_tree: Any = None

    def flat(*stand_ins: Array) -> list[Array]:
        nonlocal outputs, out_tree
        given = iter(stand_ins)
        args, kwargs = in_tree.unflatten(next(given) if is_sparse(x) else x for x in leaves)
        with ensure_compile_time_eval() if folds_constants else contextlib.nullcontext():
            outputs, out_tree = tree.flatten(fun(*args, **kwargs))
        return [x for x in outputs if isinstance(x, Array)]

    avals = [ShapedArray(x.shape, x.dtype, x.data.weak_type) for x in mats]
    origin = Origin("sparsify", function_name(fun))
    jaxpr, consts = prune(
        stage(lambda *xs: with_cells(lambda: flat(*xs), [], [])[0], avals, origin)
    )

    @library_function
    def evaluate() -> Iterator[Any]:
        values = [x._entries() for x in mats]
        shortcuts = {id(value): x._times_dense for value, x in zip(values, mats, strict=True)}
        results = Sparsify(shortcuts).eval(jaxpr, *consts, *values)
        if len({type(x) for x in mats}) == 1:
            results = [mats[0]._like(x) if isinstance(x, Entries) else x for x in results]
        return iter(results)

    results = evaluate()
    return out_tree.unflatten([next(results) if isinstance(x, Array) else x for x in outputs])


def sparsify(f: Callable[P, Any], use_tracer: bool = False) -> Callable[..., Any]:
    """Make a function that was written for dense arrays accept sparse ones.

    Args:
        f: takes and returns pytrees. It sees each sparse argument as a traced dense array.
        use_tracer: compute what does not depend on a sparse argument at once, so that `f` may
            branch on it in Python.

    Returns:
        A function like `f`. A result is sparse if it is zero wherever the sparse operands are. It
        has their format if they share one that can hold it, and is otherwise a `BCOO`.

    Example:
        >>> from xlafront.experimental import sparse
        >>> matrix = sparse.BCOO.fromdense(xnp.eye(3))
        >>> print(sparse.sparsify(lambda m, v: xnp.dot(2 * m.T, v))(matrix, xnp.arange(3.0)))
        [0. 2. 4.]
    """
    check_callable(f, "sparsify")

    @functools.wraps(f)
    def sparsified(*args: Any, **kwargs: Any) -> Any:
        return _interpreted(f, (args, kwargs), use_tracer)

    return sparsified


def run(fun: Callable[..., Any], *args: Any) -> Any:
    return _interpreted(fun, (args, {}))


def todense(arr: "JAXSparse | ArrayLike") -> Array:
    """`arr` as a dense array, whatever its format. Inside `sparsify` too, it ends the sparsity."""
    if isinstance(arr, Operators):
        return arr.todense()
    return name_p.bind(arr, name=TO_DENSE) if isinstance(arr, Tracer) else asarray(arr)


@composite()
def _with_one_dense(lhs: Any, rhs: Any) -> Array:
    """Traced once for each signature, since products are what a loop in Python repeats."""
    return run(operator.matmul, lhs, rhs)


def _matmul(lhs: Any, rhs: Any) -> Any:
    are_sparse = is_sparse(lhs) and is_sparse(rhs)  # Their indices must then stay known.
    return run(operator.matmul, lhs, rhs) if are_sparse else _with_one_dense(lhs, rhs)


def _binary(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[..., Any]:
    apply = _matmul if function is operator.matmul else functools.partial(run, function)

    def method(self: "Operators", other: Any) -> Any:
        if not (is_sparse(other) or is_array_like(other)):
            return NotImplemented
        return apply(other, self) if reflected else apply(self, other)

    return method


def _both_ways(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], ...]:
    return _binary(function), _binary(function, reflected=True)


class Operators(Format):
    """The operators and methods of dense arrays, for a format that converts to `Entries`."""

    @abc.abstractmethod
    def _entries(self) -> Entries:
        """The same array as a `BCOO`."""

    @abc.abstractmethod
    def _like(self, entries: Entries) -> "Operators | Entries":
        """`entries` in this format if it can hold them, and otherwise as they are."""

    def _times_dense(self, rhs: Array, numbers: DotAxes) -> Array | None:
        """`dot_general`, if the format has a quicker way to it than its entries do."""
        return None

    @library_function
    def todense(self) -> Array:
        """The array with all its zeros."""
        return to_dense(self._entries())

    def transpose(self, axes: Axes | None = None) -> Any:
        """With the axes in the order `axes`, by default reversed."""
        return run(lambda x: x.transpose(axes), self)

    @property
    def T(self) -> Any:
        return self.transpose()

    def reshape(self, *args: Any, **kwargs: Any) -> Any:
        """As `Array.reshape`."""
        return run(lambda x: x.reshape(*args, **kwargs), self)

    def astype(self, dtype: DTypeLike, **kwargs: Any) -> Self:
        """As `Array.astype`."""
        return run(lambda x: x.astype(dtype, **kwargs), self)

    def sum(self, *args: Any, **kwargs: Any) -> Any:
        """As `Array.sum`. The result is sparse, unless it is a scalar."""
        return run(lambda x: x.sum(*args, **kwargs), self)

    def __getitem__(self, index: Any) -> Any:
        return run(lambda x: x[index], self)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"The truth value of {self} is ambiguous.")
        return bool(self.todense())

    def __neg__(self) -> Self:
        return run(operator.neg, self)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return run(operator.abs, self)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul)
    __lt__, __gt__ = _binary(operator.lt), _binary(operator.gt)
    __le__, __ge__ = _binary(operator.le), _binary(operator.ge)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)


def sparse_operands(name: str, kind: type, mats: Sequence[object]) -> None:
    for mat in mats:
        if not isinstance(mat, kind):
            raise TypeError(f"{name} takes a {kind.__name__}, got {type(mat).__name__}.")
