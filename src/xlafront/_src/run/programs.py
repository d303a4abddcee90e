"""Running whole jaxprs: on NumPy if they are small, and otherwise compiled."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.backend.request import Request
from xlafront._src.base.config import local
from xlafront._src.control.call import jit_p
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.primitive import Holds
from xlafront._src.core.stage import Closure, StagingTrace, memoized
from xlafront._src.run.host import is_at_hand, numpy_is_allowed, suits_numpy
from xlafront._src.run.nans import watch_program
from xlafront._src.run.numpy_program import numpy_program
from xlafront._src.run.prepare import executable_for, refuse_tracers, without_refs
from xlafront._src.run.tiers import tiered_program
from xlafront._src.runtime.devices import default_backend
from xlafront._src.values.aliases import aliased
from xlafront._src.values.sharding import Form
from xlafront._src.values.types import ShapedArray


def compile_jaxpr(
    jaxpr: Jaxpr, forms: tuple[Form, ...], request: Request
) -> Callable[[Sequence[Any]], list[Any]]:
    """A function from a list of operands of these forms to the results."""
    if local.settings.watches_values:
        return watch_program(jaxpr, forms, request)
    make = tiered_program if local.settings.tiered else executable_for
    return make(jaxpr, forms, request)


def run_compiled(jaxpr: Jaxpr, args: Sequence[Any], request: Request) -> list[Any]:
    """Run a jaxpr on concrete operands, on XLA."""
    refuse_tracers(args)
    args = without_refs(args)
    return compile_jaxpr(jaxpr, tuple([x._form for x in args]), request)(args)


@memoized
def fits_numpy(jaxpr: Jaxpr) -> bool:
    """Whether running it one equation at a time compiles nothing."""
    # Under debug_nans each eager operation is checked, so a NaN that the program later discards
    # would raise. Compiled, only its results are checked.
    if local.settings.watches_values:
        return False
    return numpy_is_allowed() and all(map(_runs_on_numpy, jaxpr.eqns))


def _runs_on_numpy(eqn: Eqn) -> bool:
    primitive = eqn.primitive
    if not all(suits_numpy(atom.aval) for atom in (*eqn.invars, *eqn.outvars)):
        return False
    if primitive.holds in (Holds.CALL, Holds.BRANCHES):
        return primitive is not jit_p and all(map(fits_numpy, eqn.bodies))
    return not primitive.holds and bool(primitive.numpy or primitive.expand or primitive.impl)


def evaluates_eagerly() -> bool:
    """Whether operations on primal values run now: no enclosing trace is staging them."""
    trace = local.trace
    while trace is not None and type(trace) is not StagingTrace:
        trace = trace.parent
    return trace is None


def cheap_runner(jaxpr: Jaxpr, forms: tuple[Form, ...], name: str) -> Any:
    """`run_cheaply` for a jaxpr that will be run often, on operands of these forms."""
    if not fits_numpy(jaxpr) or jaxpr.effects or not all(type(x) is ShapedArray for x in forms):
        return lambda args: run_cheaply(jaxpr, args, name)
    on_host = numpy_program(jaxpr)
    if default_backend() == "cpu":
        return on_host
    request = Request(name)
    return lambda args: (
        on_host(args) if all(map(is_at_hand, args)) else run_compiled(jaxpr, args, request)
    )


def run_cheaply(jaxpr: Jaxpr, args: Sequence[Any], name: str) -> list[Any]:
    """Run a jaxpr on NumPy if it is small, and otherwise as one executable."""
    if fits_numpy(jaxpr) and all(map(is_at_hand, args)):
        return aliased(Closure(jaxpr)(*args))
    return run_compiled(jaxpr, args, Request(name))
