"""Reports on what reverse mode saves."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.arguments import flatten_call
from xlafront._src.base.source import describe, function_name
from xlafront._src.control.call import jit_p
from xlafront._src.control.checkpoint import FORWARD_HALF, name_p
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.stage import stage
from xlafront._src.memory.budgeted import listener
from xlafront._src.transforms.dce import prune
from xlafront._src.transforms.split import linearize_flat
from xlafront._src.values.convert import typeof
from xlafront._src.values.types import ShapedArray


def saved_residuals(
    f: Callable[..., Any], *args: Any, **kwargs: Any
) -> list[tuple[ShapedArray, str]]:
    """The type and the origin of each value that reverse mode keeps for the backward pass."""
    flat, leaves, labels = flatten_call(f, args, kwargs)
    forward = lambda *primals: prune(linearize_flat(flat, primals)[1]).consts
    jaxpr, consts = stage(forward, [typeof(x) for x in leaves])
    origins: dict[Any, str] = dict.fromkeys(jaxpr.invars, "from a constant")
    arguments = zip(jaxpr.invars[len(consts) :], labels(), strict=True)
    origins.update((var, f"from the argument {label}") for var, label in arguments)
    return list(zip(jaxpr.out_avals, _origins_of_outputs(jaxpr, origins), strict=True))


def _origins_of_outputs(jaxpr: Jaxpr, origins: dict[Any, str]) -> list[str]:
    """`origins` has those of the inputs."""

    def read(atoms: Sequence[Any]) -> list[str]:
        return [origins.get(atom, "from a literal") for atom in atoms]

    for eqn in jaxpr.eqns:
        if eqn.primitive is jit_p and eqn.params["name"] == FORWARD_HALF:
            body = eqn.params["jaxpr"]
            found = _origins_of_outputs(body, dict(zip(body.invars, read(eqn.invars), strict=True)))
            origins.update(zip(eqn.outvars, found, strict=True))
            continue
        what = (
            f"named {eqn.params['name']!r}"
            if eqn.primitive is name_p
            else f"output of {eqn.primitive}"
        )
        origins.update(dict.fromkeys(eqn.outvars, f"{what} from {describe(eqn.source)}"))
    return read(jaxpr.outvars)


def print_saved_residuals(f: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """Print one line for each value that reverse mode keeps for the backward pass of `f`.

    Args:
        f: the function to examine. It is only traced.
        *args, **kwargs: its arguments.

    Example:
        >>> xf.ad_checkpoint.print_saved_residuals(xf.checkpoint(lambda x: xnp.sin(x)), xnp.ones(3))
        f32[3] from the argument x
    """
    for aval, origin in saved_residuals(f, *args, **kwargs):
        print(f"{aval.str_short(short_dtypes=True)} {origin}")


def print_checkpoint_plan(f: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """Print, by source line, what each `checkpoint` with a `memory_budget` in `f` saves.

    Args:
        f: the function to examine. It is only traced.
        *args, **kwargs: its arguments.
    """
    flat, leaves, _ = flatten_call(f, args, kwargs)
    plans: list[str] = []
    token = listener.set(plans)
    try:
        stage(flat, [typeof(x) for x in leaves])
    finally:
        listener.reset(token)
    print("\n".join(plans) or f"{function_name(f)} traced no checkpoint with a memory_budget.")
