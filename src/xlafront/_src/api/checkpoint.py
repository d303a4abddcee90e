"""`checkpoint`, its policies, and a look at what reverse mode saves."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.arguments import positions_in, resolve_arguments, wraps
from xlafront._src.base import tree
from xlafront._src.base.config import local
from xlafront._src.base.source import describe, function_name
from xlafront._src.control.budgeted import call_within_budget, listener
from xlafront._src.control.call import bind_call
from xlafront._src.control.checkpoint import checkpoint_p, name_p
from xlafront._src.control.trees import (
    FlatFunction,
    as_operands,
    check_callable,
    leaf_names,
    positional_names,
)
from xlafront._src.core.boundary import boundary
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.stage import stage
from xlafront._src.core.trace import Origin
from xlafront._src.transforms.dce import prune
from xlafront._src.transforms.split import linearize_flat
from xlafront._src.values.convert import as_array, typeof
from xlafront._src.values.types import ShapedArray

Policy = Callable[..., bool]


def _flatten_call(
    fun: Callable[..., Any], args: Any, kwargs: dict[str, Any], numbers: Any = (), names: Any = ()
) -> tuple[FlatFunction, list[Any], Callable[[], list[str]]]:
    """`fun` on the leaves of its arguments that are not static, those leaves, and their names."""
    static = {*positions_in(numbers, len(args)), *names}
    everything: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    places = [place for place in everything if place not in static]
    leaves, in_tree = tree.flatten(tuple(everything[place] for place in places))

    def call(*dynamic: Any) -> Any:
        given = everything | dict(zip(places, dynamic, strict=True))
        return fun(*(given[i] for i in range(len(args))), **{name: given[name] for name in kwargs})

    def labels() -> list[str]:
        positional = positional_names(fun, len(args))
        shown = [positional[place] if isinstance(place, int) else place for place in places]
        return leaf_names(shown, in_tree.children())

    return FlatFunction(call, in_tree, function_name(fun)), leaves, labels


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
        prevent_cse: keep XLA from undoing the recomputation. Inside `scan` it is not needed.
        policy: which results to save after all; see `checkpoint_policies`.
        static_argnums, static_argnames: arguments that stay Python values.
        memory_budget: instead of recomputing everything, choose checkpoints, in loops too, so that
            at most this many bytes of residuals are live at once. `print_checkpoint_plan` in
            `ad_checkpoint` shows the choice.
    """
    options: dict[str, Any] = {"prevent_cse": prevent_cse, "policy": policy}
    if fun is None:
        statics: dict[str, Any] = {
            "static_argnums": static_argnums,
            "static_argnames": static_argnames,
        }
        return functools.partial(checkpoint, memory_budget=memory_budget, **statics, **options)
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
        flat, leaves, labels = _flatten_call(fun, args, kwargs, *static)
        describe_leaf = lambda i: f"The argument {labels()[i]} of {flat.name}"
        operands = as_operands(leaves, describe_leaf, " Mark it as static, with static_argnums.")
        body = stage(
            flat, [x.aval for x in operands], Origin("checkpoint", flat.name or "", labels)
        )
        if memory_budget is None:
            results = bind_call(checkpoint_p, body, operands, options | {"differentiated": False})
        else:
            results = call_within_budget(body, operands, int(memory_budget), function_name(fun))
        return flat.out_tree.unflatten(results)

    return checkpointed


def checkpoint_name(x: Any, name: str) -> Any:
    """Name the arrays in a pytree, for the policies that save by name."""
    return tree.tree_map(lambda leaf: name_p.bind(as_array(leaf), name=name), x)


def everything_saveable(*_: Any, **params: Any) -> bool:
    """Save all, as if there were no checkpoint."""
    return True


def nothing_saveable(*_: Any, **params: Any) -> bool:
    """Recompute all. The default."""
    return False


def dots_saveable(prim: Primitive, *_: Any, **params: Any) -> bool:
    """Save matrix products and convolutions."""
    return prim.name in ("dot_general", "conv_general_dilated")


def dots_with_no_batch_dims_saveable(prim: Primitive, *_: Any, **params: Any) -> bool:
    """Save matrix products that have no batch axes: in a transformer, those with the weights."""
    return prim.name == "dot_general" and not params["dimension_numbers"][1][0]


def save_only_these_names(*names_which_can_be_saved: str) -> Policy:
    """Save the values with these names, and nothing else."""
    return lambda prim, *_, **params: prim is name_p and params["name"] in names_which_can_be_saved


def save_any_names_but_these(*names_not_to_save: str) -> Policy:
    """Save named values, except those with these names."""
    return lambda prim, *_, **params: prim is name_p and params["name"] not in names_not_to_save


def save_anything_except_these_names(*names_not_to_save: str) -> Policy:
    """Save all but the values with these names."""
    return lambda prim, *_, **params: prim is not name_p or params["name"] not in names_not_to_save


def save_from_both_policies(policy_1: Policy, policy_2: Policy) -> Policy:
    """Save what either policy saves."""
    return lambda *args, **params: policy_1(*args, **params) or policy_2(*args, **params)


def saved_residuals(
    f: Callable[..., Any], *args: Any, **kwargs: Any
) -> list[tuple[ShapedArray, str]]:
    """The type and the origin of each value that reverse mode keeps for the backward pass."""
    flat, leaves, labels = _flatten_call(f, args, kwargs)
    forward = lambda *primals: prune(linearize_flat(flat, primals)[1]).consts
    jaxpr, consts = stage(forward, [typeof(x) for x in leaves])
    origins: dict[Any, str] = dict.fromkeys(jaxpr.invars, "from a constant")
    arguments = zip(jaxpr.invars[len(consts) :], labels(), strict=True)
    origins.update((var, f"from the argument {label}") for var, label in arguments)
    for eqn in jaxpr.eqns:
        what = (
            f"named {eqn.params['name']!r}"
            if eqn.primitive is name_p
            else f"output of {eqn.primitive}"
        )
        origins.update(dict.fromkeys(eqn.outvars, f"{what} from {describe(eqn.source)}"))
    return [(atom.aval, origins.get(atom, "from a literal")) for atom in jaxpr.outvars]


def print_saved_residuals(f: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """Print one line for each value that reverse mode keeps for the backward pass of `f`."""
    for aval, origin in saved_residuals(f, *args, **kwargs):
        print(f"{aval.str_short(short_dtypes=True)} {origin}")


def print_checkpoint_plan(f: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """Print, by source line, what each `checkpoint` with a `memory_budget` in `f` saves."""
    flat, leaves, _ = _flatten_call(f, args, kwargs)
    plans: list[str] = []
    token = listener.set(plans)
    try:
        stage(flat, [typeof(x) for x in leaves])
    finally:
        listener.reset(token)
    print("\n".join(plans) or f"{function_name(f)} traced no checkpoint with a memory_budget.")
