"""Compiling and running whole jaxprs."""

import time
from collections.abc import Sequence
from typing import Any

from xlafront._src.backend import watch
from xlafront._src.backend.eager import is_at_hand, numpy_is_allowed, refuse_tracers, suits_numpy
from xlafront._src.backend.execute import Executable
from xlafront._src.backend.lower import Program, Request, lower_program
from xlafront._src.backend.numpy_program import numpy_program
from xlafront._src.base.aliases import aliased
from xlafront._src.base.config import local
from xlafront._src.base.stats import record
from xlafront._src.core.jaxpr import Jaxpr, jaxprs_in
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.stage import Closure, StagingTrace, memoized, stage_equation
from xlafront._src.optimize.pipeline import optimize
from xlafront._src.transforms.dce import dce
from xlafront._src.values import dtypes
from xlafront._src.values.convert import literal
from xlafront._src.values.devices import default_backend
from xlafront._src.values.sharding import Form
from xlafront._src.values.types import ShapedArray


def prepare(jaxpr: Jaxpr, forms: Sequence[Form], request: Request) -> Program:
    """Simplify and lower a jaxpr that touches no refs."""
    start = time.perf_counter()
    jaxpr, _ = dce(jaxpr, None, (True,) * len(jaxpr.invars))
    program = lower_program(jaxpr, forms, request, optimize if local.settings.rewrites else None)
    record("lower", request.name, start, jaxpr.in_avals)
    return program


@memoized
def compile_jaxpr(jaxpr: Jaxpr, forms: tuple[Form, ...], request: Request) -> Any:
    """A function from a list of operands of these forms to the results."""
    if local.settings.watches_values:
        return watch.program(jaxpr, forms, request)
    return Executable(prepare(jaxpr, forms, request))


def without_refs(args: Sequence[Any]) -> list[Any]:
    """Compiled code only passes refs along, so any scalar can stand in for one."""
    return [literal(False, dtypes.bool_) if x.aval.kind == "r" else x for x in args]


def run_compiled(jaxpr: Jaxpr, args: Sequence[Any], request: Request) -> list[Any]:
    """Run a jaxpr on concrete operands, on XLA."""
    refuse_tracers(args)
    args = without_refs(args)
    return compile_jaxpr(jaxpr, tuple([x._form for x in args]), request)(args)


@memoized
def fits_numpy(jaxpr: Jaxpr) -> bool:
    """Whether running it one equation at a time compiles nothing."""
    if local.settings.watches_values:  # A NaN that it discards by itself is no error.
        return False
    return numpy_is_allowed() and all(
        (
            all(map(fits_numpy, eqn.params.get("branches") or [eqn.params["jaxpr"]]))
            if eqn.primitive.name in ("cond", "custom_call", "checkpoint")
            else not eqn.primitive.higher_order
            and (eqn.primitive.numpy or eqn.primitive.expand or eqn.primitive.impl) is not None
        )
        and all(suits_numpy(atom.aval) for atom in (*eqn.invars, *eqn.outvars))
        for eqn in jaxpr.eqns
    )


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


@memoized
def _single_equation(_: Jaxpr, primitive: Primitive, avals: Any, params: Any) -> Jaxpr:
    return stage_equation(primitive, avals, dict(params)).jaxpr


def run_equation(
    primitive: Primitive, args: Sequence[Any], params: Params, out_shardings: tuple[Any, ...] = ()
) -> list[Any]:
    """Run one higher-order operation on XLA."""
    avals = tuple([x.aval for x in args])
    jaxpr = _single_equation(next(jaxprs_in(params)), primitive, avals, tuple(params.items()))
    return run_compiled(jaxpr, args, Request(primitive.name, out_shardings=out_shardings))
