"""Translating one of our jaxprs into JAX's names and parameters.

Nothing is translated back. An interpreter binds the view's primitives, and so traces into our IR.
"""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from xlafront._src.base.lists import cut
from xlafront._src.base.source import located
from xlafront._src.compat.jaxpr import calls
from xlafront._src.compat.jaxpr.built_in import BuiltIn
from xlafront._src.compat.jaxpr.operations import ROWS, WINDOW_PARAMS
from xlafront._src.compat.jaxpr.records import (
    Jaxpr,
    JaxprEqn,
    SourceInfo,
    as_atom,
    as_closure,
    jaxpr_as_fun,
)
from xlafront._src.compat.jaxpr.rules import Primitive as LibraryPrimitive
from xlafront._src.control.call import jit_p
from xlafront._src.control.checkpoint import checkpoint_p
from xlafront._src.control.cond import cond_p
from xlafront._src.control.custom_rule import bind_custom, custom_call_p
from xlafront._src.control.fold import reduce_p
from xlafront._src.control.fold_window import reduce_window_p
from xlafront._src.control.scan import scan_p
from xlafront._src.control.shard_map import shard_map_p
from xlafront._src.control.while_loop import while_p
from xlafront._src.core import jaxpr as ir
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.stage import Closure, stage
from xlafront._src.extend import primitive as extension
from xlafront._src.library.numpy.reduce.moments import root_of_squares_p
from xlafront._src.ops.index.index_maps import wrap_index_p
from xlafront._src.ops.pointwise.arithmetic import clamp_p
from xlafront._src.ops.pointwise.elementwise import select, select_n_p
from xlafront._src.ops.pointwise.transcendental import sqrt_p
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.ops.shape.creation import constant_p
from xlafront._src.transforms.jvp import jvp_flat
from xlafront._src.values.convert import as_operand
from xlafront._src.values.mesh import PartitionSpec
from xlafront._src.values.types import Shape, ShapedArray

Shown = tuple[Any, Params]  # A primitive of JAX's, and its parameters.

_ROWS_OF: dict[Primitive | None, list[BuiltIn]] = collections.defaultdict(list)
for _row in ROWS.values():
    _ROWS_OF[_row.own].append(_row)


def view(jaxpr: ir.Jaxpr) -> Jaxpr:
    """The jaxpr as JAX would have it. The two share their inputs and outputs."""
    return Jaxpr.viewing(jaxpr, lambda: [x for eqn in jaxpr.eqns for x in _translated(eqn)])


def as_in_jax(primitive: Primitive, avals: Sequence[ShapedArray], params: Params) -> Shown | None:
    """The operation of JAX's that is the same as one of ours, if there is one."""
    if show := _HOLDERS.get(primitive):
        return show(**params)
    for row in _ROWS_OF.get(primitive, ()):
        if (shown := row.show(avals, params)) is not None:
            return row, dict(shown)
    return None


def _translated(eqn: ir.Eqn) -> Iterator[JaxprEqn]:
    primitive, avals = eqn.primitive, [atom.aval for atom in eqn.invars]
    shown = as_in_jax(primitive, avals, eqn.params)
    rewrite = _with_explicit_broadcasts(eqn) if shown else _in_simpler_terms(eqn)
    if rewrite is not None:
        with located(eqn.source):
            simpler = stage(rewrite, avals)
        if not simpler.consts:
            for part in _spliced(simpler.jaxpr, eqn):
                yield from _translated(part) if isinstance(part, ir.Eqn) else [part]
            return
    if shown is None and isinstance(primitive, LibraryPrimitive):
        shown = primitive, dict(eqn.params)
    target, params = shown or (_stand_in(primitive), _map_bodies(eqn.params, ir.Jaxpr, view))
    place = SourceInfo(eqn.source, eqn.source[2] if eqn.source else "")
    operands = list(map(as_atom, eqn.invars))
    yield JaxprEqn(operands, list(eqn.outvars), target, params, eqn.effects, place)


def _spliced(body: ir.Jaxpr, eqn: ir.Eqn) -> Iterator[ir.Eqn | JaxprEqn]:
    """The equations of `body`, which take the operands of `eqn` and define its results."""
    names: dict[Any, Any] = dict(zip(body.invars, eqn.invars, strict=True))
    for inner, outer in zip(body.outvars, eqn.outvars, strict=True):
        if isinstance(inner, ir.Var):
            names.setdefault(inner, outer)
    renamed = lambda atoms: [names.get(atom, atom) for atom in atoms]
    for part in body.eqns:
        yield ir.Eqn(
            part.primitive, renamed(part.invars), renamed(part.outvars), part.params, eqn.source
        )
    for inner, outer in zip(renamed(body.outvars), eqn.outvars, strict=True):
        if inner is not outer:
            yield JaxprEqn([as_atom(inner)], [outer], ROWS["copy"], {})


def _with_explicit_broadcasts(eqn: ir.Eqn) -> Callable[..., list[Any]] | None:
    """In JAX, operands have one rank or are scalars; and those of `select_n` have one shape."""
    primitive = eqn.primitive
    if not primitive.elementwise:
        return None
    shape = eqn.outvars[0].aval.shape

    def due(position: int, given: Shape) -> Shape:
        if primitive is select_n_p:
            return shape if position or given else ()
        if primitive is clamp_p:
            return shape if position == 1 or given else ()
        return (1,) * (len(shape) - len(given)) + given if given else ()

    shapes = [due(i, atom.aval.shape) for i, atom in enumerate(eqn.invars)]
    if shapes == [atom.aval.shape for atom in eqn.invars]:
        return None
    return lambda *xs: primitive.listed(
        primitive.bind(*map(broadcast_to, xs, shapes), **eqn.params)
    )


def _in_simpler_terms(eqn: ir.Eqn) -> Callable[..., list[Any]] | None:
    """An operation that JAX lacks, as others. A derivative of its own stays attached."""
    primitive, params, expand = eqn.primitive, eqn.params, eqn.primitive.expand
    if primitive is root_of_squares_p:  # It differs from `sqrt` only in its slope at zero.
        expand = sqrt_p.bind
    if primitive is wrap_index_p:
        return lambda i: [select(i < 0, i + params["size"], i)]
    if isinstance(primitive, extension.Primitive):
        return None if eqn.effects else lambda *xs: primitive._inlined(xs, params)
    if expand is None or eqn.has_users_transpose:
        return None
    expanded = lambda *xs: primitive.listed(expand(*xs, **params))
    if not (primitive.partials or primitive.jvp) or eqn.outvars[0].aval.kind not in "fc":
        return expanded
    whole = lambda *xs: primitive.listed(primitive.bind(*xs, **params))
    rule = functools.partial(jvp_flat, whole)
    return lambda *xs: bind_custom(
        stage(expanded, [x.aval for x in xs]), rule, xs, [], primitive.name
    )


def _map_bodies(params: Params, kind: type, change: Callable[[Any], Any]) -> Params:
    return {name: change(x) if isinstance(x, kind) else x for name, x in params.items()}


@functools.cache
def _stand_in(primitive: Primitive) -> BuiltIn:
    """An operation that JAX cannot express keeps its parameters, and its name if that is free."""

    def closed(body: Jaxpr) -> ir.Jaxpr:
        jaxpr, consts = as_closure(body)
        embed = lambda x: constant_p.bind(data=x._peek().tobytes(), aval=x.aval)
        whole = lambda *xs: Closure(jaxpr)(*map(embed, consts), *xs)
        return stage(whole, body.in_avals).jaxpr if consts else jaxpr

    def bind(*args: Any, **params: Any) -> Any:
        with params["region"].scope() if primitive is shard_map_p else contextlib.nullcontext():
            params = _map_bodies(params, Jaxpr, closed)
        return primitive.bind(*map(as_operand, args), **params)

    is_taken = primitive in _HOLDERS or any(row.name == str(primitive) for row in ROWS.values())
    name = f"xlafront.{primitive}" if is_taken else primitive.name
    return BuiltIn(name, bind, primitive, multiple_results=primitive.multiple_results)


def _jit(*, jaxpr: ir.Jaxpr, name: str, **_: object) -> Shown:
    ins, outs = (None,) * len(jaxpr.invars), (None,) * len(jaxpr.outvars)
    placement = zip(calls.JIT_PLACEMENT, (ins, outs, ins, outs, (False,) * len(ins)), strict=True)
    return calls.jit_p, {
        "jaxpr": view(jaxpr),
        "name": str(name),
        **dict(placement),
    } | calls.JIT_DEFAULTS


def _loop_body(jaxpr: ir.Jaxpr, **options: int | None) -> Jaxpr:
    return view(jaxpr).replace(loop_options=options)


def _scan(
    *, jaxpr: ir.Jaxpr, num_consts: int, num_carry: int, checkpoints: int | None, **same: Any
) -> Shown:
    xs, ys = len(jaxpr.invars) - num_consts - num_carry, len(jaxpr.outvars) - num_carry
    return calls.scan_p, calls.ScanParams(
        same,
        jaxpr=_loop_body(jaxpr, checkpoints=checkpoints),
        ft_in=calls.Grouped.of_sizes(num_consts, num_carry, xs),
        ft_out=calls.Grouped.of_sizes(num_carry, ys),
    )


def _while(*, jaxpr: ir.Jaxpr, num_consts: int, num_carry: int, **options: int | None) -> Shown:
    carry = [ir.Var(aval) for aval in cut(jaxpr.in_avals, num_consts)[1]]
    return calls.while_p, {
        "cond_nconsts": 0,
        "cond_jaxpr": Jaxpr([], carry, carry[:1], []),
        "body_nconsts": num_consts,
        "body_jaxpr": _loop_body(jaxpr, **options),
    }


def _custom_call(**params: Any) -> Shown:
    return calls.custom_jvp_call_p, {
        "call_jaxpr": view(params["jaxpr"]),
        "jvp_jaxpr_fun": calls.CustomRule(params, view),
        "num_consts": 0,
        "symbolic_zeros": False,
    }


def _reduce(*, jaxpr: ir.Jaxpr, dimensions: Shape) -> Shown:
    body = view(jaxpr)
    return calls.reduce_p, {
        "computation": jaxpr_as_fun(body),
        "jaxpr": body,
        "dimensions": dimensions,
    }


def _reduce_window(*, jaxpr: ir.Jaxpr, window: Sequence[Any]) -> Shown:
    params = dict(zip(WINDOW_PARAMS, window, strict=True))
    return calls.reduce_window_p, {"jaxpr": view(jaxpr), "consts": (), **params}


def _shard_map(*, jaxpr: ir.Jaxpr, region: Any, in_layouts: Any, out_layouts: Any) -> Shown | None:
    if any(layout.stacked for layout in (*in_layouts, *out_layouts)):
        return None
    specs = lambda layouts: tuple(PartitionSpec(*layout.splits) for layout in layouts)
    return calls.shard_map_p, {
        "mesh": region.mesh,
        "in_specs": specs(in_layouts),
        "out_specs": specs(out_layouts),
        "jaxpr": view(jaxpr),
        "check_vma": region.checked,
        "newly_manual_axes": frozenset(region.axes),
    }


_HOLDERS: dict[Primitive, Callable[..., Shown | None]] = {
    jit_p: _jit,
    checkpoint_p: lambda **params: (calls.remat_p, _map_bodies(params, ir.Jaxpr, view)),
    cond_p: lambda *, branches: (calls.cond_p, {"branches": tuple(map(view, branches))}),
    scan_p: _scan,
    while_p: _while,
    custom_call_p: _custom_call,
    reduce_p: _reduce,
    reduce_window_p: _reduce_window,
    shard_map_p: _shard_map,
}


@dataclasses.dataclass(frozen=True)
class PolicyOnView:
    """A policy for `checkpoint` that is asked about JAX's primitives, in JAX's parameters."""

    policy: Callable[..., Any]

    def __call__(self, primitive: Primitive, /, *avals: ShapedArray, **params: Any) -> Any:
        shown, its_params = as_in_jax(primitive, avals, params) or (primitive, params)
        return self.policy(shown, *avals, **its_params)
