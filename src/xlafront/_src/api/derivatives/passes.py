"""`fwd_and_bwd`: the two passes of reverse mode as separate functions."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.arguments import wraps
from xlafront._src.api.derivatives.autodiff import Differentiated, chosen_positions, pulled_back
from xlafront._src.api.derivatives.pullback import VJP
from xlafront._src.api.staging.jit import jit
from xlafront._src.api.trees import check_callable
from xlafront._src.base.source import function_name
from xlafront._src.core.boundary import boundary


def fwd_and_bwd(
    fun: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool = False,
    jitted: bool = True,
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Make the forward and the backward pass of a function, each compiled once for many calls.

    Args:
        fun: takes and returns pytrees of arrays.
        argnums: the position of the argument to differentiate, or a sequence of positions.
        has_aux: `fun` returns `(result, aux)`, and `aux` is passed on undifferentiated.
        jitted: apply `jit` to both.

    Returns:
        `(fwd, bwd)`. `fwd` has the arguments of `fun` and returns `(result, residuals)`, with `aux`
        third if there is one. `bwd(residuals, cotangent)` returns the chosen argument's cotangent,
        or a tuple of those if `argnums` is a sequence.

    Example:
        >>> fwd, bwd = xf.fwd_and_bwd(lambda x, y: x * y, argnums=0)
        >>> z, residuals = fwd(2.0, 5.0)
        >>> print(z, bwd(residuals, 1.0))
        10.0 5.0
    """
    check_callable(fun, "fwd_and_bwd")

    @wraps(fun)
    @boundary
    def fwd(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
        positions = chosen_positions(argnums, args, f"fwd_and_bwd of {function_name(fun)}")
        f = Differentiated("fwd_and_bwd", fun, args, kwargs, positions, has_aux, refs=True)
        return f.with_aux(*pulled_back(f))

    def bwd(residuals: VJP, cotangent: Any) -> Any:
        gradients = residuals(cotangent)
        return gradients if isinstance(argnums, Sequence) else gradients[0]

    return (jit(fwd), jit(bwd)) if jitted else (fwd, bwd)
