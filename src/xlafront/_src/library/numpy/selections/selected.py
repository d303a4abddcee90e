"""A selection, and the operations that need not know its size."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from xlafront._src.base.source import describe, user_source
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Holds
from xlafront._src.core.stage import stage
from xlafront._src.library.numpy import products
from xlafront._src.library.numpy.reduce import extrema, moments, reductions, running
from xlafront._src.library.numpy.selections.extents import Extent
from xlafront._src.ops.effects.callbacks import raise_when
from xlafront._src.ops.pointwise import arithmetic
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.reduce.reductions import highest, lowest
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim_p
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array, is_array_like
from xlafront._src.values.types import as_axes, as_axis

Extents = tuple[Extent | None, ...]
_WHOLE = slice(None), slice(None, None, 1), slice(None, None, -1)


class Selected:
    """The elements of `data` that all the `extents` select. None stands for a whole axis."""

    __slots__ = ("data", "extents")
    __array_ufunc__ = None  # NumPy's operators then leave the work to ours.

    def __init__(self, data: Array, extents: Extents) -> None:
        self.data, self.extents = data, extents

    dtype = property(lambda self: self.data.dtype)
    ndim = property(lambda self: self.data.ndim)
    size = property(lambda self: functools.reduce(operator.mul, self.shape))
    T = property(lambda self: Selected(self.data.T, self.extents[::-1]))
    real = property(lambda self: Selected(self.data.real, self.extents))
    imag = property(lambda self: Selected(self.data.imag, self.extents))

    @property
    def shape(self) -> tuple[Any, ...]:
        """Sizes that are not known are traced."""
        pairs = zip(self.data.shape, self.extents, strict=True)
        return tuple([n if e is None or e.is_window else e.count for n, e in pairs])

    def mask(self, axes: Sequence[int] | None = None) -> Array:
        """What is selected along those axes, in a form that broadcasts to the data."""
        masks = [
            reshape(extent.mask, (len(extent), *[1] * (self.ndim - 1 - axis)))
            for axis, extent in enumerate(self.extents)
            if extent is not None and (axes is None or axis in axes)
        ]
        return functools.reduce(operator.and_, masks) if masks else as_array(True)

    def complaint(self) -> IndexError:
        extents = [extent for extent in self.extents if extent is not None]
        error = min(extents, key=lambda extent: extent.is_window).complaint()
        error.retry = self._retry  # type: ignore[attr-defined]
        return error

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise self.complaint()

    __bool__ = __array__ = __float__ = __int__ = __index__ = refuse
    __hash__: Any = None

    def __jax_array__(self) -> Array:
        """A window is an array, unless it turns out to reach beyond its axis."""
        extents = [extent for extent in self.extents if extent is not None]
        if not all(extent.is_window for extent in extents):
            self.refuse()
        for extent in extents:
            extent.check_count(len(extent))
        return self.data

    def __len__(self) -> int:
        return len(self.data) if self.extents[0] is None else len(self.__jax_array__())

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"Traced<a selection from {self.data.aval}>"

    def _retry(self, fun: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The library's wrapper calls this when `fun` has asked for the size."""
        if not any(type(x) is Selected for x in (*args, *kwargs.values())):
            return NotImplemented
        rule = _RULES.get(fun, _elementwise)
        return rule(fun, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Array, name) or name in ("aval", "sharding"):
            raise AttributeError(f"A selection has no attribute {name!r}.")
        if name in ("astype", "copy", "conj", "conjugate", "round"):
            method = getattr(self.data, name)
            return lambda *args, **kwargs: Selected(method(*args, **kwargs), self.extents)
        if name in ("ravel", "flatten") and self.ndim == 1:
            return lambda: self
        if name in _METHODS:
            return functools.partial(_RULES[_METHODS[name]], _METHODS[name], self)
        if name == "clip":
            return functools.partial(_elementwise, Array.clip, self)
        return getattr(self.__jax_array__(), name)

    def __getitem__(self, index: Any) -> Any:
        """Along a selected axis it takes `:`, `::-1` or one position."""
        items: list[Any] = list(index) if type(index) is tuple else [index]
        if not all(x is None or x is ... or type(x) is slice or np.ndim(x) == 0 for x in items):
            return self.__jax_array__()[index]
        used = sum(x is not None and x is not ... for x in items)
        at = next((i for i, x in enumerate(items) if x is ...), len(items))
        items[at : at + 1] = [slice(None)] * (self.ndim - used)
        remaining, extents = iter(self.extents), []
        for position, item in enumerate(items):
            extent = None if item is None else next(remaining, None)
            if item is not None and type(item) is not slice:
                items[position] = item if extent is None else _position(extent, item)
                continue
            if extent is not None:
                if item not in _WHOLE:
                    return self.__jax_array__()[index]
                extent = extent.reversed() if item == _WHOLE[-1] else extent
            extents.append(extent)
        data = self.data[tuple(items)]
        return selected(data, extents) if isinstance(data, Array) else self.refuse()


def selected(data: Array, extents: Sequence[Extent | None]) -> Any:
    return Selected(data, tuple(extents)) if any(e is not None for e in extents) else data


def _position(extent: Extent, rank: Any) -> Array:
    """Where the selected element with this number is."""
    rank, place = as_array(rank), describe(user_source())
    message = "index {} is out of bounds for a selection with size {}, at " + place
    is_outside = (rank < -extent.count) | (rank >= extent.count)
    extent.require(is_outside, lambda *xs: IndexError(message.format(*xs)), rank, extent.count)
    rank = select(rank < 0, rank + extent.count, rank)
    if extent.first is not None:
        return extent.first + rank
    return reductions.sum(running.cumsum(extent.mask) <= rank)


def aligned(x: Any, axis: int, target: Extent) -> Array | None:
    """The data of an array or a selection, with one axis laid out as `target`, if that can be."""
    data, own = (x.data, x.extents[axis]) if type(x) is Selected else (as_array(x), None)
    if own is not None and own.matches(target):
        return data
    if own is None and data.shape[axis] == 1:
        return data
    first = 0 if own is None else own.first
    are_windows = target.is_window and (own is None or own.is_window)
    # Slices with other bounds need a check at run time, which only `traceable` makes cheap.
    if first is None or target.first is None or (target.require is raise_when and not are_windows):
        return None
    if are_windows and data.shape[axis] != len(target):
        return None
    target.check_count(data.shape[axis] if own is None else own.count)
    if not data.shape[axis]:
        return None
    index = arithmetic.clamp(
        0, iota(dtypes.default_int(), len(target)) - target.first + first, data.shape[axis] - 1
    )
    return data[(slice(None),) * axis + (index,)]


def laid_out(x: Any, extents: Extents) -> Array | None:
    """The data of an operand that broadcasts with a selection that has these extents."""
    x = x if type(x) is Selected else as_array(x)
    own = list(x.extents) if type(x) is Selected else [None] * x.ndim
    for axis, target in zip(range(x.ndim - 1, -1, -1), reversed(extents), strict=False):
        if target is None and own[axis] is not None:
            return None
        if target is not None:
            data = aligned(x, axis, target)
            if data is None:
                return None
            own[axis] = None
            x = selected(data, own)
    return None if type(x) is Selected else x


def _is_elementwise(jaxpr: Jaxpr) -> bool:
    for eqn in jaxpr.eqns:
        is_scalar = (
            all(not atom.aval.ndim for atom in eqn.invars) and eqn.primitive is broadcast_in_dim_p
        )
        is_call = eqn.primitive.holds is Holds.CALL and _is_elementwise(eqn.params["jaxpr"])
        if not (eqn.primitive.elementwise or is_scalar or is_call):
            return False
    return True


def _elementwise(fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    leaves, treedef = tree.flatten((args, kwargs))
    selections = [x for x in leaves if type(x) is Selected]
    positions = [i for i, x in enumerate(leaves) if is_array_like(x) and np.ndim(x)]
    ndim = max(leaves[i].ndim for i in positions)
    columns = zip(*((None,) * (ndim - x.ndim) + x.extents for x in selections), strict=True)
    extents = tuple([next((e for e in column if e is not None), None) for column in columns])
    operands: list[Any] = [laid_out(leaves[i], extents) for i in positions]
    if any(x is None for x in operands):
        selections[0].refuse()

    def apply(*values: Array) -> Any:
        given = dict(zip(positions, values, strict=True))
        args, kwargs = treedef.unflatten([given.get(i, x) for i, x in enumerate(leaves)])
        return fun(*args, **kwargs)

    flat = lambda *xs: list(map(as_array, tree.leaves(apply(*xs))))
    try:
        trial = stage(flat, [x.aval for x in operands])
    except ValueError:  # It would be about the size of the whole array.
        selections[0].refuse()
    if not _is_elementwise(trial.jaxpr) or any(aval.ndim != ndim for aval in trial.out_avals):
        selections[0].refuse()
    return tree.tree_map(lambda x: Selected(x, extents), apply(*operands))


def _reduce(fun: Callable[..., Any], x: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    if type(x) is not Selected or args or options.get("where") is not None:
        return fun(as_array(x), axis, *args, **options)
    axes = tuple(range(x.ndim)) if axis is None else as_axes(axis, x.ndim)
    gone = [extent for a in axes if (extent := x.extents[a]) is not None]
    if gone:
        options["where"] = x.mask(axes)
        if fun in (reductions.max, reductions.min) and options.get("initial") is None:
            options["initial"] = (lowest if fun is reductions.max else highest)(x.data.aval)
            message = f"{fun.__name__} of an empty selection, at {describe(user_source())}"
            for extent in gone:
                extent.require(extent.count == 0, lambda: ValueError(message))
    keeps = options.get("keepdims")
    rest = [None if a in axes else e for a, e in enumerate(x.extents) if keeps or a not in axes]
    return selected(fun(x.data, axis, **options), rest)


def _locate(fun: Callable[..., Any], x: Selected, axis: int | None = None) -> Any:
    if axis is None and x.ndim > 1:
        return fun(as_array(x))
    axis = as_axis(axis or 0, x.ndim)
    extent, rest = x.extents[axis], x.extents[:axis] + x.extents[axis + 1 :]
    if extent is None:
        return selected(fun(x.data, axis), rest)
    best = _reduce(
        reductions.max if fun is extrema.argmax else reductions.min, x, axis, keepdims=True
    )
    best, mask = best.data if type(best) is Selected else best, x.mask([axis])
    position = extrema.argmax(mask & ((x.data == best) | (x.data != x.data)), axis)
    return selected(convert(running.cumsum(extent.mask)[position] - 1, position.dtype), rest)


def _extents_of(x: Any) -> Extents:
    return x.extents if type(x) is Selected else (None,) * x.ndim


def _product(fun: Callable[..., Any], a: Any, b: Any, **options: Any) -> Any:
    """Of vectors and matrices."""
    a, b = (x if type(x) is Selected else as_array(x) for x in (a, b))
    if not (a.ndim and b.ndim):
        return _elementwise(fun, a, b, **options)
    left, right = _extents_of(a), _extents_of(b)
    datas = [x.data if type(x) is Selected else x for x in (a, b)]
    if max(a.ndim, b.ndim) > (2 if fun in (products.dot, products.matmul) else 1):
        return fun(as_array(a), as_array(b), **options)
    if fun is products.outer:
        return selected(fun(*datas, **options), left + right)
    extent = left[-1] if left[-1] is not None else right[0]
    if extent is not None:
        first, second = aligned(a, a.ndim - 1, extent), aligned(b, 0, extent)
        if first is None or second is None or first.shape[-1] != len(second):
            return fun(as_array(a), as_array(b), **options)
        rows = reshape(extent.mask, (len(extent), *[1] * (b.ndim - 1)))
        blank = lambda mask, x: select(mask, x, convert(as_array(False), x.dtype))
        datas = [blank(extent.mask, first), blank(rows, second)]
    return selected(fun(*datas, **options), left[:-1] + right[1:])


def _count_nonzero(_: Any, x: Selected, *args: Any, **kwargs: Any) -> Any:
    return _reduce(reductions.sum, Selected(x.data != 0, x.extents), *args, **kwargs)


_REDUCTIONS: list[Any] = [
    *[reductions.sum, reductions.prod, reductions.max, reductions.min, reductions.any],
    *[reductions.all, moments.mean, moments.var, moments.std],
]
_RULES: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys([extrema.argmax, extrema.argmin], _locate),
    **dict.fromkeys(
        [products.dot, products.matmul, products.vdot, products.inner, products.outer], _product
    ),
    reductions.count_nonzero: _count_nonzero,
}
_METHODS = {fun.__name__: fun for fun in _REDUCTIONS}
_METHODS |= {"argmax": extrema.argmax, "argmin": extrema.argmin, "dot": products.dot}


def _operator(name: str) -> Callable[..., Any]:
    def method(self: Selected, *others: Any) -> Any:
        if not all(map(is_array_like, others)):
            return NotImplemented
        if "matmul" in name:
            return _product(
                products.matmul, *((self, *others) if name == "matmul" else (*others, self))
            )
        return _elementwise(getattr(Array, f"__{name}__"), self, *others)

    return method


def install() -> None:
    binary = ["add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow", "matmul"]
    binary += ["and", "or", "xor", "lshift", "rshift"]
    others = ["eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert"]
    for name in [*binary, *(f"r{name}" for name in binary), *others]:
        setattr(Selected, f"__{name}__", _operator(name))
