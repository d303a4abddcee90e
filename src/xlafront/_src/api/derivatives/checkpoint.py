"""`checkpoint`."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, overload

from xlafront._src.api.arguments import flatten_call, resolve_arguments, wraps
from xlafront._src.api.derivatives.policies import Policy, nothing_saveable
from xlafront._src.api.trees import (
    as_operands,
    check_callable,
)
from xlafront._src.base.config import local
from xlafront._src.base.generics import P, R, T
from xlafront._src.base.source import function_name
from xlafront._src.control.call import bind_call
from xlafront._src.control.checkpoint import checkpoint_p, name_p
from xlafront._src.core.boundary import boundary
from xlafront._src.core.stage import stage
from xlafront._src.core.structure import as_before
from xlafront._src.core.trace import Origin
from xlafront._src.memory.budgeted import call_within_budget
from xlafront._src.values import tree
from xlafront._src.values.convert import as_array


@overload
def checkpoint(
    fun: Callable[P, R],
    *,
    prevent_cse: bool = True,
    policy: Policy | None = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
    memory_budget: int | None = None,
) -> Callable[P, R]: ...
@overload
def checkpoint(
    *,
    prevent_cse: bool = True,
    policy: Policy | None = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
    memory_budget: int | None = None,
) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def checkpoint(
    fun: Callable[..., Any] | None = None,
    *,
    prevent_cse: bool = True,
    policy: Policy | None = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
    memory_budget: int | None = None,
) -> Any:
    """Make reverse mode recompute a function's intermediates instead of storing them.

    Recomputation is silent: effects happen once, and what they return is saved.

    Args:
        fun: takes and returns pytrees of arrays. Without it, `checkpoint` returns a decorator.
        prevent_cse: keep XLA from undoing the recomputation. Inside `scan` it is not needed.
        policy: which results to save after all; see `checkpoint_policies`.
        static_argnums, static_argnames: arguments that stay Python values.
        memory_budget: instead of recomputing everything, choose checkpoints, in loops too, so that
            at most this many bytes of residuals are live at once. It excludes `policy`.
            `print_checkpoint_plan` in `ad_checkpoint` shows the choice.

    Returns:
        A function with the same values and derivatives as `fun`.

    Example:
        >>> f = xf.checkpoint(lambda x: xnp.sin(xnp.sin(x)))  # Saves only x.
        >>> print(xf.grad(f)(0.0))
        1.0
    """
    options: dict[str, Any] = {"prevent_cse": prevent_cse, "policy": policy}
    if fun is None:
        options |= {"static_argnums": static_argnums, "static_argnames": static_argnames}
        return functools.partial(checkpoint, memory_budget=memory_budget, **options)
    if memory_budget is not None and (policy is not None or not 0 <= memory_budget < math.inf):
        raise ValueError(
            "memory_budget takes a number of bytes, and cannot be given with a policy."
        )
    check_callable(fun, "checkpoint")
    static = resolve_arguments(fun, static_argnums, static_argnames, "static")
    if policy is nothing_saveable:
        options["policy"] = None

    @wraps(fun)
    @boundary
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        if local.settings.disable_jit:
            return fun(*args, **kwargs)
        flat, leaves, labels = flatten_call(fun, args, kwargs, *static)
        describe_leaf = lambda i: f"The argument {labels()[i]} of {flat.name}"
        operands = as_operands(leaves, describe_leaf, " Mark it as static, with static_argnums.")
        body = stage(
            flat, [x.aval for x in operands], Origin("checkpoint", flat.name or "", labels)
        )
        if memory_budget is None:
            params = options | {"differentiated": False}
            results = bind_call(checkpoint_p, as_before(body), operands, params)
        else:
            results = call_within_budget(body, operands, int(memory_budget), function_name(fun))
        return flat.out_tree.unflatten(results)

    return checkpointed


def checkpoint_name(x: T, name: str) -> T:
    """Return the pytree `x` with its arrays labelled `name`, for policies that save by name."""
    return tree.tree_map(lambda leaf: name_p.bind(as_array(leaf), name=name), x)
