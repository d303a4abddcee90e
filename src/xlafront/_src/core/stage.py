"""From a Python function to a jaxpr, and back."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

from xlafront._src.base.config import local
from xlafront._src.base.source import Source, describe, user_source
from xlafront._src.base.tracebacks import with_line
from xlafront._src.core.check import build_jaxpr
from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr, Var
from xlafront._src.core.primitive import Params, Primitive, known_type
from xlafront._src.core.trace import INTERNAL, Origin, Trace, Tracer, leaked
from xlafront._src.values.array import Literal
from xlafront._src.values.types import ShapedArray

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Closure:
    """A jaxpr whose first inputs are the values that its function captured."""

    __slots__ = ("consts", "jaxpr")

    def __init__(self, jaxpr: Jaxpr, consts: Sequence[Any] = ()) -> None:
        self.jaxpr, self.consts = jaxpr, consts

    def __iter__(self) -> Iterator[Any]:
        return iter((self.jaxpr, self.consts))

    @property
    def in_avals(self) -> list[ShapedArray]:
        return self.jaxpr.in_avals[len(self.consts) :]

    @property
    def out_avals(self) -> list[ShapedArray]:
        return self.jaxpr.out_avals

    @property
    def is_reusable(self) -> bool:
        """Whether it may outlive the current trace."""
        return not any(isinstance(const, Tracer) for const in self.consts)

    def __call__(self, *args: Any) -> list[Any]:
        return eval_jaxpr(self.jaxpr, [*self.consts, *args])


class StagedTracer(Tracer):
    __slots__ = ("_var",)

    def __init__(self, trace: "StagingTrace", var: Var) -> None:
        self.aval = var.aval
        self._trace = trace
        self._var = var

    def _history(self) -> str:
        made = next((eqn for eqn in self._trace.eqns if self._var in eqn.outvars), None)
        text = f" It was made by {made.primitive} at {describe(made.source)}." if made else ""
        return text + self._dependence()

    def _dependence(self) -> str:
        trace, needed = self._trace, {self._var}
        for eqn in reversed(trace.eqns):
            if not needed.isdisjoint(eqn.outvars):
                needed.update(eqn.invars)
        return trace.origin.dependence({i for i, var in enumerate(trace.invars) if var in needed})


class StagingTrace(Trace):
    """Appends each operation to a list."""

    def __init__(self, origin: Origin = INTERNAL, revived: Sequence[Any] = ()) -> None:
        """`revived` are tracers of finished traces that the caller will replace."""
        super().__init__(origin)
        self.eqns: list[Eqn] = []
        self.invars: list[Var] = []
        self.consts: list[Any] = []
        self.constvars: dict[int, Var] = {}
        self.revived = revived

    def new_input(self, aval: ShapedArray) -> StagedTracer:
        self.invars.append(var := Var(aval))
        return StagedTracer(self, var)

    def atom(self, x: Any) -> Atom:
        kind = type(x)
        if kind is StagedTracer and x._trace is self:
            return x._var
        if kind is Literal:
            return x
        var = self.constvars.get(id(x))
        if var is None:
            if isinstance(x, Tracer) and not self.may_use(x):
                raise leaked(x)
            var = self.constvars[id(x)] = Var(x.aval)
            self.consts.append(x)
        return var

    def append(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        invars: list[Atom] = []
        key: list[Any] = [primitive]
        for x in args:
            invars.append(x._var if type(x) is StagedTracer and x._trace is self else self.atom(x))
            key.append(x.aval)
        # `result_type`'s own memo, without the call: this is the hottest line in tracing.
        result = None if primitive.opaque else known_type((*key, *params.items()))
        if result is None:
            result = primitive.result_type(key[1:], params)
        source = local.source or user_source()
        if primitive.multiple_results:
            outvars = [Var(aval) for aval in result]
            self.eqns.append(Eqn(primitive, invars, outvars, params, source))
            return [StagedTracer(self, var) for var in outvars]
        var = Var(result)
        self.eqns.append(Eqn(primitive, invars, (var,), params, source))
        return StagedTracer(self, var)

    process = append

    def close(self, results: Sequence[Any]) -> Closure:
        outvars = [self.atom(x) for x in results]
        jaxpr = build_jaxpr([*self.constvars.values(), *self.invars], outvars, self.eqns)
        return Closure(jaxpr, self.consts)


def evaluates_eagerly() -> bool:
    """Whether operations on primal values run now: no enclosing trace is staging them."""
    trace = local.trace
    while trace is not None and type(trace) is not StagingTrace:
        trace = trace.parent
    return trace is None


def stage(
    fun: Callable[..., Sequence[Any]],
    avals: Sequence[ShapedArray],
    origin: Origin = INTERNAL,
    revived: Sequence[Any] = (),
) -> Closure:
    """Trace a function from arrays to a list of arrays."""
    with StagingTrace(origin, revived) as trace:
        return trace.close(fun(*[trace.new_input(aval) for aval in avals]))


def stage_with(
    fun: Callable[..., tuple[Sequence[Any], T]], avals: Sequence[ShapedArray]
) -> tuple[Closure, T]:
    """Like `stage`, for a function that also returns something that is not traced."""
    with StagingTrace() as trace:
        results, found = fun(*[trace.new_input(aval) for aval in avals])
        return trace.close(results), found


def eval_jaxpr(
    jaxpr: Jaxpr,
    args: Sequence[Any],
    apply: Callable[[Eqn, list[Any]], Any] | None = None,
    source: Source | None = None,
) -> list[Any]:
    """Run a jaxpr under the current trace.

    `apply(eqn, operands)` replaces plain binding, and `source` the equations' own locations.
    """
    env: dict[Any, Any] = dict(zip(jaxpr.invars, args, strict=True))
    read = env.get  # A literal is its own value.
    outer_source = local.source
    try:
        for eqn in jaxpr.eqns:
            local.source = source or eqn.source
            operands = [read(atom, atom) for atom in eqn.invars]
            if apply is None:
                result = local.trace.process(eqn.primitive, operands, eqn.params)
            else:
                result = apply(eqn, operands)
            if eqn.primitive.multiple_results:
                env.update(zip(eqn.outvars, result, strict=True))
            else:
                env[eqn.outvars[0]] = result
    except Exception as error:
        with_line(error, local.source)
        raise
    finally:
        local.source = outer_source
    return [read(atom, atom) for atom in jaxpr.outvars]


def rebind(eqn: Eqn, operands: Sequence[Any]) -> Any:
    """Apply an equation's operation to new operands."""
    return local.trace.process(eqn.primitive, operands, eqn.params)


def memoized(jaxpr_pass: F) -> F:
    """Remember a pass's result on the jaxpr that it was given, keyed on the other arguments.

    Returning the same objects is what spares the later passes, and the compiler, a second run.
    """

    @functools.wraps(jaxpr_pass)
    def cached(jaxpr: Jaxpr, *args: Any) -> Any:
        key = (jaxpr_pass, local.settings, *args)
        result = jaxpr.memo.get(key)
        if result is None:
            result = jaxpr_pass(jaxpr, *args)
            parts = result if isinstance(result, tuple) else (result,)
            if all(part.is_reusable for part in parts if isinstance(part, Closure)):
                jaxpr.memo[key] = result
        return result

    return cast(F, cached)


@memoized
def rearrange(jaxpr: Jaxpr, inputs: tuple[Any, ...], outputs: tuple[int, ...] | None) -> Jaxpr:
    """The same equations with other binders.

    Each entry of `inputs` is the position of an old input, or the type of a new, unused one.
    Each entry of `outputs` is the position of an old output.
    """
    invars = [jaxpr.invars[x] if isinstance(x, int) else Var(x) for x in inputs]
    outvars = jaxpr.outvars if outputs is None else [jaxpr.outvars[i] for i in outputs]
    if invars == list(jaxpr.invars) and outputs in (None, tuple(range(len(jaxpr.outvars)))):
        return jaxpr
    return build_jaxpr(invars, outvars, jaxpr.eqns)


def stage_equation(primitive: Primitive, avals: Sequence[ShapedArray], params: Params) -> Closure:
    """The program that consists of one operation."""
    return stage(lambda *args: primitive.listed(primitive.bind(*args, **params)), avals)
