"""`while_loop`, as users call it."""

from collections.abc import Callable, Sequence
from typing import Any, overload

from xlafront._src.api.flow.carry import Carry
from xlafront._src.api.flow.scan import static_count
from xlafront._src.api.trees import check_callable, stage_tree
from xlafront._src.base.config import local
from xlafront._src.base.generics import PyTree, T, Untyped
from xlafront._src.base.source import describe, function_name, user_source
from xlafront._src.control.progress import label_of, mark_step, python_bar
from xlafront._src.control.reversal import MOST_STEPS
from xlafront._src.control.while_loop import bind_while
from xlafront._src.core.boundary import boundary
from xlafront._src.core.stage import Closure, stage
from xlafront._src.core.trace import Origin, Tracer
from xlafront._src.ops.effects.callbacks import raise_when
from xlafront._src.values import dtypes, tree
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array, literal
from xlafront._src.values.types import FLAG, ShapedArray


@overload
def while_loop(
    cond_fun: Callable[[Any], Any],
    body_fun: Callable[[Any], T],
    init_val: Untyped,
    *,
    max_steps: int | None = None,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> T: ...
@overload
def while_loop(
    cond_fun: Callable[[Any], Any],
    body_fun: Callable[[Any], Any],
    init_val: ArrayLike,
    *,
    max_steps: int | None = None,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> Array: ...
@overload
def while_loop(
    cond_fun: Callable[[Any], Any],
    body_fun: Callable[[Any], T],
    init_val: PyTree,
    *,
    max_steps: int | None = None,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> T: ...
@boundary
def while_loop(
    cond_fun: Callable[[Any], Any],
    body_fun: Callable[[Any], Any],
    init_val: PyTree,
    *,
    max_steps: int | None = None,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> PyTree:
    """Apply `body_fun` for as long as `cond_fun` holds. Reverse mode works, by recomputation.

    Args:
        cond_fun: takes the value, and returns a boolean scalar.
        body_fun: takes the value, and returns one of the same structure, shapes and dtypes.
        init_val: the first value, a pytree of arrays.
        max_steps: a bound on the number of steps; going beyond it raises `RuntimeError`. It lets
            reverse mode store more and replay less, and save what effects return. Steps are counted
            in 32 bits, so a bound above `2**31 - 1` is lowered to that.
        checkpoints: how many carries reverse mode stores. The default is 32, or with `max_steps`
            enough that no step is replayed more than twice, up to 1,024.
        progress: count the forward pass's steps on a bar, as in `scan`.

    Returns:
        The first value for which `cond_fun` is false.

    Example:
        >>> double_past_ten = lambda x: xf.lax.while_loop(lambda x: x < 10, lambda x: 2 * x, x)
        >>> print(*xf.value_and_grad(double_past_ten)(3.0))
        12.0 4.0
    """
    check_callable(cond_fun, "while_loop")
    check_callable(body_fun, "while_loop")
    return while_as(
        "while_loop", body_fun, cond_fun, body_fun, init_val, max_steps, checkpoints, progress
    )


def _too_many_steps(name: str, max_steps: int | None) -> Callable[[], Exception]:
    place = user_source()
    return lambda: RuntimeError(
        f"The {name} at {describe(place)} was still running after max_steps={max_steps}."
    )


def while_as(
    name: str,
    shown: Callable[..., Any],
    test: Callable[[Any], Any],
    step: Callable[[Any], Any],
    value: Any,
    max_steps: int | None,
    checkpoints: int | None,
    progress: bool | str = False,
) -> Any:
    """`while_loop`, whose errors speak of the loop `name` and of the user's function `shown`."""
    if max_steps is not None:
        max_steps = min(static_count(max_steps, "max_steps", 0), MOST_STEPS)
    if checkpoints is not None:
        checkpoints = static_count(checkpoints, "checkpoints", 1)
    exceeded, go, taken = _too_many_steps(name, max_steps), None, 0
    label = label_of(progress, name)
    if local.settings.disable_jit:
        value = tree.tree_map(as_array, value)
        # A test that differs between the lanes of a vmap still needs the primitive.
        with python_bar(label, None) as tick:
            while not (isinstance(go := test(value), Tracer) and go._known() is None):
                if not go:
                    return value
                if taken == max_steps:
                    raise exceeded()
                value, taken = step(value), taken + 1
                tick()
    carry = Carry(name, shown, value)
    args_tree = tree.tuple_structure([carry.tree])
    origin = Origin(name, function_name(shown), carry.names)

    def flat_step(*leaves: Any) -> list[Any]:
        mark_step(label)
        return carry.flatten_result(step(carry.tree.unflatten(leaves)))

    def trace(avals: Sequence[ShapedArray]) -> tuple[tuple[Closure, Closure], frozenset[Any]]:
        check, result_tree = stage_tree(test, args_tree, avals, name)
        if result_tree != tree.LEAF or not check.out_avals[0].matches(FLAG):
            raise TypeError(
                f"cond_fun must return a boolean scalar, but {function_name(test)} returned "
                f"{result_tree.unflatten(check.out_avals)!s:.100}. Reduce it with any() or all()."
            )
        return (check, stage(flat_step, avals, origin)), check.out_avals[0].vma

    check, advance = carry.settle(trace)
    go = check(*carry.initial)[0] if go is None else go
    params = {"max_steps": max_steps, "checkpoints": checkpoints}
    flag = check.out_avals[0]
    if max_steps is None:

        def body(_: Any, *now: Any) -> list[Any]:
            after = advance(*now)
            return [*check(*after), *after]

        final = bind_while(stage(body, [flag, *carry.avals]), [], [go, *carry.initial], params)[1:]
        return carry.tree.unflatten(aliased(final))

    def bounded_body(_: Any, wanted: Any, steps: Any, *now: Any) -> list[Any]:
        after = advance(*now)
        (wanted,) = check(*after)
        return [wanted & (steps + 1 < max_steps), wanted, steps + 1, *after]

    state = [go & (taken < max_steps), go, literal(taken, dtypes.int32), *carry.initial]
    bounded = stage(bounded_body, [flag, flag, flag.update(dtype=dtypes.int32), *carry.avals])
    _, unfinished, _, *final = bind_while(bounded, [], state, params)
    raise_when(unfinished, exceeded)
    return carry.tree.unflatten(aliased(final))
