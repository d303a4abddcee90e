"""Tiered compilation: a program's first calls run on NumPy, and it is compiled when they have paid.

Nothing happens in the background, and nothing is timed. The call at which a program is compiled
follows from the program alone.
"""

import contextlib
from collections.abc import Callable, Sequence

from xlafront._src.backend.execute import Executable
from xlafront._src.backend.lower import donations
from xlafront._src.backend.request import Request
from xlafront._src.base.config import override
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.stage import memoized
from xlafront._src.run.host import numpy_is_allowed
from xlafront._src.run.interpreter import COMPILER_START, CannotInterpret, Interpreted, interpret
from xlafront._src.run.numpy_program import on_arrays
from xlafront._src.run.prepare import executable_for, prepare
from xlafront._src.runtime.devices import default_backend
from xlafront._src.transforms.dce import dce
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.forms import Form
from xlafront._src.values.types import ShapedArray

MOST_CALLS = 40
# The calls on NumPy may add this share to the time that a thousand results take without them.
_SHARE, _RESULTS = 0.05, 1000
_XLA_IS_FASTER = 8  # Than NumPy's loops, at best.


class Tiered:
    """Runs a program on NumPy for its first calls, and from then on as `executable`."""

    def __init__(
        self, jaxpr: Jaxpr, forms: Sequence[Form], request: Request, program: Interpreted
    ) -> None:
        self.executable: Executable | None = None
        self._jaxpr, self._forms, self._request = jaxpr, forms, request
        self._on_numpy = on_arrays(jaxpr, program.run)
        self._calls, self._donated = _calls_on_numpy(program), list(donations(jaxpr, request))

    def __call__(self, args: Sequence[ConcreteArray]) -> list[ConcreteArray]:
        if self._calls <= 0:
            if self.executable is None:
                self.executable = Executable(prepare(self._jaxpr, self._forms, self._request))
            return self.executable(args)
        with override(tiered=False):  # What NumPy hands on to XLA is not to come back.
            results = self._on_numpy(args)
        self._calls -= 1
        for position in self._donated:
            args[position].delete()
        return results


def _calls_on_numpy(program: Interpreted) -> int:
    compiling, seconds = COMPILER_START + program.compiling, max(program.seconds, 1e-9)
    if seconds > compiling / 2:
        return 0
    to_spare = _SHARE * (compiling + _RESULTS * program.bulk / _XLA_IS_FASTER)
    return max(1, min(int(min(compiling, to_spare) / seconds), MOST_CALLS))


@memoized
def tiered_program(
    jaxpr: Jaxpr, forms: tuple[Form, ...], request: Request
) -> Callable[[Sequence[ConcreteArray]], list[ConcreteArray]]:
    """What is placed on devices, or has options for XLA, is compiled at once."""
    is_plain = not (any(request.in_shardings) or any(request.out_shardings) or request.options)
    is_here = default_backend() == "cpu" and all(type(form) is ShapedArray for form in forms)
    if is_plain and is_here and numpy_is_allowed():
        pruned, _ = dce(jaxpr, None, (True,) * len(forms))
        # A copy, since a value that is remembered on `jaxpr` must not keep that alive.
        pruned = Jaxpr(pruned.invars, pruned.outvars, pruned.eqns)
        with contextlib.suppress(CannotInterpret):
            if _calls_on_numpy(program := interpret(pruned)):
                return Tiered(pruned, forms, request, program)
    return executable_for(jaxpr, forms, request)
