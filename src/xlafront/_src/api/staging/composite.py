"""Library functions of many operations, traced once per signature."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from xlafront._src.api.staging.jit import Call, Jitted
from xlafront._src.backend.request import Request
from xlafront._src.base.config import local
from xlafront._src.base.source import LIBRARY, user_source
from xlafront._src.control.call import call
from xlafront._src.core.stage import Closure, eval_jaxpr, evaluates_eagerly
from xlafront._src.run.hot import cheap_runner
from xlafront._src.run.programs import fits_numpy
from xlafront._src.runtime.devices import default_backend
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.exports import library_function

F = TypeVar("F", bound=Callable[..., Any])
_SPLICE_LIMIT = 24  # A composite with more equations stays a call, and shares its derivatives.


def _as_static(x: Any) -> Any:
    """A known scalar array, such as an axis, as the Python number that can be part of a key."""
    return x.item() if isinstance(x, (ConcreteArray, np.ndarray)) and not x.ndim else x


class _Composite(Jitted):
    _source, _reports = LIBRARY, False
    _same_bits = _discards = False

    def _parse(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        try:
            return super()._parse(args, kwargs)
        except ValueError:  # A static argument is not hashable.
            numbers, names = self._static
            args = [_as_static(x) if i in numbers else x for i, x in enumerate(args)]
            kwargs = {name: _as_static(x) if name in names else x for name, x in kwargs.items()}
        return super()._parse(args, kwargs)

    def _bind(self, closure: Closure, operands: Sequence[Any]) -> list[Any]:
        jaxpr, consts = closure
        if self._discards and local.settings.checks_operations:
            splices = False
        elif len(jaxpr.eqns) > _SPLICE_LIMIT:
            # An accelerator would compile each equation, if the operands turned out to be there.
            splices = evaluates_eagerly() and fits_numpy(jaxpr) and default_backend() == "cpu"
        else:  # Checked one operation at a time, it would raise for NaNs that it discards.
            splices = not (local.settings.watches_values and evaluates_eagerly())
        if splices:
            return eval_jaxpr(jaxpr, [*consts, *operands], None, local.source or user_source())
        return call(closure, operands, self._name)

    def _compile(self, closure: Closure, forms: tuple[Any, ...], request: Request) -> Any:
        return cheap_runner(closure.jaxpr, forms, self._name, self._same_bits)


def composite(
    *static_argnames: str, same_bits: bool = False, discards: bool = False
) -> Callable[[F], F]:
    """Decorator for library functions of many operations, which are traced once per signature.

    Unlike `jit`, small eager calls run on NumPy until they are hot, and short bodies are spliced
    into their caller. Python scalars arrive as weakly typed arrays. With `same_bits`, as samplers
    need, a hot call gives the very result of a cold one. With `discards`, the function computes
    NaNs or indices out of range on purpose, so `checkify` must see it as one call.
    """

    def decorate(fun: F) -> F:
        function = _Composite(library_function(fun), static_argnames=static_argnames)
        function._same_bits, function._discards = same_bits, discards
        return cast(F, function)

    return decorate
