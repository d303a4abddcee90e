"""Calls the function of xlafront that has the name of one of NumPy's or SciPy's."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from xlafront._src.base.modules import load_submodule
from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.plain.calls.promotion import check_result, promoted
from xlafront._src.plain.calls.stacking import stacked, with_layout
from xlafront._src.plain.state.failures import is_refusal
from xlafront._src.plain.state.owners import is_users_function
from xlafront._src.plain.state.reading import has_traced, mapped
from xlafront._src.plain.state.session import current, new, refusal, refuse
from xlafront._src.plain.state.values import NUMBERS, Scalar, Wide, is_traced, raw, wrap
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import Array

Handler = Callable[..., Any]  # Takes NumPy's function, and then its arguments.

_SCIPY = ("special", "linalg", "stats", "signal", "fft", "integrate")
_TAKE_SEQUENCES = frozenset([
    "concatenate", "concat", "stack", "hstack", "vstack", "dstack", "column_stack", "select",
    "choose", "multi_dot", "lexsort", "ravel_multi_index", "piecewise", "block",
])  # fmt: skip
_STATIC = frozenset([
    "shape", "axis", "axes", "reps", "pad_width", "source", "destination", "s", "shift", "range",
    "indices_or_sections", "new_shape", "constant_values", "dims", "end_values",
])  # fmt: skip
_READ_ONE_TRIANGLE = ("cholesky", "eigh", "eigvalsh")


def each(handler: Handler, *functions: Any) -> dict[Any, Handler]:
    return dict.fromkeys(functions, handler)


def _module_of(function: Any) -> ModuleType | None:
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc):
        path = (
            ["numpy"] if getattr(np, function.__name__, None) is function else ["scipy", "special"]
        )
    else:
        path = (type(owner) if hasattr(owner, "logcdf") else function).__module__.split(".")
    if path[0] == "scipy" and path[1] not in _SCIPY:
        return None
    module = load_submodule("xlafront", path[0])
    if path[0] == "scipy" or path[1:2] in (["linalg"], ["fft"]):
        module = getattr(module, path[1])
    return getattr(module, owner.name, None) if hasattr(owner, "logcdf") else module  # type: ignore[union-attr]


def namesake(function: Any) -> Callable[..., Any]:
    name, owner = getattr(function, "__name__", repr(function)), getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        found: Any = namesake(owner)
        numpy = load_submodule("xlafront", "numpy")
        if not isinstance(found, numpy.ufunc):
            found = numpy.frompyfunc(found, owner.nin, owner.nout, identity=owner.identity)
        return getattr(found, name)  # type: ignore[no-any-return]
    has_module = isinstance(function, np.ufunc) or getattr(function, "__module__", None)
    found = getattr(_module_of(function), name, None) if has_module else None
    if found is None:
        refuse(f"`{name}` cannot take traced values: xlafront has no function of that name.")
    return found


@functools.lru_cache(1024)
def positional_parameters(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]


def dtype_for(x: Any) -> Any:
    """`float` and `np.float64` ask for the default precision, and need no warning."""
    is_type = isinstance(x, np.dtype) or (isinstance(x, type) and issubclass(x, NUMBERS))
    return dtypes.canonicalize_dtype(np.dtype(x)) if is_type else x


def _is_numeric_list(x: Any) -> bool:
    while isinstance(x, (list, tuple, range)) and len(x):
        x = x[0]
    return isinstance(x, (*NUMBERS, np.ndarray, Array)) or is_traced(x)


def _argument(x: Any, parameter: str | None, function: Any) -> Any:
    """As the namesake takes it. That refuses lists, and would convert a real array at each use."""
    if parameter == "dtype":
        return dtype_for(np.dtype(x) if isinstance(x, str) else x)
    if is_users_function(x):
        return current().traceable(x)
    if isinstance(x, (list, tuple, range)) and parameter not in _STATIC:
        if function is not None and function.__name__ in _TAKE_SEQUENCES:
            return [_argument(y, None, function if function is np.block else None) for y in x]
        if _is_numeric_list(x) and (has_traced(x) or type(x) is not tuple or parameter != "bins"):
            return stacked(x)
    is_real = isinstance(function, np.ufunc) and f"{'l' * function.nin}->l" not in function.types
    if type(x) is Wide and is_real:
        return x.as_float()
    is_kept = lambda y: isinstance(y, np.ndarray) and (y.size <= 64 or y.dtype.kind == "b")
    return mapped(lambda y: y if is_kept(y) else raw(y), dtype_for(x))


def rewrapped(result: Any, *operands: Any) -> Any:
    """The results of the array library, as new values of the plain program."""
    if isinstance(result, (Array, Selected)):
        return with_layout(wrap(result), *operands)
    if isinstance(result, (list, tuple)):
        items = [rewrapped(x) for x in result]
        return new(type(result)(*items) if hasattr(result, "_fields") else type(result)(items))
    return result


def _call(ours: Callable[..., Any], operands: list[Any], options: dict[str, Any]) -> Any:
    """A window stays a selection if it can, since it is shorter at the end of its axis."""
    for selection in [x for x in operands if type(x) is Selected][:1]:
        with contextlib.suppress(IndexError):
            return selection._retry(inspect.unwrap(ours), operands, options)
    return ours(*operands, **options)


def _is_too_narrow(result: Any, operands: list[Any]) -> bool:
    """NumPy averages small integers in 64 bits, where the array library takes 32."""
    kinds = [x.dtype.kind for x in operands[:1] if hasattr(x, "dtype")]
    is_narrow = getattr(result, "dtype", None) == np.float32 != dtypes.default_float()
    has_floats = any(getattr(x, "dtype", None) == np.float32 for x in tree.leaves(operands))
    return bool(is_narrow and kinds and kinds[0] in "biu" and not has_floats)


def call_namesake(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    ours, name = namesake(function), function.__name__
    names: list[Any] = [*positional_parameters(ours), *[None] * len(args)]
    operands = [_argument(x, key, function) for x, key in zip(args, names, strict=False)]
    options = {key: _argument(x, key, function) for key, x in kwargs.items()}
    if is_ufunc := isinstance(function, np.ufunc):
        operands = promoted(function, operands, args)
    if name in _READ_ONE_TRIANGLE and "symmetrize_input" in inspect.signature(ours).parameters:
        options["symmetrize_input"] = False
    try:
        result = _call(ours, operands, options)
        if not is_ufunc and "dtype" not in kwargs and _is_too_narrow(result, operands):
            result = _call(
                ours, [operands[0].astype(dtypes.default_float()), *operands[1:]], options
            )
    except (TypeError, NotImplementedError) as error:
        if is_refusal(error) or isinstance(error, ValueError):
            raise
        raise refusal(f"This call of `{name}` cannot take traced values. {error}") from None
    if is_ufunc:
        check_result(function, result, operands)
    return rewrapped(result, *[x for x in args if not isinstance(x, Scalar)])
