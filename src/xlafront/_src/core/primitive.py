"""`Primitive`: one operation with all its rules."""

import enum
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.base.caches import Cache
from xlafront._src.base.config import local
from xlafront._src.core.tiling_rules import (
    TilingRule,
    by_broadcasting,
    by_position,
    refuse_if_strict,
    tiled,
)
from xlafront._src.values.array import SMALL
from xlafront._src.values.memories import DEVICE
from xlafront._src.values.types import ShapedArray

Rule = Callable[..., Any]
Params = dict[str, Any]

# Values of `numpy_limit`. Handing an array to XLA's threads and back takes as long as NumPy needs
# for one pass over this many elements. With more, XLA wins by using several cores.
ONE_PASS = 1 << 18
FEW_PASSES = 1 << 16  # For a rule that makes several passes, or a vectorized `exp` and its kin.
ONE_BY_ONE = 1 << 12  # For a rule that calls the C library on each element.


class Zero:
    """A tangent or cotangent that is known to be zero."""

    __slots__ = ("aval",)

    def __init__(self, aval: ShapedArray) -> None:
        self.aval = aval

    shape = property(lambda self: self.aval.shape)
    dtype = property(lambda self: self.aval.dtype)
    ndim = property(lambda self: self.aval.ndim)
    size = property(lambda self: self.aval.size)

    def __repr__(self) -> str:
        return f"Zero({self.aval})"


class UndefinedPrimal:
    """In a transpose rule, an operand in which the equation is linear.

    With `wants_mask`, it matters which elements of its cotangent are surely zero.
    """

    __slots__ = ("aval", "wants_mask")

    def __init__(self, aval: ShapedArray, wants_mask: bool = False) -> None:
        self.aval, self.wants_mask = aval, wants_mask

    def __repr__(self) -> str:
        return f"UndefinedPrimal({self.aval})"


def is_undefined_primal(x: Any) -> bool:
    return type(x) is UndefinedPrimal


# In `partials`: the operation is linear in this operand, so apply it to the tangent instead.
LINEAR: Any = object()

_inferred: Cache[Any, Any] = Cache(16384)
known_type = _inferred.get


class Holds(enum.Enum):
    """What an operation does with the jaxprs among its parameters, its bodies."""

    CALL = "means its `jaxpr`"
    BRANCHES = "runs the one of its `branches` that its first operand picks"
    LOOP = "repeats its `jaxpr`, with `num_consts` operands fixed and `num_carry` carried"
    REGION = "runs its `jaxpr` once for each device or lane"
    SCALAR_FUNCTION = "combines elements by its `jaxpr`"
    DEFINITION = "computes its `definition`, but is a library's operation, with rules of its own"


class Primitive:
    """An operation of the IR. Parameters are hashable; operands are arrays, never Python scalars.

    With `multiple_results`, every result, tangent, cotangent and batch axis below is a list.

    Args:
        infer: `(*types, **params)`, the result's type. It raises on operands that do not fit.
            Variance over mesh axes and the memory are added to it, unless `sets_variance`.
        tiling: how explicit mesh axes split the result; see `tiling_rules.py`. With
            `sets_variance`, the default is to take what `infer` says.
        retypes: its result's tiling replaces its operand's, which then constrains nothing.
        numpy: `(*ndarrays, **params)`, evaluation on the host with XLA's semantics.
        numpy_limit: the most elements at which `numpy` beats a call of XLA on a CPU, or a rule
            `(*types, **params)` for that. By default `ONE_PASS` if `cheap`, and otherwise `SMALL`.
        exact: on real numbers NumPy and XLA give the same bits, as IEEE 754 defines them. It
            follows from `cheap`.
        exact_steps: `(*arrays, **params)`, what `numpy` does with float32, in `exact` operations.
        reads_little: `numpy` costs in proportion to its result, however large the operands.
        impl: `(*arrays, **params)`, replaces eager evaluation altogether.
        holds: required if its parameters hold jaxprs. It also decides how it is run eagerly.
        opaque: its parameters hold users' functions or large data, so no cache may keep them.
        cheap: XLA would rather repeat it than store its result.
        cost: `(*types, **params)`, roughly its arithmetic per element of the result; by default 1.
        placement: `(**params)`, the sharding or mesh that it wants the program to run on, if any.
        lower: `(emitter, result_type, *values, **params)`, emits StableHLO.
        expand: `(*arrays, **params)`, the operation in terms of others. It stands in for
            `lower`, `numpy`, `jvp` and `batch` where those are missing.
        partials: per operand, `(tangent, result, *operands, **params)`, its share of the
            result's tangent, which may still need broadcasting; or `LINEAR`; or None for zero.
        linear: the operation is jointly linear in all its inexact operands.
        jvp: `(primals, tangents, **params) -> (result, tangent)`, where the two above do not fit.
        transpose: `(cotangent, *operands, **params)`, a cotangent or None per operand. An
            elementwise rule leaves it at the result's shape.
        batch: `(operands, axes, **params) -> (result, axis)`; an axis of None is unbatched.
        elementwise: each result element depends on the matching elements of the broadcast
            operands. It brings a batching rule.
        effects: `(**params)`, the set of effects.
        guard: `(mask, operands, params)`, the operation with its effects only where `mask` holds.
        passes_guard_on: `guard` does nothing but guard the jaxprs among the parameters.
        on_jvp, on_batch: `(trace, operands, params)` take over from that trace, and run even
            when it owns no operand.
        named_axes: `(**params)`, the named axes that the operation communicates over.
        split, dce, replay: the rules of those that hold jaxprs; see the pass of the same name.
        takes_masks: `transpose` accepts masked cotangents; see `transforms/masks`.
        slicewise: `(*types, **params) -> (count, axes)`. It is linear in its last `count` operands,
            and along `axes` a slice of a result depends only on their matching slices.
        users_transpose: `(**params)`, whether `transpose` calls a user's rule, which may use refs
            and make something of zero cotangents.
    """

    def __init__(
        self,
        name: str,
        *,
        infer: Rule | None = None,
        multiple_results: bool = False,
        tiling: TilingRule | None = None,
        retypes: bool = False,
        numpy: Rule | None = None,
        numpy_limit: float | Rule | None = None,
        exact: bool = False,
        exact_steps: Rule | None = None,
        reads_little: bool = False,
        impl: Rule | None = None,
        holds: Holds | None = None,
        opaque: bool = False,
        cheap: bool = False,
        cost: Rule | None = None,
        placement: Rule | None = None,
        lower: Rule | None = None,
        expand: Rule | None = None,
        partials: Sequence[Any] | None = None,
        linear: bool = False,
        jvp: Rule | None = None,
        transpose: Rule | None = None,
        batch: Rule | None = None,
        elementwise: bool = False,
        effects: Rule | None = None,
        guard: Rule | None = None,
        passes_guard_on: bool = False,
        on_jvp: Rule | None = None,
        on_batch: Rule | None = None,
        named_axes: Rule | None = None,
        split: Rule | None = None,
        dce: Rule | None = None,
        replay: Rule | None = None,
        sets_variance: bool = False,
        takes_refs: bool = False,
        takes_masks: bool = False,
        slicewise: Rule | None = None,
        users_transpose: Rule | None = None,
    ) -> None:
        self.name, self.infer, self.multiple_results = name, infer, multiple_results
        self.numpy, self.reads_little, self.impl = numpy, reads_little, impl
        self.numpy_limit = numpy_limit or (ONE_PASS if cheap else SMALL)
        self.exact, self.exact_steps = exact or cheap, exact_steps
        self.lower, self.expand = lower, expand
        self.partials, self.linear, self.jvp, self.transpose = partials, linear, jvp, transpose
        self.batch, self.elementwise = batch, elementwise
        self.effects, self.guard, self.passes_guard_on = effects, guard, passes_guard_on
        self.on_jvp, self.on_batch, self.named_axes = on_jvp, on_batch, named_axes
        self.split, self.dce, self.replay = split, dce, replay
        self.holds, self.opaque = holds, opaque or holds is not None
        self.cheap, self.cost, self.placement = cheap, cost, placement
        self.sets_variance = sets_variance or holds is not None
        default = None if self.sets_variance else by_broadcasting if elementwise else by_position
        self.tiling, self.retypes = tiling or default, retypes
        self.takes_masks, self.users_transpose = takes_masks, users_transpose
        self.takes_refs, self.slicewise = takes_refs or holds is not None, slicewise

    @property
    def higher_order(self) -> bool:
        """For libraries' interpreters: whether its parameters hold jaxprs."""
        return self.holds is not None

    def bind(self, *args: Any, **params: Any) -> Any:
        """Apply the operation under the current trace."""
        return local.trace.process(self, args, params)

    def listed(self, result: Any) -> list[Any]:
        """What a rule gave for its result, as a list with an item for each."""
        return list(result) if self.multiple_results else [result]

    def packed(self, results: Sequence[Any]) -> Any:
        """The inverse of `listed`."""
        return list(results) if self.multiple_results else results[0]

    def result_type(self, avals: Sequence[ShapedArray], params: Params) -> Any:
        """`infer`, memoised unless the parameters are opaque."""
        key = None if self.opaque else (self, *avals, *params.items())
        if key and (result := _inferred.get(key)):
            return result
        result = self._infer(avals, params)
        if self.tiling and any(aval.tiling for aval in avals):
            found = [tiled(self.tiling, out, avals, params) for out in self.listed(result)]
            result = self.packed([out for out, _ in found])
            if not all(is_clear for _, is_clear in found):
                operands = " and ".join(map(str, avals))
                refuse_if_strict(lambda: f"The sharding of {self} of {operands} is ambiguous.")
                return result  # Not kept, since the option may change.
        return _inferred.put(key, result) if key else result

    def judge_shardings(self, args: Sequence[Any], params: Params) -> None:
        """A transformation calls this before its rule, in which nothing is judged."""
        if local.settings.strict_shardings and self.tiling:
            self.result_type([x.aval for x in args], params)

    def _infer(self, avals: Sequence[ShapedArray], params: Params) -> Any:
        if self.infer is None:
            raise self.missing("type")
        if not self.takes_refs and any(aval.kind == "r" for aval in avals):
            raise TypeError(f"{self.name} takes arrays, but got a Ref. Read it first: ref[...].")
        result = self.infer(*avals, **params)
        if self.sets_variance or not any(aval.vma or aval.memory != DEVICE for aval in avals):
            return result
        vma = frozenset().union(*(aval.vma for aval in avals))
        # Work on the host's arrays stays there. Scalars, such as indices, have no say.
        memories = {aval.memory for aval in avals if aval.ndim} or {avals[0].memory}
        memory = memories.pop() if len(memories) == 1 else DEVICE
        return self.packed([aval.update(vma=vma, memory=memory) for aval in self.listed(result)])

    def missing(self, rule: str) -> NotImplementedError:
        return NotImplementedError(f"The primitive {self.name} has no {rule} rule.")

    def __repr__(self) -> str:
        return self.name
