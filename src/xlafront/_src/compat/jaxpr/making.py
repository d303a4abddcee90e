"""JAX's functions that make jaxprs, or that show primitives to a user's code."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import xlafront
from xlafront._src.api.arguments import wraps
from xlafront._src.api.derivatives.policies import nothing_saveable
from xlafront._src.api.staging.stages import ClosedJaxpr, Traced
from xlafront._src.compat.jaxpr.records import Jaxpr, as_closure
from xlafront._src.compat.jaxpr.view import PolicyOnView, view
from xlafront._src.compat.tracing import WrappedFun
from xlafront._src.core import check
from xlafront._src.core.stage import stage
from xlafront._src.transforms.dce import dce, prune
from xlafront._src.values.convert import as_operand
from xlafront._src.values.types import ShapedArray


@functools.wraps(xlafront.make_jaxpr, assigned=["__doc__"])
def make_jaxpr(
    fun: Callable[..., Any],
    static_argnums: int | Sequence[int] = (),
    axis_env: Sequence[tuple[Any, int]] | None = None,
    return_shape: bool = False,
) -> Callable[..., Any]:
    own = xlafront.make_jaxpr(fun, static_argnums, axis_env, return_shape=True)

    @wraps(fun)
    def traced(*args: Any, **kwargs: Any) -> Any:
        jaxpr, shapes = own(*args, **kwargs)
        return (view(jaxpr), shapes) if return_shape else view(jaxpr)

    return traced


def jaxpr_of_traced(traced: Traced) -> Jaxpr:
    return view(ClosedJaxpr(traced._closure))


@functools.wraps(xlafront.checkpoint, assigned=["__doc__"])
def checkpoint(fun: Callable[..., Any] | None = None, *, policy: Any = None, **options: Any) -> Any:
    asks = policy is not None and policy is not nothing_saveable
    decorate = xlafront.checkpoint(policy=PolicyOnView(policy) if asks else None, **options)
    return decorate if fun is None else decorate(fun)


def trace_to_jaxpr_dynamic(
    fun: WrappedFun,
    in_avals: Sequence[ShapedArray],
    *,
    keep_inputs: Sequence[bool] | None = None,
    lower: bool = False,
    auto_dce: bool = False,
) -> tuple[Jaxpr, list[ShapedArray], list[Any]]:
    """A jaxpr, its result types, and the captured values, which are its first inputs."""
    kept = [True] * len(in_avals) if keep_inputs is None else keep_inputs

    def flat(*args: Any) -> list[Any]:
        shown = [x for x, is_kept in zip(args, kept, strict=True) if is_kept]
        return list(map(as_operand, fun.call_wrapped(*shown)))

    closure = stage(flat, in_avals, fun.debug_info)
    jaxpr, consts = prune(closure) if auto_dce else closure
    return view(jaxpr), jaxpr.out_avals, list(consts)


def abstract_eval_fun(
    fun: Callable[..., Any], *avals: ShapedArray, debug_info: Any = None, **params: Any
) -> list[ShapedArray]:
    return stage(lambda *xs: list(map(as_operand, fun(*xs, **params))), avals).out_avals


def convert_constvars_jaxpr(jaxpr: Jaxpr) -> Jaxpr:
    return jaxpr.with_consts(())


def dce_jaxpr(
    jaxpr: Jaxpr, used_outputs: Sequence[bool], instantiate: bool | Sequence[bool] = False
) -> tuple[Jaxpr, list[bool]]:
    """The jaxpr without what its used outputs do not need, and which of its inputs remain."""
    own, consts = as_closure(jaxpr.with_consts(()))
    count = len(own.invars) - len(consts)
    forced = [instantiate] * count if isinstance(instantiate, bool) else list(instantiate)
    forced = [False] * (count - len(forced)) + forced  # It may leave out the `constvars`.
    pruned, used_inputs = dce(own, tuple(used_outputs), (*[True] * len(consts), *forced))
    return view(pruned).with_consts(consts), list(used_inputs[len(consts) :])


def check_jaxpr(jaxpr: Jaxpr) -> None:
    """Raise `JaxprTypeError` unless the jaxpr is well scoped, and gives the types that it says."""
    try:
        own = as_closure(jaxpr).jaxpr
    except (KeyError, TypeError, ValueError) as error:
        raise xlafront.errors.JaxprTypeError(f"The jaxpr cannot be run: {error!r}") from error
    check.check_operands("The jaxpr's list of outputs", jaxpr.out_avals, own.out_avals)
