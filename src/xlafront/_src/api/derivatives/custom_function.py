"""What `custom_jvp` and `custom_vjp` share: argument handling, and checks on what rules return."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Generic, Self, overload

import numpy as np

from xlafront._src.api.trees import (
    FlatFunction,
    argument_names,
    check_callable,
    flatten_operands,
    summary,
)
from xlafront._src.base.config import local
from xlafront._src.base.errors import RuleTypeError
from xlafront._src.base.generics import P, Q, R
from xlafront._src.base.lists import drop, keep, merge
from xlafront._src.base.source import function_name
from xlafront._src.base.strictness import called_back
from xlafront._src.control.captured import captured_by
from xlafront._src.control.custom_rule import apply_custom
from xlafront._src.core.primitive import Zero
from xlafront._src.core.trace import Origin
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.transforms.wide import is_wider
from xlafront._src.values import dtypes, tree
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray, tangent_type


def shown_to_rule(tangent: Any, symbolic_zeros: bool) -> Any:
    """A tangent or cotangent as a user's rule receives it."""
    if type(tangent) is not Zero or symbolic_zeros:
        return tangent
    aval = tangent_type(tangent.aval)
    is_array = aval.kind in "fc" or aval.is_symbolic
    return filled(aval, 0) if is_array else np.zeros(aval.shape, dtypes.float0)


def taken_from_rule(
    value: Any, primal: ShapedArray, describe: Callable[[], str], keep_wide: bool = False
) -> Any:
    """A tangent or cotangent that a user's rule returned, checked against its primal's type.

    With `keep_wide`, an array keeps a dtype that is wider than the primal's.
    """
    if primal.kind not in "fc" or value is None or type(value) is Zero:
        return Zero(tangent_type(primal))
    try:
        x = as_array(value)
    except TypeError:
        raise TypeError(f"{describe()} is a {type(value).__name__}, not an array.") from None
    if x.aval.kind == "0":
        return Zero(primal)
    if x.shape != primal.shape or x.aval.kind not in primal.kind + "fiu" * x.weak_type:
        raise RuleTypeError(
            f"{describe()} has type {x.aval}, but must match the shape and dtype of its primal, "
            f"{primal}."
        )
    if keep_wide and is_wider(x.aval, primal) and not isinstance(value, (float, complex)):
        return convert(x, x.dtype)
    return x if x.dtype == primal.dtype else convert(x, primal.dtype)


class Invocation:
    """One call of a function with a custom rule."""

    def __init__(self, owner: "CustomFunction", args: Sequence[Any]) -> None:
        self.name, self.fun = function_name(owner.fun), owner.fun
        self.inside = local.settings.inside  # Whoever made the call wrote its rules.
        count = len(args)
        if any(not -count <= i < count for i in owner.nondiff_argnums):
            raise TypeError(
                f"{self.name} has nondiff_argnums={owner.nondiff_argnums}, but got {count} "
                "arguments."
            )
        nondiff = {i % count for i in owner.nondiff_argnums}
        self.is_static = [i in nondiff for i in range(count)]
        self.statics = keep(args, self.is_static)
        what = f"In {self.name}, which has a custom rule, the argument"
        self.operands, self.in_tree = flatten_operands(tuple(drop(args, self.is_static)), what)
        self.out_tree: Any = None
        self.out_avals: list[ShapedArray] | None = None

    def all_arguments(self, dynamic: Sequence[Any]) -> list[Any]:
        return merge(self.is_static, self.statics, dynamic)

    def run_rule(self, rule: Callable[..., Any], *args: Any) -> Any:
        """`rule(*args)`, judged by the strict options as the function itself was."""
        if local.settings.inside != self.inside:
            rule = called_back(rule, self.inside)
        return rule(*args)

    def function(self, *leaves: Any) -> list[Any]:
        flat = FlatFunction(lambda *xs: self.fun(*self.all_arguments(xs)), self.in_tree, self.name)
        outs = flat(*leaves)
        self.out_tree, self.out_avals = flat.out_tree, [x.aval for x in outs]
        return outs

    def pair_from(self, rule: Any, result: Any, second: str) -> tuple[list[Any], Any]:
        """The leaves of the primal result in the pair that a rule returned, and the other half."""
        who = lambda: f"{function_name(rule)}, the rule of {self.name},"
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError(
                f"{who()} must return a pair (result, {second}), got {summary(result)}."
            )
        outs, treedef = flatten_operands(result[0], "The primal result of a custom rule")
        if self.out_avals is None:
            self.out_tree = treedef
        elif treedef != self.out_tree:
            problem = tree.structure_mismatch(self.out_tree, treedef)
            raise TypeError(f"{who()} must return the function's own pytree structure: {problem}.")
        else:
            for position, (x, aval) in enumerate(zip(outs, self.out_avals, strict=True)):
                if not aval.matches(x.aval):
                    path = tree.leaf_paths(treedef)[position]
                    raise TypeError(
                        f"{who()} returns {x.aval} as the result{path}, where the function "
                        f"returns {aval}. Their shapes and dtypes must match."
                    )
        return outs, result[1]


class CustomFunction(Generic[P, R]):
    """A function and the rules that replace its derivative."""

    kind = ""

    def __init__(
        self,
        fun: Callable[P, R],
        nondiff_argnums: Sequence[int] = (),
        nondiff_argnames: Sequence[str] = (),
    ) -> None:
        check_callable(fun, self.kind)
        functools.update_wrapper(self, fun, updated=())
        self.fun: Callable[..., R] = fun
        self.symbolic_zeros = False
        numbers = set(map(operator.index, nondiff_argnums))
        if nondiff_argnames:
            names = list(inspect.signature(fun).parameters)
            numbers.update(names.index(name) for name in nondiff_argnames)
        self.nondiff_argnums = tuple(sorted(numbers))
        self._has_defaults = getattr(fun, "__defaults__", True)

    def _rules(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def _differentiate(self, call: Invocation, primals: Any, tangents: Any) -> Any:
        raise NotImplementedError

    def _positional(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        try:
            signature = inspect.signature(self.fun)
        except ValueError:
            return args
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if passed := bound.kwargs.keys() & kwargs.keys():
            raise TypeError(
                f"A {self.kind} rule gets arguments by position, so {function_name(self.fun)} "
                f"cannot take the keyword-only {', '.join(passed)}."
            )
        return bound.args

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        rules = self._rules()
        if None in rules:
            raise AttributeError(
                f"The {self.kind} function {function_name(self.fun)} has no rule yet. "
                f"Give it one with {self.kind.replace('custom_', 'def')}."
            )
        positional = self._positional(args, kwargs) if kwargs or self._has_defaults else args
        if local.trace.parent is None:
            return self.fun(*positional)
        call = Invocation(self, positional)
        operands, call.operands = call.operands, []
        names = (lambda: argument_names(self.fun, call.in_tree)) if not call.statics else None
        outs = apply_custom(
            call.function,
            functools.partial(self._differentiate, call),
            operands,
            captured_by(self.fun, *rules, *call.statics),
            Origin(self.kind, call.name, names),
        )
        return call.out_tree.unflatten(outs)

    @overload
    def __get__(self, instance: None, owner: Any = None) -> Self: ...
    @overload
    def __get__(
        self: "CustomFunction[Concatenate[Any, Q], R]", instance: object, owner: Any = None
    ) -> Callable[Q, R]: ...
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)
