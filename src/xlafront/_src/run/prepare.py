"""From a jaxpr to an executable, with the rewrites that suit its platform."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.execute import Executable
from xlafront._src.backend.lower import Program, lower_program
from xlafront._src.backend.placement import Placement, place_program
from xlafront._src.backend.request import Request
from xlafront._src.base.config import ever_used, local
from xlafront._src.base.stats import record
from xlafront._src.base.xla_metadata import has_attributes
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.stage import memoized
from xlafront._src.core.trace import Tracer, leaked
from xlafront._src.optimize.allowance import Allowance
from xlafront._src.optimize.cpu.tuning import tuned_options
from xlafront._src.optimize.key_halves import move_keys_by_halves
from xlafront._src.optimize.pipeline import optimize, optimize_for_accelerator
from xlafront._src.optimize.targets import is_rewritten, target_for
from xlafront._src.transforms.dce import dce
from xlafront._src.values import dtypes
from xlafront._src.values.convert import literal
from xlafront._src.values.forms import Form


def prepare(jaxpr: Jaxpr, forms: Sequence[Form], request: Request) -> Program:
    """Simplify, rewrite and lower a jaxpr that touches no refs."""
    start = time.perf_counter()
    jaxpr, _ = dce(jaxpr, None, (True,) * len(jaxpr.invars))
    placement = place_program(jaxpr, forms, request)
    rewritten, allowance = jaxpr, Allowance.of(jaxpr)
    if local.settings.rewrites and not has_xla_metadata(jaxpr):
        if placement.platform != "cpu":
            rewritten = optimize_for_accelerator(jaxpr, placement)
        elif len(placement.devices) == 1:
            rewritten, allowance = optimize(jaxpr)
    program = _lower(rewritten, request, placement, allowance)
    record("lower", request.name, start, jaxpr.in_avals)
    return dataclasses.replace(program, jaxpr=jaxpr)


def has_xla_metadata(jaxpr: Jaxpr) -> bool:
    """The rewrites would give merged operations the attributes of just one of them."""
    return ever_used.xla_metadata and any(
        (eqn.source is not None and has_attributes(eqn.source[2]))
        or any(map(has_xla_metadata, eqn.bodies))
        for eqn in jaxpr.eqns
    )


def lower_operation(jaxpr: Jaxpr, forms: Sequence[Form], request: Request) -> Program:
    """`prepare` for a single operation that holds no jaxpr, where there is nothing to simplify."""
    return _lower(jaxpr, request, place_program(jaxpr, forms, request), Allowance.of(jaxpr))


def _lower(jaxpr: Jaxpr, request: Request, placement: Placement, allowance: Allowance) -> Program:
    if len(placement.devices) > 1:
        jaxpr = move_keys_by_halves(jaxpr)
    target = target_for(placement.platform, len(placement.devices), allowance)
    program = lower_program(jaxpr, request, placement, target)
    if is_rewritten(placement.platform):
        program.tuning = tuned_options(program.code)
    return program


@memoized
def executable_for(jaxpr: Jaxpr, forms: tuple[Form, ...], request: Request) -> Executable:
    return Executable(prepare(jaxpr, forms, request))


def refuse_tracers(args: Sequence[Any]) -> None:
    for x in args:
        if isinstance(x, Tracer):
            raise leaked(x)


def without_refs(args: Sequence[Any]) -> list[Any]:
    """Compiled code only passes refs along, so any scalar can stand in for one."""
    return [literal(False, dtypes.bool_) if x.aval.kind == "r" else x for x in args]
