"""`BuiltIn`, the class of `lax.add_p` and its kin."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any

from xlafront._src.compat.jaxpr.rules import PrimitiveType
from xlafront._src.core.effects import Effects
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.stage import stage
from xlafront._src.values.types import ShapedArray

# From the operands' types and our parameters to JAX's, or to None if JAX's cannot say the same.
Show = Callable[[Sequence[ShapedArray], Params], Params | None]


@dataclasses.dataclass(eq=False, repr=False)
class BuiltIn(PrimitiveType):
    """One of JAX's primitives. It is no part of our IR: binding it calls our function.

    Attributes:
        function: `(*operands, **params)`, with JAX's parameters.
        own: the primitive of ours whose equations are shown as this one, if any. The two are equal.
        unused: the parameters that the view always gives their default.
    """

    name: str
    function: Callable[..., Any]
    own: Primitive | None = None
    show: Show = lambda avals, params: params
    unused: Collection[str] = ()
    multiple_results: bool = False
    call_primitive = map_primitive = ref_primitive = False

    def bind(self, /, *args: Any, **params: Any) -> Any:
        result = self.function(*args, **params)
        return list(result) if self.multiple_results else result

    impl = bind

    def get_bind_params(self, params: Params) -> Params:
        return params

    def abstract_eval(self, /, *avals: ShapedArray, **params: Any) -> tuple[Any, Effects]:
        def flat(*args: Any) -> list[Any]:
            result = self.bind(*args, **params)
            return result if self.multiple_results else [result]

        jaxpr = stage(flat, avals).jaxpr
        return jaxpr.out_avals if self.multiple_results else jaxpr.out_avals[0], jaxpr.effects

    def __eq__(self, other: object) -> bool:
        return other is self or (other is self.own and other is not None)

    def __hash__(self) -> int:
        return id(self) if self.own is None else hash(self.own)

    def __repr__(self) -> str:
        return self.name
