"""`custom_vmap` and `sequential_vmap`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from xlafront._src.api.arguments import wraps
from xlafront._src.api.trees import FlatFunction, check_callable, flatten_operands, summary
from xlafront._src.base.config import local
from xlafront._src.base.generics import P, R
from xlafront._src.base.lists import Mask, drop, keep, merge
from xlafront._src.base.source import function_name
from xlafront._src.control.captured import call_replacing, captured_by
from xlafront._src.control.counted import scan_flat
from xlafront._src.control.custom_vmap import bind_custom_vmap
from xlafront._src.core.stage import Closure, rearrange, stage
from xlafront._src.core.trace import Origin, Tracer
from xlafront._src.transforms.discharge import has_state, with_cells
from xlafront._src.values import tree
from xlafront._src.values.types import ShapedArray, with_axis

Rule = TypeVar("Rule", bound=Callable[..., Any])


def _staged(flat: FlatFunction, operands: Sequence[Any], origin: Origin) -> Closure:
    without_own_refs = lambda *xs: with_cells(lambda: flat(*xs), [], [])[0]
    body = stage(without_own_refs, [x.aval for x in operands], origin)
    if has_state(body.jaxpr):
        raise NotImplementedError(
            f"The {origin} uses a Ref from outside. Pass its contents, and return the new ones."
        )
    return body


class custom_vmap(Generic[P, R]):
    """Give a function its own rule for `vmap`.

    Derivatives go through the rule too, with one exception: in `vmap(grad(f))` the rule computes
    the result, and the function the derivative. A traced value that the function or the rule closes
    over must not be mapped.

    Args:
        fun: takes and returns pytrees of arrays. Give it a rule with `def_vmap`.

    Example:
        >>> @xf.custom_batching.custom_vmap
        ... def dot(x, y):
        ...     return (x * y).sum()
        >>> @dot.def_vmap
        ... def rule(axis_size, in_batched, xs, y):
        ...     assert in_batched == [True, False]
        ...     return xs @ y, True
        >>> print(xf.vmap(dot, (0, None))(xnp.eye(2), xnp.array([3.0, 4.0])))
        [3. 4.]
    """

    def __init__(self, fun: Callable[P, R]) -> None:
        check_callable(fun, "custom_vmap")
        functools.update_wrapper(self, fun, updated=())
        self.fun: Callable[..., R] = fun
        self.vmap_rule: Callable[..., Any] | None = None

    def def_vmap(self, vmap_rule: Rule) -> Rule:
        """Set the rule: `vmap_rule(axis_size, in_batched, *args) -> (result, out_batched)`.

        `in_batched` is a list like `args`, and `out_batched` a pytree like the result, with a
        boolean for each array. Those that are batched have the lanes along their first axis.
        """
        self.vmap_rule = vmap_rule
        return vmap_rule

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        name, rule = function_name(self.fun), self.vmap_rule
        if rule is None:
            raise AttributeError(
                f"No batching rule defined for custom_vmap function {name}. Use def_vmap."
            )
        positional: Sequence[Any] = args
        if kwargs:
            bound = inspect.signature(self.fun).bind(*args, **kwargs)
            if bound.kwargs:
                raise TypeError(f"The rule of {name} gets arguments by position, not by keyword.")
            positional = bound.args
        if local.trace.parent is None:
            return self.fun(*positional)
        operands, in_tree = flatten_operands(tuple(positional), f"In {name}, the argument")
        flat = FlatFunction(self.fun, in_tree)
        jaxpr, consts = body = _staged(flat, operands, Origin("custom_vmap", name))
        # What only the rule closes over becomes an operand too, which the body does not use.
        seen = {id(x) for x in consts}
        others = [x for x in captured_by(rule) if id(x) not in seen and isinstance(x, Tracer)]
        extras = [*others, *consts]
        inputs = (*[x.aval for x in others], *range(len(jaxpr.invars)))
        flat_rule = _FlatRule(rule, name, extras, in_tree, flat.out_tree, body.out_avals)
        whole = Closure(rearrange(jaxpr, inputs, None))
        results = bind_custom_vmap(whole, flat_rule, [*extras, *operands], name)
        return flat.out_tree.unflatten(results)


class _FlatRule:
    """A user's rule, on the values that are closed over and then the leaves of the arguments."""

    def __init__(
        self,
        rule: Callable[..., Any],
        name: str,
        captured: Sequence[Any],
        in_tree: Any,
        out_tree: Any,
        out_avals: Sequence[ShapedArray],
    ) -> None:
        self.rule, self.name, self.captured = rule, name, captured
        self.in_tree, self.out_tree, self.out_avals = in_tree, out_tree, out_avals

    def __call__(self, size: int, batched: Mask, args: Sequence[Any]) -> tuple[list[Any], Mask]:
        count = len(self.captured)
        if any(batched[:count]):
            raise ValueError(
                f"{self.name} or its vmap rule closes over a value that is being mapped, which "
                "the rule cannot be told. Pass that value as an argument."
            )
        in_batched, out_batched = list(self.in_tree.unflatten(batched[count:])), batched

        def flat(*leaves: Any) -> list[Any]:
            nonlocal out_batched
            result = self.rule(size, in_batched, *self.in_tree.unflatten(leaves))
            outs, out_batched = self._checked(result, size)
            return outs

        outs = call_replacing(self.captured, args[:count], flat, args[count:])
        return outs, out_batched

    def _checked(self, result: Any, size: int) -> tuple[list[Any], Mask]:
        who = f"The vmap rule ({function_name(self.rule)}) of {self.name}"
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError(f"{who} must return (result, out_batched), got {summary(result)}.")
        outs, out_tree = flatten_operands(result[0], "The result of a vmap rule")
        flags, flags_tree = tree.flatten(result[1])
        for found, what in (out_tree, "result"), (flags_tree, "out_batched"):
            if found != self.out_tree:
                raise ValueError(
                    f"{who} must return a {what} with the structure of the function's result: "
                    f"{tree.structure_mismatch(self.out_tree, found)}."
                )
        for path, x, aval, flag in zip(
            tree.leaf_paths(out_tree), outs, self.out_avals, flags, strict=True
        ):
            due = with_axis(aval, 0, size) if flag else aval
            if not due.matches(x.aval):
                raise TypeError(f"{who} returns {x.aval} as the result{path}, where {due} is due.")
        return outs, tuple(map(bool, flags))

    def __repr__(self) -> str:
        return function_name(self.rule)


def sequential_vmap(f: Callable[P, R]) -> Callable[P, R]:
    """Make `vmap` loop over a function, one lane after another, instead of batching it.

    Args:
        f: takes and returns pytrees of arrays.

    Returns:
        A function with the same results, which under `vmap` needs the memory of one lane.

    Example:
        >>> norm = xf.custom_batching.sequential_vmap(xnp.linalg.norm)
        >>> print(xf.vmap(norm)(xnp.array([[3.0, 4.0], [0.0, 2.0]])))
        [5. 2.]
    """
    check_callable(f, "sequential_vmap")
    name = function_name(f)

    @wraps(f)
    def looped(*args: P.args, **kwargs: P.kwargs) -> R:
        if local.trace.parent is None:
            return f(*args, **kwargs)
        operands, in_tree = flatten_operands((args, kwargs), f"In {name}, the argument")
        flat = FlatFunction(lambda xs, named: f(*xs, **named), in_tree, name)
        jaxpr, consts = _staged(flat, operands, Origin("sequential_vmap", name))
        return flat.out_tree.unflatten(_in_sequence(Closure(jaxpr), [*consts, *operands], name))

    return looped


def _in_sequence(body: Closure, operands: Sequence[Any], name: str) -> list[Any]:
    def rule(size: int, batched: Mask, args: Sequence[Any]) -> tuple[list[Any], Mask]:
        # Each step is such a call again, so that an outer `vmap` loops too.
        step = lambda *rows: _in_sequence(body, merge(batched, rows, drop(args, batched)), name)
        results = scan_flat(step, size, [], keep(args, batched))
        return results, (True,) * len(results)

    return bind_custom_vmap(body, rule, operands, name)
