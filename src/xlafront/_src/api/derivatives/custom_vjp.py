"""`custom_vjp`: a custom call whose JVP is one linear operation, transposed by the user's rule."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.derivatives.custom_function import (
    CustomFunction,
    Invocation,
    shown_to_rule,
    taken_from_rule,
)
from xlafront._src.api.trees import leaf_names, positional_names, summary
from xlafront._src.base.generics import P, R
from xlafront._src.base.lists import Mask, cut, keep, spread
from xlafront._src.base.source import function_name
from xlafront._src.control.captured import call_replacing, captured_by
from xlafront._src.control.custom_rule import custom_lin_p
from xlafront._src.core.primitive import Zero
from xlafront._src.transforms.jvp import fill_zeros, nonzero
from xlafront._src.values import tree
from xlafront._src.values.tree import tree_map
from xlafront._src.values.types import ShapedArray, tangent_type


@dataclasses.dataclass
class CustomVJPPrimal:
    """With `symbolic_zeros`, an argument of the forward rule, and whether it is differentiated."""

    value: Any
    perturbed: bool


def custom_vjp_primal_tree_values(tree: Any) -> Any:
    """The plain values in `tree`, the arguments of a forward rule with `symbolic_zeros`."""
    return tree_map(lambda primal: primal.value, tree)


class custom_vjp(CustomFunction[P, R]):
    """Give a function a reverse-mode rule of its own.

    Forward mode works too if the backward rule is linear, by transposing it.

    Args:
        fun: the function. Give it its rules with `defvjp`.
        nondiff_argnums, nondiff_argnames: arguments that are not differentiated, and may be any
            Python value. The backward rule gets them first.

    Example:
        >>> @xf.custom_vjp
        ... def clip_gradient(x):
        ...     return x
        >>> clip_gradient.defvjp(lambda x: (x, None), lambda _, ct: (xnp.clip(ct, -1, 1),))
        >>> print(xf.grad(lambda x: 5 * clip_gradient(x))(2.0))
        1.0
    """

    kind = "custom_vjp"
    fwd: Any = None
    bwd: Any = None

    def defvjp(
        self,
        fwd: Callable[..., Any],
        bwd: Callable[..., Any],
        symbolic_zeros: bool = False,
        optimize_remat: bool = False,
    ) -> None:
        """Set the rules.

        Args:
            fwd: `fwd(*args) -> (result, residuals)`.
            bwd: `bwd(*nondiff_args, residuals, cotangent)` returns a tuple with a cotangent, or
                None for zero, per differentiable argument. A cotangent of a wider dtype than its
                argument keeps it, as far back as elements are only moved and added.
            symbolic_zeros: `fwd` gets `CustomVJPPrimal` leaves, and `bwd` gets a `SymbolicZero`
                for each cotangent that is known to be zero.
            optimize_remat: has no effect: residuals that go unused are always dropped.
        """
        self.fwd, self.bwd, self.symbolic_zeros = fwd, bwd, symbolic_zeros

    def _rules(self) -> tuple[Any, ...]:
        return self.fwd, self.bwd

    def _differentiate(self, call: Invocation, primals: Any, tangents: Any) -> Any:
        perturbed = nonzero(tangents)
        shown = list(map(CustomVJPPrimal, primals, perturbed)) if self.symbolic_zeros else primals
        result = call.run_rule(self.fwd, *call.all_arguments(call.in_tree.unflatten(shown)))
        outs, residuals = call.pair_from(self.fwd, result, "residuals")
        inexact = tuple(x.aval.kind in "fc" for x in outs)
        backward = _Backward(self, call, residuals, primals, outs, perturbed)
        results = custom_lin_p.bind(
            *backward.take_operands(),
            *keep(tangents, perturbed),
            backward=backward,
            tangents=sum(perturbed),
            results=tuple(x.aval for x in keep(outs, inexact)),
            name=call.name,
        )
        return outs, fill_zeros(inexact, results, outs)


class _Backward:
    """The user's `bwd` as the transpose rule of (captured values, residuals, tangents)."""

    def __init__(
        self,
        owner: custom_vjp,
        call: Invocation,
        residuals: Any,
        primals: Sequence[Any],
        outs: Sequence[Any],
        perturbed: Mask,
    ) -> None:
        self.bwd, self.symbolic_zeros = owner.bwd, owner.symbolic_zeros
        self.call, self.perturbed, self.out_tree = call, perturbed, call.out_tree
        self.in_avals, self.out_avals = [x.aval for x in primals], [x.aval for x in outs]
        self.leaves, self.residual_tree = tree.flatten(residuals)
        self.is_operand = [isinstance(getattr(x, "aval", None), ShapedArray) for x in self.leaves]
        others = [x for x, operand in zip(self.leaves, self.is_operand, strict=True) if not operand]
        self.captured = captured_by(self.bwd, *call.statics, *others, self.residual_tree)

    def take_operands(self) -> list[Any]:
        """From here on the jaxpr holds the residuals, and this object must not keep them alive."""
        arrays = keep(self.leaves, self.is_operand)
        self.leaves = [
            None if bit else x for x, bit in zip(self.leaves, self.is_operand, strict=True)
        ]
        return self.captured + arrays

    def __call__(self, cts: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
        current, arrays, _ = cut(operands, len(self.captured), sum(self.is_operand))
        inexact = iter(cts)
        cts = [next(inexact) if a.kind in "fc" else Zero(tangent_type(a)) for a in self.out_avals]
        given, returned = nonzero(cts), nonzero([])

        def flat(*values: Any) -> list[Any]:
            nonlocal returned
            saved, out_cts = map(iter, cut(values, len(arrays)))
            pairs = zip(self.leaves, self.is_operand, strict=True)
            residuals = self.residual_tree.unflatten(
                [next(saved) if bit else x for x, bit in pairs]
            )
            shown = [
                next(out_cts) if bit else shown_to_rule(ct, self.symbolic_zeros)
                for ct, bit in zip(cts, given, strict=True)
            ]
            args = *self.call.statics, residuals, self.out_tree.unflatten(shown)
            result = self.call.run_rule(self.bwd, *args)
            results = keep(self._checked(result), self.perturbed)
            returned = nonzero(results)
            return keep(results, returned)

        results = call_replacing(self.captured, current, flat, arrays + keep(cts, given))
        return [None] * (len(current) + len(arrays)) + spread(returned, results)

    def _checked(self, result: Any) -> list[Any]:
        call, subtrees = self.call, self.call.in_tree.children()
        who = f"{function_name(self.bwd)}, the backward rule of {call.name},"
        if not isinstance(result, (tuple, list)) or len(result) != len(subtrees):
            raise TypeError(
                f"{who} must return a tuple with one cotangent per differentiable argument "
                f"({len(subtrees)} in all), got {summary(result)}. For one, write (cotangent,)."
            )
        entries, outline = tree.flatten(tuple(result), lambda x: x is None)
        try:
            groups = outline.flatten_up_to(call.in_tree.unflatten(self.in_avals))
        except ValueError:
            groups = None
        # A bare cotangent may stand for an argument that is one array in a wrapper.
        if groups is None or any(
            x is not None and len(tree.leaves(group)) != 1
            for x, group in zip(entries, groups, strict=True)
        ):
            problem = tree.structure_mismatch(call.in_tree, tree.structure(tuple(result)))
            raise TypeError(f"{who} must return the pytree structure of the arguments: {problem}.")
        leaves = [x for x, group in zip(entries, groups, strict=True) for _ in tree.leaves(group)]

        def describe(position: int) -> str:
            names = positional_names(call.fun, len(call.is_static))
            dynamic = [
                name for name, static in zip(names, call.is_static, strict=True) if not static
            ]
            return f"From {who} the cotangent of {leaf_names(dynamic, subtrees)[position]}"

        return [
            taken_from_rule(x, aval, functools.partial(describe, i), keep_wide=True)
            for i, (x, aval) in enumerate(zip(leaves, self.in_avals, strict=True))
        ]

    def __repr__(self) -> str:
        return function_name(self.bwd)
