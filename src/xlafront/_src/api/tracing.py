"""Tracing without running: `make_jaxpr` and `eval_shape`."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.arguments import wraps
from xlafront._src.api.jit import Jitted
from xlafront._src.api.stages import capture_scalars
from xlafront._src.api.trees import check_callable
from xlafront._src.base.caches import Cache
from xlafront._src.base.config import local, override
from xlafront._src.core.boundary import boundary


def make_jaxpr(
    fun: Callable[..., Any],
    static_argnums: int | Sequence[int] = (),
    axis_env: Sequence[tuple[Any, int]] | None = None,
    return_shape: bool = False,
) -> Callable[..., Any]:
    """A function that returns the jaxpr of `fun` for its arguments.

    `axis_env` declares named axes as (name, size). With `return_shape`, the shapes of the result
    come second.
    """
    check_callable(fun, "make_jaxpr")

    @wraps(fun)
    @boundary
    def traced(*args: Any, **kwargs: Any) -> Any:
        with override(axis_sizes=(*local.settings.axis_sizes, *map(tuple, axis_env or ()))):
            result = _afresh(fun, static_argnums)._trace(args, kwargs, capture_scalars)
        return (result.jaxpr, result.out_info) if return_shape else result.jaxpr

    return traced


@boundary
def eval_shape(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The shapes and dtypes of `fun(*args, **kwargs)`, without computing anything."""
    return _afresh(fun, ())._trace(args, kwargs, lambda closure: closure).out_info


def _afresh(fun: Callable[..., Any], static_argnums: Any) -> Jitted:
    """A wrapper that sees the function's current closure, and leaves no trace in its cache."""
    jitted = Jitted(fun, static_argnums=static_argnums)
    jitted._traces, jitted._reports = Cache(1), False
    return jitted
