"""Tracing a user's loop body until the types of its carry settle."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xlafront._src.api.trees import argument_names, flatten_operands
from xlafront._src.base.source import function_name
from xlafront._src.core.tiling_rules import joined, refuse_if_strict
from xlafront._src.ops.parallel.transfers import retype
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.values import dtypes, tree
from xlafront._src.values.types import ShapedArray

T = TypeVar("T")


def promoted(aval: ShapedArray, other: ShapedArray) -> ShapedArray:
    """`aval`, after it has met `other` as a weakly typed value would."""
    if aval.weak_type and aval.dtype != other.dtype and other.kind in "iufc":
        dtype, weak = dtypes.join((aval.dtype, True), (other.dtype, other.weak_type))
        return aval.update(dtype=dtype, weak_type=weak)
    return aval


def _with_tiling_of(aval: ShapedArray, returned: ShapedArray) -> ShapedArray:
    """A carry that starts whole is split as the body splits it."""
    if aval.tiling == returned.tiling or aval.shape != returned.shape:
        return aval
    refuse_if_strict(lambda: f"A loop's carry comes in as {aval} and goes out as {returned}.")
    return joined(aval, returned)


class Carry:
    """The carry of one loop."""

    def __init__(self, loop: str, body: Callable[..., Any], init: Any) -> None:
        self.loop, self.body = loop, body
        self.initial, self.tree = flatten_operands(init, f"In {loop}, the initial carry")
        self.avals = [x.aval for x in self.initial]
        self.returned = self.avals
        if any(aval.kind == "r" for aval in self.avals):
            raise TypeError(f"A Ref cannot be carried by {loop}. Let the body close over it.")

    def names(self, *others: Any) -> list[str]:
        """What the body calls the leaves of the carry, and of further arguments' treedefs."""
        own = self.tree.children() if self.loop == "fori_loop" else [self.tree]  # (i, value)
        arguments = others if self.loop == "map" else [*own, *others]
        return argument_names(self.body, tree.tuple_structure(arguments))

    def flatten_result(self, carry: Any) -> list[Any]:
        """The leaves of the carry that the body returned. Weak scalars take the carry's dtype."""
        name = function_name(self.body)
        leaves, treedef = flatten_operands(carry, f"The carry that {name} returns")
        if treedef != self.tree:
            raise TypeError(
                f"The carry input and carry output of {name}, the body of {self.loop}, must have "
                f"the same pytree structure: {tree.structure_mismatch(self.tree, treedef)}. "
                "Return every part of the carry, changed or not."
            )
        for i, (x, aval) in enumerate(zip(leaves, self.avals, strict=True)):
            if x.dtype != aval.dtype and promoted(x.aval, aval).dtype == aval.dtype:
                leaves[i] = convert(x, aval.dtype, aval.weak_type)
        self.returned = [x.aval for x in leaves]
        return leaves

    def settle(self, trace: Callable[[Sequence[ShapedArray]], tuple[T, frozenset[Any]]]) -> T:
        """Trace until the carry keeps its types, and convert the initial values to them.

        `trace(types)` returns its result, and mesh axes along which the whole carry varies.
        """
        while True:
            result, vma = trace(self.avals)
            pairs = list(zip(self.avals, self.returned, strict=True))
            grown = [promoted(a, out).update(vma=a.vma | out.vma | vma) for a, out in pairs]
            grown = list(map(_with_tiling_of, grown, self.returned))
            if grown == self.avals:
                break
            self.avals = grown
        wrong = [i for i, (aval, out) in enumerate(pairs) if not aval.matches(out)]
        if wrong:
            raise self._mismatch(wrong)
        self.initial = [
            retype(convert(x, aval.dtype, aval.weak_type), aval.tiling)
            for x, aval in zip(self.initial, self.avals, strict=True)
        ]
        return result

    def _mismatch(self, wrong: Sequence[int]) -> TypeError:
        names = self.names()
        found = [
            f"{names[i]} comes in as {self.avals[i]} and goes out as {self.returned[i]}"
            for i in wrong[:3]
        ]
        more = f"; and {len(wrong) - 3} more" if len(wrong) > 3 else ""
        return TypeError(
            f"The carry input and carry output of {function_name(self.body)}, the body of "
            f"{self.loop}, must have equal types, but {'; '.join(found)}{more}. Give the initial "
            "value the shape and dtype that the body returns."
        )
