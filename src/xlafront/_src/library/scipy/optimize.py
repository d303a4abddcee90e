"""`minimize`, and the derivatives of a minimum."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from xlafront._src.api.derivatives.autodiff import grad, jvp, value_and_grad
from xlafront._src.api.derivatives.closures import closure_convert
from xlafront._src.api.derivatives.custom_jvp import custom_jvp, stop_gradient, zero_from_primal
from xlafront._src.api.derivatives.jacobians import jacfwd
from xlafront._src.library.linalg.iterative import cg
from xlafront._src.library.linalg.matrices import choose
from xlafront._src.library.linalg.numpy_solvers import solve
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.scipy.quasi_newton import CONVERGED, STALLED, State, bfgs, lbfgs
from xlafront._src.ops.pointwise.complex_parts import complex as make_complex
from xlafront._src.ops.pointwise.elementwise import convert, widened
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike

_METHODS: dict[str, Callable[..., State]] = {
    "bfgs": bfgs,
    "l-bfgs-b": lbfgs,
    "l-bfgs-experimental-do-not-rely-on-this": lbfgs,  # JAX's name for it.
}


class OptimizeResults(NamedTuple):
    """What `minimize` found.

    Attributes:
        x, fun, jac: the last point, and the value and the gradient there.
        success: whether `status` is 0 or 4.
        status: 0 if the gradient is within `gtol`, and 1 after `maxiter` steps. For BFGS, 3 or 5 if
            the line search found nothing lower, inside a bracket or without one. For L-BFGS, 2
            after `maxfun`, 3 after `maxgrad`, 4 if the value fell by less than `ftol`, and 5 if the
            line search failed.
        hess_inv: BFGS's estimate of the inverse Hessian, over the flattened `x`; None for L-BFGS.
        nfev, njev, nit: how many values, gradients and steps it took.
    """

    x: Array
    success: Array
    status: Array
    fun: Array
    jac: Array
    hess_inv: Array | None
    nfev: Array
    njev: Array
    nit: Array


def minimize(
    fun: Callable[..., ArrayLike],
    x0: ArrayLike | Sequence[float],
    args: Any = (),
    *,
    method: str,
    tol: float | None = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResults:
    """Find a local minimum of a differentiable function.

    The derivatives of the result's `x` and `fun` are those of an exact minimum, by the implicit
    function theorem. They reach `args` and what `fun` closes over. The other fields have none.

    Args:
        fun: `fun(x, *args)` returns a real scalar.
        x0: where to start: an array of any shape, real or complex.
        args: further arguments of `fun`.
        method: "BFGS", or "L-BFGS-B" for its limited-memory form, which takes no bounds.
        tol: the default of `gtol` and of `ftol`.
        options: `maxiter`, and `gtol` with its `norm`. BFGS also takes `line_search_maxiter`, and
            L-BFGS `maxcor`, `ftol`, `maxfun`, `maxgrad` and `maxls`.

    Returns:
        An `OptimizeResults`.

    Example:
        >>> def argmin(a):
        ...     return xf.scipy.optimize.minimize(lambda x: (x - a * a) ** 2, 0.0, method="BFGS").x
        >>> print(*[round(float(x), 3) for x in xf.value_and_grad(argmin)(3.0)])
        9.0 6.0
    """
    solver = choose("minimize", "method", str(method).lower(), _METHODS)
    known = list(inspect.signature(solver).parameters)[2:]
    tolerances = [name for name in known if name in ("gtol", "ftol") and tol is not None]
    settings = {**dict.fromkeys(tolerances, tol), **(options or {})}
    if unknown := [name for name in settings if name not in known]:
        raise TypeError(f"minimize: {method} has no option {unknown[0]!r}; it takes {known}.")
    (given,) = promote_inexact("minimize", asarray(x0))
    start = _as_vector(stop_gradient(given))
    args = args if isinstance(args, tuple) else (args,)

    def on_vector(x: Array) -> Array:
        value = asarray(fun(_from_vector(x, given), *args))
        if value.size != 1 or value.aval.kind != "f":
            raise TypeError(f"minimize: the function must return a real scalar, got {value.aval}.")
        return convert(value.reshape(()), x.dtype)

    f, captured = closure_convert(on_vector, start)
    run = lambda x, captured: solver(lambda x: value_and_grad(f)(x, *captured), x, **settings)
    s = _with_implicit_derivative(run, f, solver is bfgs)(start, captured)
    success = (s.status == CONVERGED) | (s.status == STALLED)
    x, jac = _from_vector(s.x, given), _from_vector(s.gradient, given).conj()
    return OptimizeResults(
        x, success, s.status, s.value, jac, s.model, s.evaluations, s.evaluations, s.steps
    )


def _as_vector(x: Array) -> Array:
    flat = x.ravel()
    flat = widened(concatenate([flat.real, flat.imag]) if x.aval.kind == "c" else flat)
    return convert(flat, flat.dtype)


def _from_vector(x: Array, like: Array) -> Array:
    flat = make_complex(x[: like.size], x[like.size :]) if like.aval.kind == "c" else x
    return convert(flat, like.dtype).reshape(like.shape)


def _with_implicit_derivative(
    run: Callable[[Array, Any], State], f: Callable[..., Array], forms_hessian: bool
) -> Callable[[Array, Any], State]:
    """The gradient stays zero, which says how the minimum moves with the captured values."""
    solver = custom_jvp(run)

    @solver.defjvp
    def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[State, State]:
        s, captured = solver(*primals), primals[1]
        at_minimum = lambda captured: value_and_grad(f)(s.x, *captured)
        dvalue, drift = jvp(at_minimum, (captured,), (tangents[1],))[1]
        slope = lambda x: grad(f)(x, *captured)
        if forms_hessian:
            dx = solve(jacfwd(slope)(s.x), -drift)
        else:
            tol = float(dtypes.finfo(drift.dtype).eps) ** 0.75
            dx, _ = cg(lambda v: jvp(slope, (s.x,), (v,))[1], -drift, tol=tol)
        return s, zero_from_primal(s)._replace(x=dx, value=dvalue)

    return solver
