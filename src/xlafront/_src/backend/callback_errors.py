"""JAX reports a callback's exception as a `JaxRuntimeError`, and its libraries catch that.

Under the alias, such an exception is therefore a `JaxRuntimeError` as well as what it was.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from xlafront._src.runtime.xla import XlaRuntimeError

imitate_jax = threading.Event()  # The alias sets it, for the rest of the process.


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


@contextlib.contextmanager
def reporting_callback_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        is_joined = imitate_jax.is_set() and not isinstance(error, XlaRuntimeError)
        if not is_joined or (joint := _as_runtime_error(error)) is None:
            raise
        raise joint from error
