"""A call of any function of NumPy or SciPy."""

import contextlib
from typing import Any

import numpy as np

from xlafront._src.plain.calls import indexing, numpy_rules, numpy_views
from xlafront._src.plain.calls.containers import set_item
from xlafront._src.plain.calls.namesakes import call_namesake, positional_parameters
from xlafront._src.plain.calls.numpy_writes import ARGUMENT, IN_PLACE, store_result, update_at
from xlafront._src.plain.state.reading import has_traced, mapped
from xlafront._src.plain.state.session import note_births
from xlafront._src.plain.state.values import Mutable, memory_of, spoil_aliases

_HANDLERS = numpy_views.HANDLERS | numpy_rules.HANDLERS
# What an empty array holds must fit xlafront's dtypes, and must not reach a gradient.
_ZEROED = {np.empty: np.zeros, np.empty_like: np.zeros_like}


def _with_out(function: Any, out: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    (out,) = out if isinstance(out, tuple) else (out,)
    where = kwargs.pop("where", True) if isinstance(function, np.ufunc) else True
    is_unsafe = kwargs.pop("casting", None) == "unsafe"
    with np.errstate(all="ignore") if where is not True else contextlib.nullcontext():
        result = call_numpy(function, *args, **kwargs)
    if where is not True:
        result = call_numpy(np.where, where, result, out)
    if is_unsafe:
        set_item(out, ..., result, "out")
    else:
        store_result(out, result, function.__name__, "out")
    return out


def _named_out(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Move an `out` that is given by position to the keywords."""
    if isinstance(function, np.ufunc):
        kwargs.update({"out": args[function.nin :]} if args[function.nin :] else {})
        return args[: function.nin]
    if function is np.nan_to_num and not kwargs.pop("copy", True):
        kwargs["out"] = args[0]
    names = positional_parameters(function)[: len(args)] if len(args) > 1 else []
    if "out" in names:
        kwargs.update(list(zip(names, args, strict=False))[names.index("out") :])
        return args[: names.index("out")]
    return args


def call_numpy(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """With no traced operand, it is the real function."""
    function, name = _ZEROED.get(function, function), getattr(function, "__name__", "")
    args, kwargs = mapped(lambda x: x, args), dict(mapped(lambda x: x, kwargs))
    args = _named_out(function, args, kwargs)
    if (out := kwargs.pop("out", None)) is not None:
        return _with_out(function, out, args, kwargs)
    if name == "at" or function in IN_PLACE:
        target = indexing.writable(args[0], args[1:], kwargs)
        if type(target) is Mutable:
            return IN_PLACE.get(function, update_at)(function, target, *args[1:], **kwargs)
        spoil_aliases(memory_of(target), ARGUMENT)
    if not has_traced((args, kwargs)):
        note_births(box := [function(*args, **kwargs)])
        return box[0]
    is_scipy = str(getattr(function, "__module__", "")).startswith("scipy.linalg")
    handler = numpy_rules.OF_SCIPY.get(name) if is_scipy else _HANDLERS.get(function)
    return (handler or call_namesake)(function, *args, **kwargs)
