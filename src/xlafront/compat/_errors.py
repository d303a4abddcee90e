"""JAX reports a callback's exception as a `JaxRuntimeError`, and libraries catch that."""

import functools
from typing import Any

from xlafront._src.backend.runs import Run
from xlafront._src.base.xla import XlaRuntimeError
from xlafront._src.ops.callbacks import io_callback_p, pure_callback_p


@functools.lru_cache(256)
def _joint_type(kind: Any) -> type[Exception]:
    members = {"__init__": Exception.__init__, "__str__": Exception.__str__}
    return type(XlaRuntimeError.__name__, (kind, XlaRuntimeError), members)


def _as_runtime_error(error: Exception) -> Exception | None:
    """An exception of both types, if the two can be joined."""
    kind: Any = type(error)
    try:
        joint = _joint_type(kind)(f"{kind.__name__}: {error}")
    except TypeError:
        return None
    vars(joint).update(vars(error))
    return joint


def _wrapping(fun: Any) -> Any:
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        try:
            return fun(*args, **kwargs)
        except Exception as error:
            if isinstance(error, XlaRuntimeError) or (joint := _as_runtime_error(error)) is None:
                raise
            raise joint from error

    return wrapped


def wrap_callback_errors() -> None:
    """From now on, such an exception is a `JaxRuntimeError` as well as what it was."""
    Run.execute = _wrapping(Run.execute)  # type: ignore[method-assign]
    for primitive in (pure_callback_p, io_callback_p):  # JAX compiles these even outside jit.
        primitive.impl = _wrapping(primitive.impl)
