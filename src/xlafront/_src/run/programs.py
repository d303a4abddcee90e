"""Running whole jaxprs: on NumPy if they are small, and otherwise compiled."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.backend.request import Request
from xlafront._src.base.caches import Cache
from xlafront._src.base.config import local
from xlafront._src.control.call import jit_p
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.primitive import Holds
from xlafront._src.core.stage import Closure, memoized
from xlafront._src.core.structure import structure_of
from xlafront._src.run.host import is_at_hand, numpy_is_allowed, numpy_limit, suits_numpy
from xlafront._src.run.nans import watch_program
from xlafront._src.run.prepare import executable_for, refuse_tracers, without_refs
from xlafront._src.run.tiers import tiered_program
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import SMALL
from xlafront._src.values.forms import Form

_by_structure: Cache[Any, Callable[[Sequence[Any]], list[Any]]] = Cache(128)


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


def run_retraced(jaxpr: Jaxpr, args: Sequence[Any], request: Request) -> list[Any]:
    """`run_compiled` for a jaxpr that is traced anew for each call, as an eager loop's body is."""
    structure = structure_of(jaxpr)
    if structure is None or local.settings.watches_values:  # A check names the lines of this trace.
        return run_compiled(jaxpr, args, request)
    refuse_tracers(args)
    args = without_refs(args)
    forms = tuple([x._form for x in args])
    run = _by_structure.get(key := (structure, local.settings, forms, request))
    return (run or _by_structure.put(key, compile_jaxpr(jaxpr, forms, request)))(args)


@memoized
def fits_numpy(jaxpr: Jaxpr, only_small: bool = True) -> bool:
    """Whether each of its equations can run on NumPy, and is small enough.

    With `only_small`, no value may be larger than `SMALL`: beyond that, a fused program wins.
    """
    # Under debug_nans each eager operation is checked, so a NaN that the program later discards
    # would raise. Compiled, only its results are checked.
    if local.settings.watches_values:
        return False
    return numpy_is_allowed() and all(_runs_on_numpy(eqn, only_small) for eqn in jaxpr.eqns)


def limit_of(eqn: Eqn) -> float:
    operands, results = [x.aval for x in eqn.invars], [x.aval for x in eqn.outvars]
    return numpy_limit(eqn.primitive, operands, results, eqn.params)


def _runs_on_numpy(eqn: Eqn, only_small: bool) -> bool:
    primitive, limit = eqn.primitive, SMALL if only_small else max(SMALL, limit_of(eqn))
    if not all(suits_numpy(atom.aval, limit) for atom in (*eqn.invars, *eqn.outvars)):
        return False
    if primitive.holds in (Holds.CALL, Holds.BRANCHES):
        return primitive is not jit_p and all(map(fits_numpy, eqn.bodies))
    return not primitive.holds and bool(primitive.numpy or primitive.expand or primitive.impl)


def run_cheaply(jaxpr: Jaxpr, args: Sequence[Any], name: str) -> list[Any]:
    """Run a jaxpr on NumPy if it is small, and otherwise as one executable."""
    if fits_numpy(jaxpr) and all(map(is_at_hand, args)):
        return aliased(Closure(jaxpr)(*args))
    return run_retraced(jaxpr, args, Request(name))
