"""Jaxprs as JAX shapes them: plain records, which an interpreter may read, build and change."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from xlafront._src.base.source import Source, describe, located
from xlafront._src.core import jaxpr as ir
from xlafront._src.core.effects import PURE, Effects
from xlafront._src.core.jaxpr import Var
from xlafront._src.core.primitive import Params
from xlafront._src.core.printer import Printer
from xlafront._src.core.stage import Closure, stage
from xlafront._src.extend.jaxprs import with_constvars
from xlafront._src.values import array
from xlafront._src.values.convert import as_operand, typeof
from xlafront._src.values.types import ShapedArray


class DropVar(Var):
    """A result that nothing reads."""

    __slots__ = ()


@dataclasses.dataclass(eq=False)
class Literal:
    """A scalar operand. `val` has the type `aval` again when it is given to `bind`."""

    val: Any
    aval: ShapedArray

    @classmethod
    def of(cls, x: array.Literal) -> Self:
        """With a Python or a NumPy number, if one of those has the right dtype."""
        if x.aval.kind in "k0":
            return cls(x, x.aval)
        forms = [np.asarray(x.val).item(), x.val] if x.aval.weak_type else [x.val]
        return cls(next((val for val in forms if typeof(val).dtype == x.dtype), x), x.aval)

    def __repr__(self) -> str:
        return f"Literal({self.val})"


class SourceInfo(NamedTuple):
    """Where an equation came from. Only `summarize` and `user_context` read its `traceback`."""

    traceback: Source | None = None
    name_stack: str = ""

    def replace(self, **changes: Any) -> "SourceInfo":
        return self._replace(**{name: x for name, x in changes.items() if x is not None})


def summarize(source_info: SourceInfo, num_frames: int = 1) -> str:
    return describe(source_info.traceback)


def user_context(traceback: Source | None, *, name_stack: str | None = None) -> Any:
    """Context manager: the operations that are bound inside come from that place."""
    return located(traceback, name_stack)


class DebugInfo(NamedTuple):
    traced_for: str = "a transformation"
    func_src_info: str = "<unknown>"
    arg_names: tuple[str, ...] | None = None
    result_paths: tuple[str, ...] | None = None

    def with_unknown_names(self) -> "DebugInfo":
        return self._replace(arg_names=None, result_paths=None)


class EqnContext:
    """JAX restores some options around an equation. Ours have had their effect by then."""

    manager = contextlib.nullcontext()
    xla_metadata = None


@dataclasses.dataclass(eq=False, repr=False)
class JaxprEqn:
    invars: list[Any]
    outvars: list[Var]
    primitive: Any
    params: Params
    effects: Effects = PURE
    source_info: SourceInfo = dataclasses.field(default_factory=SourceInfo)
    ctx: EqnContext = dataclasses.field(default_factory=EqnContext)

    def replace(self, **changes: Any) -> "JaxprEqn":
        return dataclasses.replace(self, **{k: x for k, x in changes.items() if x is not None})

    def __repr__(self) -> str:
        printer = _Printer()
        printer.define([atom for atom in self.invars if isinstance(atom, Var)])
        return printer.equation(self, set(self.outvars), "")


def new_jaxpr_eqn(
    invars: Sequence[Any],
    outvars: Sequence[Var],
    primitive: Any,
    params: Params,
    effects: Effects,
    source_info: SourceInfo | None = None,
    ctx: EqnContext | None = None,
) -> JaxprEqn:
    eqn = JaxprEqn(list(invars), list(outvars), primitive, params, effects)
    return eqn.replace(source_info=source_info, ctx=ctx)


def as_atom(atom: ir.Atom) -> Var | Literal:
    return atom if isinstance(atom, Var) else Literal.of(atom)


class Jaxpr:
    """A program, and perhaps the values of its `constvars`. JAX's `ClosedJaxpr` is this class too.

    A view of one of our jaxprs translates the equations when they are first read. Until then it
    stands for that jaxpr, and costs nothing to run.

    Attributes:
        loop_options: for the body of a loop, those parameters of ours that JAX's loop lacks.
    """

    is_high = False

    def __init__(
        self,
        constvars: Any = None,
        invars: Any = None,
        outvars: Any = None,
        eqns: Any = None,
        effects: Effects = PURE,
        debug_info: DebugInfo | None = None,
        is_high: bool = False,
        consts: Sequence[Any] | None = None,
        *,
        jaxpr: "Jaxpr | None" = None,
    ) -> None:
        if isinstance(inner := jaxpr or constvars, Jaxpr):  # `ClosedJaxpr(jaxpr, consts)`
            vars(self).update(vars(inner.with_consts(invars or consts or ())))
            return
        self.constvars, self.invars, self.outvars = list(constvars), list(invars), list(outvars)
        self.effects, self.debug_info = effects, debug_info or DebugInfo()
        self.consts = list(consts or ())
        self.loop_options: Params = {}
        self._eqns: list[JaxprEqn] = list(eqns)
        self._unread: tuple[ir.Jaxpr, Callable[[], list[JaxprEqn]]] | None = None

    @classmethod
    def viewing(cls, own: ir.Jaxpr, translate: Callable[[], list[JaxprEqn]]) -> Self:
        outvars = list(map(as_atom, own.outvars))
        view = cls(own.constvars, own.invars, outvars, (), own.effects, consts=own.consts)
        view._unread = with_constvars(own), translate
        return view

    @property
    def eqns(self) -> list[JaxprEqn]:
        if self._unread is not None:
            self._eqns, self._unread = self._unread[1](), None
        return self._eqns

    @property
    def unchanged(self) -> ir.Jaxpr | None:
        """The jaxpr of ours that it still stands for, with the `constvars` among its inputs."""
        if self._unread is None:
            return None
        own = self._unread[0]
        same = lambda a, b: a is b or not (isinstance(a, Var) or isinstance(b, Var))
        has_outputs = len(self.outvars) == len(own.outvars) and all(
            map(same, self.outvars, own.outvars)
        )
        return own if has_outputs and self.all_invars == list(own.invars) else None

    jaxpr = property(lambda self: self)
    literals = property(lambda self: self.consts)
    num_consts = property(lambda self: len(self.constvars))
    all_invars = property(lambda self: [*self.constvars, *self.invars])
    in_avals = property(lambda self: [var.aval for var in self.invars])
    out_avals = property(lambda self: [atom.aval for atom in self.outvars])

    def replace(self, **changes: Any) -> "Jaxpr":
        copy = object.__new__(Jaxpr)
        vars(copy).update(vars(changes.pop("jaxpr", None) or self), consts=self.consts)
        if changes.get("eqns") is not None:
            copy._eqns, copy._unread = list(changes["eqns"]), None
        changes.pop("eqns", None)
        if changes.get("outvars") is not None:
            copy._eqns, copy._unread = copy.eqns, None
        if unknown := changes.keys() - {"is_high", *vars(copy)}:
            raise TypeError(f"A Jaxpr has no field {', '.join(unknown)}.")
        vars(copy).update({name: x for name, x in changes.items() if x is not None})
        return copy

    def with_consts(self, consts: Sequence[Any]) -> "Jaxpr":
        """A copy whose first inputs are `constvars` with these values."""
        count, inputs = len(consts), self.all_invars
        return self.replace(constvars=inputs[:count], invars=inputs[count:], consts=list(consts))

    def map_jaxpr(self, f: Callable[["Jaxpr"], "Jaxpr"]) -> "Jaxpr":
        return f(self).with_consts(self.consts)

    def pretty_print(self, **style: object) -> str:
        return _Printer().jaxpr(self, "")

    __repr__ = pretty_print

    def _repr_html_(self) -> str:
        return as_closure(self).jaxpr._repr_html_()


class _Printer(Printer):
    """Leaves out the parameters that say nothing."""

    def use(self, atom: Any) -> str:
        if isinstance(atom, Literal):
            return f"{atom.val!s}:{atom.aval.str_short(True)}"
        return super().use(atom)

    def equation(self, eqn: Any, used: set[Any], indent: str) -> str:
        quiet = getattr(eqn.primitive, "unused", ())
        shown = {name: x for name, x in eqn.params.items() if name not in quiet}
        return super().equation(eqn.replace(params=shown), used, indent)


def jaxprs_in_params(params: Params) -> Iterator[Any]:
    for value in params.values():
        for item in value if type(value) is tuple else (value,):
            if isinstance(item, (Jaxpr, ir.Jaxpr)):
                yield item


def subjaxprs(jaxpr: Jaxpr) -> Iterator[Jaxpr]:
    for eqn in jaxpr.eqns:
        yield from jaxprs_in_params(eqn.params)


def eval_jaxpr(
    jaxpr: Jaxpr | ir.Jaxpr, consts: Sequence[Any], *args: Any, propagate_source_info: bool = True
) -> list[Any]:
    inputs, binders = [*consts, *args], [*jaxpr.constvars, *jaxpr.invars]
    if len(inputs) != len(binders):
        raise TypeError(
            f"The jaxpr takes {len(binders)} inputs, but got {len(consts)} consts and "
            f"{len(args)} arguments."
        )
    own = with_constvars(jaxpr) if isinstance(jaxpr, ir.Jaxpr) else jaxpr.unchanged
    if own is not None:
        return Closure(own)(*map(as_operand, inputs))
    env = dict(zip(binders, inputs, strict=True))
    read = lambda atom: atom.val if isinstance(atom, Literal) else env[atom]
    for eqn in jaxpr.eqns:
        assert isinstance(eqn, JaxprEqn)
        with located(eqn.source_info.traceback if propagate_source_info else None):
            results = eqn.primitive.bind(*map(read, eqn.invars), **eqn.params)
        listed = results if eqn.primitive.multiple_results else [results]
        env.update(zip(eqn.outvars, listed, strict=True))
    return [as_operand(read(atom)) for atom in jaxpr.outvars]


def jaxpr_as_fun(closed_jaxpr: Jaxpr) -> Callable[..., list[Any]]:
    return lambda *args: eval_jaxpr(closed_jaxpr, closed_jaxpr.consts, *args)


def as_closure(jaxpr: Jaxpr, avals: Sequence[ShapedArray] | None = None) -> Closure:
    """The program in our IR, for inputs of its own types or of `avals`."""
    open_inputs = [var.aval for var in jaxpr.all_invars[len(jaxpr.consts) :]]
    own = jaxpr.unchanged
    if own is not None and (avals is None or all(map(ShapedArray.matches, open_inputs, avals))):
        return Closure(own, list(map(as_operand, jaxpr.consts)))
    return stage(jaxpr_as_fun(jaxpr), open_inputs if avals is None else avals)
