"""Attributes and methods, of traced values and of all others."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.plain.calls import indexing
from xlafront._src.plain.calls.containers import append, item, set_item
from xlafront._src.plain.calls.folds import sorted_
from xlafront._src.plain.calls.numpy_calls import call_numpy
from xlafront._src.plain.state.owners import is_users_function
from xlafront._src.plain.state.reading import has_traced, load, mapped
from xlafront._src.plain.state.session import current, new, note_births, refuse
from xlafront._src.plain.state.values import Mutable, Scalar, Traced, example, kind_of, raw, wrap
from xlafront._src.plain.state.views import TRANSPOSED, perhaps_shared, reshaping, shadow
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array

# The methods that are the function of the same name, with the array first.
_FUNCTIONS = frozenset([
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "clip", "cumprod",
    "cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "put", "ravel", "repeat",
    "round", "searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var",
])  # fmt: skip
_RAVELLED = reshaping(lambda x: x.ravel(), np.ravel)


class Flat:
    """`x.flat`. An index counts all elements, and what is read is a copy."""

    def __init__(self, x: Any) -> None:
        self.x = x

    def _target(self, *operands: Any) -> Any:
        x = indexing.writable(load(self.x), *operands)
        return Mutable(x.cell, (*x.steps, _RAVELLED)) if type(x) is Mutable else x.flat

    def copy(self) -> Any:
        return _flatten(load(self.x))

    def __len__(self) -> int:
        return example(self.x).size  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        is_known = isinstance(x := load(self.x), np.ndarray) and not has_traced(index)
        return x.flat[index] if is_known else item(self.copy(), index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if type(target := self._target(index, value)) is Mutable:
            set_item(target, index, value, "flat")
        else:
            target[index] = value


def _packed(args: tuple[Any, ...]) -> Any:
    return args[0] if len(args) == 1 else args or None


def _copy(x: Any, order: str = "C") -> Any:
    if isinstance(x, Scalar):
        return x
    result = call_numpy(np.array, x, order=order)
    if order == "C" and type(result) is Mutable:
        result.cell.is_in_order = True
    return result


def _flatten(x: Any, order: str = "C") -> Any:
    return call_numpy(np.array, call_numpy(np.ravel, x, order))


def _conjugate(x: Any) -> Any:
    return call_numpy(np.conjugate, x) if kind_of(x) == "c" else x


def _view(x: Any, *dtype: Any) -> Any:
    return perhaps_shared(x, x.read().view(*dtype)) if dtype else item(x, ...)


def _sort_list(x: list[Any], **options: Any) -> None:
    key = options.pop("key", None)
    for i, element in enumerate(sorted_(x, key=key and current().traceable(key), **options)):
        set_item(x, i, element, "the sorted list")


def _astype(x: Any, dtype: Any, copy: bool = True) -> Any:
    result = call_numpy(np.array, x, dtype, copy=copy or None)
    return wrap(raw(result)) if isinstance(x, Scalar) else result


def _item(x: Any, *index: Any) -> Any:
    found = item(_flatten(x) if len(index) == 1 else x, _packed(index)) if index else x
    return wrap(_only_element(found), True)


def _only_element(x: Any) -> Array:
    value = as_array(raw(x))
    if value.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return value.reshape(())


def _tolist(x: Any) -> Any:
    return new([_tolist(item(x, i)) for i in range(len(x))]) if np.ndim(x) else _item(x)


def _sort(x: Any, *args: Any, **kwargs: Any) -> None:
    set_item(x, ..., call_numpy(np.sort, x, *args, **kwargs), "the sorted array")


_METHODS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(call_numpy, getattr(np, name)) for name in _FUNCTIONS},
    "astype": _astype,
    "copy": _copy,
    "fill": lambda x, value: set_item(x, ..., value, "the filled array"),
    "conj": _conjugate,
    "conjugate": _conjugate,
    "flatten": _flatten,
    "is_integer": lambda x: wrap(raw(x) % 1 == 0, True),
    "item": _item,
    "reshape": lambda x, *shape, **options: call_numpy(
        np.reshape, x, _packed(shape) or (), **options
    ),
    "sort": _sort,
    "tolist": _tolist,
    "view": _view,
    "transpose": lambda x, *axes: call_numpy(np.transpose, x, *[_packed(axes)] * bool(axes)),
}
_WRITING = frozenset(["fill", "sort", "put", "partition", "resize", "setfield"])


def traced_attribute(x: Traced, name: str) -> Any:
    if name in ("real", "imag"):
        return call_numpy(getattr(np, name), x)
    if name == "flat":
        return new(Flat(x))
    if name == "mT":
        return call_numpy(np.matrix_transpose, x)
    if name in _METHODS:
        return functools.partial(_METHODS[name], x)
    value = x.value if isinstance(x, Scalar) else x.read()
    if name == "T" and type(x) is Mutable:
        is_selection = type(value) is Selected
        return (
            perhaps_shared(x, value.T) if is_selection else Mutable(x.cell, (*x.steps, TRANSPOSED))
        )
    if name in ("shape", "size") and type(value) is Selected:
        return call_numpy(getattr(np, name), x)
    if name in ("shape", "size", "ndim", "dtype", "itemsize", "nbytes"):
        return getattr(value, name)
    if name.startswith("_") or not hasattr(Array, name):
        raise AttributeError(f"A traced {type(example(x)).__name__} has no attribute {name!r}.")
    return x if name == "T" else getattr(value, name)  # Such as `at`.


def _real_method(x: np.ndarray, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """The array may have been shadowed while the arguments were evaluated."""
    x = load(x)
    target = indexing.writable(x, args, kwargs) if name in _WRITING or "out" in kwargs else x
    if isinstance(target, np.ndarray) and (has_traced((args, kwargs)) or "out" in kwargs):
        target = shadow(target)
    if isinstance(target, Traced):
        return traced_attribute(target, name)(*args, **kwargs)
    args, kwargs = mapped(lambda y: y, (args, kwargs))
    note_births(box := [getattr(x, name)(*args, **kwargs)])
    return box[0]


def attribute(x: Any, name: str) -> Any:
    kind = type(x)
    if isinstance(x, Traced):
        return traced_attribute(x, name)
    if kind is np.ndarray:
        if name == "at":  # Code that was written for immutable arrays works too.
            return as_array(x).at
        if name == "flat":
            return new(Flat(x))
        if not name.startswith("_") and callable(getattr(kind, name, None)):
            return functools.partial(_real_method, x, name)
    elif kind is list and name == "append":
        for region in current().regions:  # It was loaded, but its contents are not read.
            region.lists_read[id(x)] -= 1
        return functools.partial(append, x)
    elif kind is list and name == "sort" and has_traced(x):
        return functools.partial(_sort_list, x)
    found = getattr(kind, name, None)
    if isinstance(found, functools.cached_property) and name not in vars(x):
        if current().is_older(x):
            refuse(
                f"`{name}` would be cached even on the paths that do not read it. Read it before."
            )
        if is_users_function(found.func):
            vars(x)[name] = current().traceable(found.func)(x)
    if isinstance(found, property) and is_users_function(found.fget):
        return (current().convert(found.fget) or found.fget)(x)  # type: ignore[arg-type,misc]
    return load(getattr(x, name))
