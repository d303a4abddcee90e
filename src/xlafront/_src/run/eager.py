"""The eval trace, at the root of every thread: small operations on NumPy, the rest on XLA."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.execute import Executable
from xlafront._src.backend.request import Request
from xlafront._src.base.caches import Cache
from xlafront._src.base.config import ThreadState, local, override
from xlafront._src.base.strictness import as_rule
from xlafront._src.base.tracebacks import tidy
from xlafront._src.core.primitive import ONE_PASS, Params, Primitive
from xlafront._src.core.stage import stage_equation
from xlafront._src.core.trace import Origin, Trace, under
from xlafront._src.ops.key_use import consume_p
from xlafront._src.run import relay
from xlafront._src.run.holders import run_holder
from xlafront._src.run.host import QUIET, is_at_hand, numpy_is_allowed, numpy_limit, suits_numpy
from xlafront._src.run.key_reuse import check_key_reuse
from xlafront._src.run.nans import watch_operation
from xlafront._src.run.prepare import lower_operation, refuse_tracers
from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import default_backend
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.forms import new_form

# How one operation runs on operands of given forms: `route(operands, params)`.
Route = Callable[[Sequence[Any], Params], Any]

_routes: Cache[Any, Route] = Cache(8192)


def _numpy_route(primitive: Primitive, result: Any, detach: bool) -> Route:
    """`detach` copies the result, which could otherwise be a view that pins a larger operand."""
    rule: Any = primitive.numpy
    convert: Any = np.array if detach else np.asarray
    forms = list(map(new_form, primitive.listed(result)))
    form = forms[0] if forms else result

    def one(args: Sequence[Any], params: Params) -> ConcreteArray:
        value = rule(*[x._known() if x._host is None else x._host for x in args], **params)
        return ConcreteArray(result, form, None, convert(value, result.storage))

    def many(args: Sequence[Any], params: Params) -> list[ConcreteArray]:
        values = rule(*[x._known() for x in args], **params)
        return [
            ConcreteArray(aval, form, None, convert(value, aval.storage))
            for aval, form, value in zip(result, forms, values, strict=True)
        ]

    run = many if primitive.multiple_results else one
    if not primitive.exact:  # Its last bits would depend on where its operands came from.
        return lambda args, params: QUIET.copy().run(run, args, params)
    relayed, marks = _relay_route(primitive), relay.marks

    def route(args: Sequence[Any], params: Params) -> Any:
        if marks and (found := relayed(args, params)) is not None:
            return found
        return QUIET.copy().run(run, args, params)

    return route


def _expansion_route(expand: Callable[..., Any]) -> Route:
    def run(args: Sequence[Any], params: Params) -> Any:
        with under(EVAL):
            return expand(*args, **params)

    return as_rule(run) if local.settings.is_strict else run


def _compiled_route(primitive: Primitive, args: Sequence[Any], params: Params) -> Route:
    jaxpr = stage_equation(primitive, [x.aval for x in args], params).jaxpr
    run = Executable(lower_operation(jaxpr, [x._form for x in args], Request(primitive.name)))
    if primitive.multiple_results:
        return lambda args, params: run(args)
    if jaxpr.out_avals[0].size <= ONE_PASS < max([x.aval.size for x in args], default=0):
        return lambda args, params: relay.mark(run(args)[0], relay.STEPS_ON_XLA)
    return lambda args, params: run(args)[0]


def _relay_route(primitive: Primitive) -> Route:
    """Runs the operation on XLA if it lies between large ones, and otherwise returns None."""
    compiled: Route | None = None
    calls = 0

    def run(args: Sequence[Any], params: Params) -> Any:
        nonlocal compiled, calls
        steps = relay.steps_left(args)
        calls += bool(steps)
        if not steps or calls <= relay.CALLS_BEFORE_RELAY or xla.is_forked():
            return None
        if compiled is None:
            with under(EVAL):
                compiled = _compiled_route(primitive, args, params)
        return relay.mark(compiled(args, params), steps - 1)

    return run


def _unless_remote(primitive: Primitive, on_host: Route) -> Route:
    """Operands that an accelerator has computed stay there, and are not waited for."""
    if default_backend() == "cpu":
        return on_host
    compiled: Route | None = None

    def run(args: Sequence[Any], params: Params) -> Any:
        nonlocal compiled
        if all(map(is_at_hand, args)):
            return on_host(args, params)
        if compiled is None:
            with under(EVAL):
                compiled = _compiled_route(primitive, args, params)
        return compiled(args, params)

    return run


def _route(primitive: Primitive, args: Sequence[Any], params: Params) -> Route:
    avals = [x.aval for x in args]
    result = primitive.result_type(avals, params)
    results = primitive.listed(result)
    at_home = all(x._form in (x.aval, new_form(x.aval)) for x in args)
    limit = numpy_limit(primitive, avals, results, params)
    if at_home and numpy_is_allowed() and all(suits_numpy(out, limit) for out in results):
        small = all(suits_numpy(aval, limit) for aval in avals)
        if primitive.numpy is not None and (small or primitive.reads_little):
            shrinks = any(out.nbytes < aval.nbytes for out in results for aval in avals)
            detach = not small or (shrinks and not primitive.elementwise)
            return _unless_remote(primitive, _numpy_route(primitive, result, detach))
        if primitive.expand is not None and small:
            return _unless_remote(primitive, _expansion_route(primitive.expand))
    return _compiled_route(primitive, args, params)


class EvalTrace(Trace):
    def process(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        if primitive.impl is not None or primitive.holds is not None:
            refuse_tracers(args)
            if local.settings.debug_key_reuse and (primitive is consume_p or primitive.holds):
                check_key_reuse(
                    stage_equation(primitive, [x.aval for x in args], params).jaxpr, args
                )
                with override(debug_key_reuse=False):  # Its parts must not be counted again.
                    return self.process(primitive, args, params)
            with under(self):
                if primitive.impl is None:
                    return run_holder(primitive, args, params)
                return primitive.impl(*args, **params)
        try:
            key = (primitive, local.settings, *[x._form for x in args], *params.items())
        except AttributeError:
            refuse_tracers(args)
            raise
        route = _routes.get(key)
        if route is None:
            try:
                with under(self):
                    route = _route(primitive, args, params)
            except Exception as error:
                tidy(error)
                raise
            if local.settings.watches_values:
                route = watch_operation(primitive, route)
            _routes.put(key, route)
        return route(args, params)


EVAL = ThreadState.trace = EvalTrace(Origin("evaluation", "the program"))
