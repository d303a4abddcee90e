"""Masking effects, for the lanes of a `vmap` that did not take a branch or have left a loop.

The mask is ordinary data, so a guarded program is batched like any other, and nested masks
compose. A primitive's rule, `guard(mask, operands, params)`, binds its masked form.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.core.effects import STATE
from xlafront._src.core.jaxpr import Jaxpr, jaxprs_in
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.stage import Closure, memoized, stage
from xlafront._src.core.trace import Trace, under
from xlafront._src.values import dtypes
from xlafront._src.values.types import ShapedArray


class GuardTrace(Trace):
    def __init__(self, mask: Any) -> None:
        super().__init__()
        self.mask = mask

    def process(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        if primitive.passes_guard_on and not any(map(needs_guard, jaxprs_in(params))):
            return self.parent.process(primitive, args, params)
        if primitive.guard is not None:
            with under(self.parent):
                return primitive.guard(self.mask, args, params)
        if primitive.effects is not None and primitive.effects(**params) - STATE:
            raise primitive.missing("guard")
        return self.parent.process(primitive, args, params)


def guarded(mask: Any, fun: Callable[..., Any], *args: Any) -> Any:
    """`fun(*args)`, whose effects happen and whose loops run only if `mask` is true."""
    with GuardTrace(mask):
        return fun(*args)


def needs_guard(jaxpr: Jaxpr) -> bool:
    return bool(jaxpr.effects) or any(
        primitive.guard and not primitive.passes_guard_on for primitive in jaxpr.primitives
    )


@memoized
def guard_jaxpr(jaxpr: Jaxpr, vma: frozenset[Any]) -> Closure:
    """(mask, inputs) -> outputs."""
    return stage(
        lambda mask, *args: guarded(mask, Closure(jaxpr), *args),
        [ShapedArray((), dtypes.bool_, False, vma), *jaxpr.in_avals],
    )
