"""Traces and tracers.

Each thread has one current trace, which sees every operation, even one without operands. A trace
treats the tracers of its ancestors as constants.
"""

import functools
import weakref
from collections.abc import Callable, Container, MutableMapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from xlafront._src.base import errors
from xlafront._src.base.config import local
from xlafront._src.base.source import LIBRARY, describe, text_of, user_source
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.sizes import size_value_p
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array
from xlafront._src.values.sizes.dims import Size
from xlafront._src.values.types import ShapedArray

_UNTRACED = {
    "jit": "static_argnums or static_argnames",
    "checkpoint": "static_argnums",
    "pmap": "static_broadcasted_argnums",
    "vmap": "None in in_axes",
    "custom_jvp": "nondiff_argnums",
    "custom_vjp": "nondiff_argnums",
}


class Origin:
    """Which transformation is tracing which function, for error messages."""

    __slots__ = ("function", "input_names", "transformation")

    def __init__(
        self,
        transformation: str,
        function: str,
        input_names: Callable[[], Sequence[str]] | None = None,
    ) -> None:
        self.transformation, self.function = transformation, function
        self.input_names = input_names

    def dependence(self, positions: Container[int]) -> str:
        """A sentence that names those inputs, if their names are known."""
        known = self.input_names() if self.input_names else ()
        names = [name for i, name in enumerate(known) if i in positions]
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        noun = "argument" if len(names) == 1 else "arguments"
        return f" It depends on the {noun} {', '.join(names[:3])}{more}." if names else ""

    def way_out(self) -> str:
        """How to keep a value from being traced by this transformation."""
        option = _UNTRACED.get(self.transformation)
        if option is None:
            return f"let {self.function} close over a plain Python value"
        return f"make the argument static ({option})"

    def __str__(self) -> str:
        return f"{self.transformation} of {self.function}"


INTERNAL = Origin("a transformation", "a staged function")


class Trace:
    """An interpreter of primitives. As a context manager, it is the current trace."""

    revived: Sequence[Any] = ()
    folds_constants = False  # Whether this trace evaluates concrete operations, even under `jit`.

    def __init__(self, origin: Origin = INTERNAL) -> None:
        self.parent: Trace = local.trace
        self.origin = origin
        self.finished = False

    @functools.cached_property
    def converted(self) -> MutableMapping[int, Any]:
        """The large NumPy arrays that became arrays under this trace and are in use, by id."""
        return weakref.WeakValueDictionary()

    @functools.cached_property
    def bodies(self) -> dict[Any, Any]:
        """Jaxprs that were traced under this trace and may recur. See `structure.as_before`."""
        return {}

    def process(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        raise NotImplementedError

    def size_as_array(self, size: Size, aval: ShapedArray | None = None) -> Any:
        """A symbolic size as a scalar, by default of the type of a Python integer."""
        params = {"size": size, "aval": aval or as_array(0).aval, "below": None}
        return self.process(size_value_p, (), params)

    def owns(self, x: Any) -> bool:
        return isinstance(x, Tracer) and x._trace is self

    def may_use(self, tracer: "Tracer") -> bool:
        """Whether a tracer is in scope here."""
        trace: Trace | None = self
        while trace is not None:
            if trace is tracer._trace or (trace.revived and id(tracer) in map(id, trace.revived)):
                return True
            trace = trace.parent
        return False

    def __enter__(self) -> Self:
        local.trace = self
        return self

    def __exit__(self, *exception: object) -> None:
        local.trace = self.parent
        self.finished = True
        watched = local.settings.check_tracer_leaks and self.origin is not INTERNAL
        if watched and exception[0] is None and local.source is not LIBRARY:
            local.unchecked += (self,)


class under:
    """Context manager that makes an existing trace the current one."""

    __slots__ = ("outer", "trace")

    def __init__(self, trace: Trace) -> None:
        self.trace = trace

    def __enter__(self) -> None:
        self.outer = local.trace
        local.trace = self.trace

    def __exit__(self, *exception: object) -> None:
        local.trace = self.outer


class Tracer(Array):
    """An array that a transformation is following."""

    __slots__ = ("_trace",)
    _trace: Any

    def _history(self) -> str:
        """A sentence on where the value came from, if that is known."""
        return ""

    def _refuse(self, error: type[Exception], use: str, remedy: str) -> NoReturn:
        if self._trace.finished:
            raise leaked(self)
        remedy = remedy.replace("<way out>", self._trace.origin.way_out())
        raise error(f"{use} at {describe(user_source())}, but {self._status()}\n{remedy}")

    def _status(self) -> str:
        why = "has no single value yet" if self._known() is None else "would lose its derivative"
        return f"this {self.aval} is traced by {self._trace.origin}, and {why}.{self._history()}"

    def _value_for(self, error: type[Exception], use: str, remedy: str) -> np.ndarray:
        value = None if self._trace.finished else self._known()
        if value is None:
            self._refuse(error, use, remedy)
        return value

    def __bool__(self) -> bool:
        if not self._trace.finished and (value := self._known()) is not None:
            return bool(value)
        is_assert = text_of(user_source()).startswith(("assert ", "assert("))
        use = "Python needs a truth value (for if, while, and, or, not)"
        self._refuse(errors.TracerBoolConversionError, use, _ASSERT if is_assert else _BRANCH)

    def __int__(self) -> int:
        return int(self._value_for(errors.ConcretizationTypeError, "int() needs a value", _STATIC))

    def __index__(self) -> int:
        use = "Python needs an integer (for a size, a range or a list index)"
        return self._value_for(errors.TracerIntegerConversionError, use, _STATIC).__index__()

    def __float__(self) -> float:
        self._refuse(errors.ConcretizationTypeError, "float() needs a value", _ASTYPE)

    def __complex__(self) -> complex:
        self._refuse(errors.ConcretizationTypeError, "complex() needs a value", _ASTYPE)

    def item(self, *args: Any) -> Any:
        """Under a `grad` that no `jit` surrounds, the value without its derivative."""
        use = "item() needs a value"
        return self._value_for(errors.ConcretizationTypeError, use, _STATIC).item(*args)

    def tolist(self) -> Any:
        self._refuse(errors.ConcretizationTypeError, "tolist() needs a value", _STATIC)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        self._refuse(
            errors.TracerArrayConversionError,
            "NumPy needs the array's contents",
            "Use xlafront.numpy instead of numpy. To index a NumPy array with a traced value, "
            "convert it with xlafront.numpy.asarray first.",
        )

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        remedy = 'To see it at run time, write debug.print("{:' + spec + '}", x), with no f-string.'
        use = f"The format {spec!r} needs a value"
        value = self._value_for(errors.ConcretizationTypeError, use, remedy)
        return format(value if value.ndim else value.item(), spec)

    @property
    def sharding(self) -> NoReturn:
        raise AttributeError(f"This {self.aval} is traced. Its sharding is typeof(x).sharding.")

    def block_until_ready(self) -> Self:
        return self

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> Any:
        self._refuse(errors.ConcretizationTypeError, "pickle needs a value", "Return it first.")

    def __repr__(self) -> str:
        return f"Traced<{self.aval}>"


_BRANCH = (
    "Decorate the function with xlafront.traceable, which compiles Python's control flow. Or use "
    "lax.cond, lax.while_loop or xlafront.numpy.where, or <way out>."
)
_ASSERT = (
    'To check it at run time, write debug.check(condition, "message"), or decorate the function '
    "with xlafront.traceable."
)
_STATIC = "Compute the value from shapes or with NumPy, or <way out>."
LEAK_ADVICE = (
    "It leaked through a global, a closure or a mutated object. Pass it as an argument and return "
    "it as a result, or keep it in a Ref."
)
_ASTYPE = "To change the dtype, use x.astype(...). To see the value, use debug.print."


def concrete_value(x: Array, use: str, remedy: str = _STATIC) -> np.ndarray:
    """The value of an array that must be known while tracing; `use` says what needs it."""
    if isinstance(x, Tracer):
        return x._value_for(errors.ConcretizationTypeError, f"{use} needs a value", remedy)
    return np.asarray(x)


def leaked(tracer: Tracer) -> errors.UnexpectedTracerError:
    trace = tracer._trace
    if trace.finished:
        problem = f"was used at {describe(user_source())} after {trace.origin} had returned"
    else:
        problem = f"of {trace.origin} reached code that runs outside that transformation"
    return errors.UnexpectedTracerError(
        f"A traced {tracer.aval} {problem}.{tracer._history()}\n{LEAK_ADVICE}"
    )
