"""One trace for many shapes: the option `symbolic_shapes` of `jit`."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.control.custom_rule import custom_call_p, custom_lin_p
from xlafront._src.core.sizes import specialize
from xlafront._src.core.stage import Closure, memoized
from xlafront._src.values import tree
from xlafront._src.values.sizes.dims import SymbolicScope
from xlafront._src.values.sizes.solving import plan_for, solve
from xlafront._src.values.sizes.specs import symbolic_shape
from xlafront._src.values.tilings import tiling_for
from xlafront._src.values.types import ShapedArray, with_tiling

Staged = tuple[Closure, Any]  # With the structure of the result.


class SymbolicShapes:
    """Which axes of a jitted function's positional arguments are symbolic."""

    def __init__(self, specs: Any, constraints: Sequence[str]) -> None:
        self.specs, self.scope = specs, SymbolicScope(constraints)

    def _general(self, in_tree: Any, avals: Sequence[ShapedArray], name: str) -> list[ShapedArray]:
        prefix = tuple(self.specs) if isinstance(self.specs, list) else self.specs
        specs = tree.broadcast_prefix((prefix, None), in_tree, f"symbolic_shapes of {name}")

        def general(aval: ShapedArray, spec: str | None) -> ShapedArray:
            if spec is None:
                return aval
            shape = symbolic_shape(spec, scope=self.scope, like=aval.shape)
            if aval.tiling and tiling_for(*aval.tiling, shape) != aval.tiling:
                raise ValueError(
                    f"The symbolic shape {spec!r} of {name} does not divide as {aval} is split. "
                    "Write such a size as a multiple of its number of blocks, as in '4*b'."
                )
            return with_tiling(aval.update(shape), aval.tiling)

        return list(map(general, avals, specs))

    def stage(
        self,
        trace: Callable[[Sequence[ShapedArray]], Staged],
        in_tree: Any,
        avals: Sequence[ShapedArray],
        name: str,
        names: Callable[[], Sequence[str]],
        is_final: bool,
    ) -> Staged:
        """The function at `avals`, by way of its trace at the symbolic types.

        Unless `is_final`, it may yet be differentiated. A custom rule that closed over a symbolic
        size would then meet arrays that have none, so a function with such rules is traced afresh.
        """
        general = self._general(in_tree, avals, name)
        values = solve(plan_for([x.shape for x in general]), [x.shape for x in avals], names)
        (jaxpr, consts), out_tree = trace(general)
        if not is_final and jaxpr.primitives & {custom_call_p, custom_lin_p}:
            return trace(avals)
        return Closure(_specialized(jaxpr, tuple(values.items())), consts), out_tree


_specialized = memoized(lambda jaxpr, values: specialize(jaxpr, dict(values)))
