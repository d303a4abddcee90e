"""`custom_jvp` and `stop_gradient`."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from xlafront._src.api.derivatives.custom_function import (
    CustomFunction,
    Invocation,
    shown_to_rule,
    taken_from_rule,
)
from xlafront._src.base.generics import P, R, T
from xlafront._src.core.primitive import Zero
from xlafront._src.core.trace import Tracer
from xlafront._src.ops.pointwise.elementwise import add_tangents, stop_gradient_p
from xlafront._src.values import tree
from xlafront._src.values.aliases import aliased
from xlafront._src.values.convert import as_array, typeof
from xlafront._src.values.types import tangent_type

Rule = TypeVar("Rule", bound=Callable[..., Any])


class custom_jvp(CustomFunction[P, R]):
    """Give a function a derivative rule of its own. Reverse mode transposes that rule.

    The function and its rule may close over traced values, but not over one that is being
    differentiated.

    Args:
        fun: the function. Give it a rule with `defjvp` or `defjvps`.
        nondiff_argnums, nondiff_argnames: arguments that are not differentiated, and may be any
            Python value. The rule gets them first.

    Example:
        >>> @xf.custom_jvp
        ... def straight_through(x):
        ...     return xnp.round(x)
        >>> @straight_through.defjvp
        ... def rule(primals, tangents):
        ...     return straight_through(*primals), tangents[0]
        >>> print(*xf.value_and_grad(straight_through)(1.7))
        2.0 1.0
    """

    kind = "custom_jvp"
    jvp: Any = None

    def defjvp(self, jvp: Rule, symbolic_zeros: bool = False) -> Rule:
        """Set the rule: `jvp(*nondiff_args, primals, tangents) -> (result, tangent)`.

        With `symbolic_zeros`, a tangent that is known to be zero arrives as a `SymbolicZero`.
        """
        self.jvp, self.symbolic_zeros = jvp, symbolic_zeros
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """Set one rule per argument: `(tangent, result, *primals)`, or None for no derivative."""
        if self.nondiff_argnums:
            raise TypeError("defjvps cannot be combined with nondiff_argnums. Use defjvp.")

        def rule(primals: Any, tangents: Any) -> Any:
            out = cast("Callable[..., R]", self)(*primals)
            total = tree.tree_map(lambda x: zero_from_primal(x, True), out)
            for partial, tangent in zip(jvps, tangents, strict=False):
                leaves = tree.leaves(tangent)
                if partial is not None and not all(type(t) is Zero for t in leaves):
                    tangent = tree.tree_map(lambda t: shown_to_rule(t, False), tangent)
                    term = tree.tree_map(as_array, partial(tangent, out, *primals))
                    total = tree.tree_map(add_tangents, total, term)
            return out, total

        self.defjvp(rule, symbolic_zeros=True)

    def _rules(self) -> tuple[Any, ...]:
        return (self.jvp,)

    def _differentiate(self, call: Invocation, primals: Any, tangents: Any) -> Any:
        shown = [shown_to_rule(t, self.symbolic_zeros) for t in tangents]
        unflatten = call.in_tree.unflatten
        result = call.run_rule(self.jvp, *call.statics, unflatten(primals), unflatten(shown))
        outs, out_tangents = call.pair_from(self.jvp, result, "tangent")
        leaves, treedef = tree.flatten(out_tangents)
        if treedef != call.out_tree:
            raise TypeError(
                f"The custom_jvp rule of {call.name} must return a result and a tangent with the "
                f"same pytree structure: {tree.structure_mismatch(call.out_tree, treedef)}."
            )
        describe = lambda i: (
            lambda: f"The tangent{tree.leaf_paths(treedef)[i]} from the rule of {call.name}"
        )
        pairs = enumerate(zip(leaves, outs, strict=True))
        return outs, [taken_from_rule(t, x.aval, describe(i)) for i, (t, x) in pairs]


def zero_from_primal(val: Any, symbolic_zeros: bool = False) -> Any:
    """Zero tangents for the pytree `val`: arrays, or with `symbolic_zeros`, `SymbolicZero`s."""
    zero = lambda x: shown_to_rule(Zero(tangent_type(typeof(x))), symbolic_zeros)
    return tree.tree_map(zero, val)


def stop_gradient(x: T) -> T:
    """Treat values as constants when differentiating.

    Args:
        x: any pytree.

    Returns:
        The same values, whose derivative is zero.

    Example:
        >>> print(xf.grad(lambda x: x * xf.lax.stop_gradient(x))(3.0))
        3.0
    """
    stops = lambda leaf: isinstance(leaf, Tracer) and leaf.aval.kind in "fc"
    return tree.tree_map(lambda v: stop_gradient_p.bind(v) if stops(v) else aliased(v), x)
