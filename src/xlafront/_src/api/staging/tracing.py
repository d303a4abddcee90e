"""Tracing without running: `make_jaxpr` and `eval_shape`."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

from xlafront._src.api.arguments import wraps
from xlafront._src.api.staging.jit import Jitted
from xlafront._src.api.staging.stages import ClosedJaxpr, capture_scalars
from xlafront._src.api.trees import check_callable
from xlafront._src.base.caches import Cache
from xlafront._src.base.config import local, override
from xlafront._src.core.boundary import boundary
from xlafront._src.core.jaxpr import Jaxpr


@overload
def make_jaxpr(
    fun: Callable[..., Any],
    static_argnums: int | Sequence[int] = (),
    axis_env: Sequence[tuple[Any, int]] | None = None,
    return_shape: Literal[False] = False,
) -> Callable[..., Jaxpr]: ...
@overload
def make_jaxpr(
    fun: Callable[..., Any],
    static_argnums: int | Sequence[int] = (),
    axis_env: Sequence[tuple[Any, int]] | None = None,
    return_shape: bool = False,
) -> Callable[..., Any]: ...
def make_jaxpr(
    fun: Callable[..., Any],
    static_argnums: int | Sequence[int] = (),
    axis_env: Sequence[tuple[Any, int]] | None = None,
    return_shape: bool = False,
) -> Callable[..., Any]:
    """Make a function that traces `fun`, and returns the program instead of running it.

    Args:
        fun: takes and returns pytrees of arrays.
        static_argnums: the positions of the arguments that stay Python values.
        axis_env: (name, size) pairs that declare named axes for collectives.
        return_shape: also return the result's structure, shapes and dtypes.

    Returns:
        A function with the arguments of `fun`. It returns a jaxpr, or `(jaxpr, shapes)` with
        `return_shape`.

    Example:
        >>> jaxpr = xf.make_jaxpr(lambda x: xnp.sin(x) * x)(1.0)
        >>> [eqn.primitive.name for eqn in jaxpr.eqns]
        ['sin', 'mul']
    """
    check_callable(fun, "make_jaxpr")

    @wraps(fun)
    @boundary
    def traced(*args: Any, **kwargs: Any) -> Any:
        with override(axis_sizes=(*local.settings.axis_sizes, *map(tuple, axis_env or ()))):
            result = _afresh(fun, static_argnums)._trace(args, kwargs, capture_scalars)
        jaxpr = ClosedJaxpr(result._closure)
        return (jaxpr, result.out_info) if return_shape else jaxpr

    return traced


@boundary
def eval_shape(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The shapes and dtypes of `fun(*args, **kwargs)`, without computing anything.

    Args:
        fun: takes and returns pytrees of arrays. It is only traced.
        *args, **kwargs: pytrees of arrays, scalars or `ShapeDtypeStruct`s.

    Returns:
        A pytree like the result, of `ShapeDtypeStruct`s. They have the shardings along explicit
        mesh axes, or those that a jitted `fun` has as `out_shardings`.

    Example:
        >>> x = xf.ShapeDtypeStruct((1000, 20), "float32")
        >>> xf.eval_shape(lambda x: x @ x.T, x)
        ShapeDtypeStruct(shape=(1000, 1000), dtype=float32)
    """
    if isinstance(fun, Jitted) and fun._out_shardings is not None:
        return fun.eval_shape(*args, **kwargs)
    return _afresh(fun, ())._trace(args, kwargs, lambda closure: closure).out_info


def _afresh(fun: Callable[..., Any], static_argnums: Any) -> Jitted:
    """A wrapper that sees the function's current closure, and leaves no trace in its cache."""
    jitted = Jitted(fun, static_argnums=static_argnums)
    jitted._traces, jitted._reports = Cache(1), False
    return jitted
