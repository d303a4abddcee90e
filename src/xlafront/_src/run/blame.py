"""Finding the operation that made a NaN or an infinity, by running a program again, step by step.

Beside each array that is not all finite goes a shadow, which says for each element where it was
made. Shadows follow the data, so a NaN that a `where` discards is never blamed for another.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.backend.request import Request
from xlafront._src.base.config import override
from xlafront._src.base.lists import cut
from xlafront._src.base.source import BACKWARD, Source, describe, within
from xlafront._src.control.shard_map import Layout, bind_manual, shard_map_p
from xlafront._src.control.while_loop import while_p
from xlafront._src.core.jaxpr import Eqn, Jaxpr, last_uses
from xlafront._src.core.primitive import Holds
from xlafront._src.core.stage import Closure, rebind, stage
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice_p, dynamic_update_slice_p
from xlafront._src.ops.index.gather import gather_p
from xlafront._src.ops.pointwise.elementwise import select_n_p
from xlafront._src.ops.pointwise.gate import gate_p, select_by_pattern_p
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim_p
from xlafront._src.ops.shape.shapes import reshape_p, rev_p, transpose_p
from xlafront._src.ops.shape.slicing import concatenate_p, pad_p, slice_p, split_p
from xlafront._src.run.prepare import executable_for, without_refs
from xlafront._src.transforms.batch import Axis, batch_jaxpr
from xlafront._src.values.array import from_host
from xlafront._src.values.types import INVARIANT

Test = Callable[[np.ndarray], np.ndarray]

# An element of a shadow is `event * _STRIDE + position`, so the least one is the earliest.
_STRIDE = 2**40
FINITE = np.iinfo(np.int64).max
GIVEN = FINITE - 1  # It came with an input.

_MOVES_DATA = frozenset(
    [broadcast_in_dim_p, reshape_p, rev_p, transpose_p, concatenate_p, pad_p, slice_p, split_p]
) | {dynamic_slice_p, dynamic_update_slice_p, gate_p, gather_p, select_by_pattern_p, select_n_p}
_DETAILED_STEPS = 64  # Of loops whose carry is spoilt already. Later ones run compiled.


class Shadowed(NamedTuple):
    array: Any
    shadow: np.ndarray | None = None

    def where(self, test: Test) -> np.ndarray | None:
        """The shadow of the elements that pass `test`."""
        if self.shadow is None:
            return None
        return np.where(test(self.array._known()), self.shadow, FINITE)

    def row(self, i: int) -> "Shadowed":
        aval = self.array.aval
        array = from_host(np.array(self.array._known()[i]), aval.update(aval.shape[1:]))
        return Shadowed(array, None if self.shadow is None else self.shadow[i])


class Event(NamedTuple):
    """An operation that made a value that is not finite. `loops` says in which iterations."""

    eqn: Eqn
    source: Source
    loops: tuple[str, ...]
    operands: Sequence[Shadowed]
    result: np.ndarray


def holds(x: Any, *tests: Test) -> bool:
    return x.aval.kind in "fc" and any(test(x._known()).any() for test in tests)


def given(x: Any) -> Shadowed:
    x = x if x.aval.kind not in "fc" else from_host(x._known(), x.aval)
    return Shadowed(x, np.full(x.aval.shape, GIVEN) if holds(x, np.isnan, np.isinf) else None)


def _inherited(eqn: Eqn, operands: Sequence[Shadowed], test: Test, output: int) -> Any:
    """Where the operands' elements that pass `test` end up in one result."""
    shadows, primitive = [x.where(test) for x in operands], eqn.primitive
    present = [shadow for shadow in shadows if shadow is not None]
    if present and primitive in _MOVES_DATA and primitive.numpy is not None:
        args = [
            x.array._known()
            if x.array.aval.kind not in "fc"
            else np.full(x.array.aval.shape, FINITE if shadow is None else shadow)
            for x, shadow in zip(operands, shadows, strict=True)
        ]
        fill = {"fill_value": FINITE} if primitive is gather_p else {}
        moved = primitive.numpy(*args, **eqn.params | fill)
        return primitive.listed(moved)[output]
    if present and primitive.elementwise:
        return np.minimum.reduce(np.broadcast_arrays(*present))
    return min((shadow.min(initial=FINITE) for shadow in present), default=FINITE)


class Investigation:
    """Runs jaxprs that have no effects on shadowed arrays. `wanted` are the tests that raise."""

    def __init__(self, wanted: Sequence[Test]) -> None:
        self.wanted = wanted
        self.events: list[Event] = []
        self.patience = _DETAILED_STEPS

    def lookup(self, code: int) -> tuple[Event, tuple[int, ...]]:
        """The event behind an element of a shadow, and the position in that event's result."""
        number, offset = divmod(int(code), _STRIDE)
        event = self.events[number]
        return event, tuple(map(int, np.unravel_index(offset, event.result.shape)))

    def run(
        self, jaxpr: Jaxpr, args: Sequence[Shadowed], outer: Source, loops: tuple[str, ...] = ()
    ) -> list[Shadowed]:
        env = dict(zip(jaxpr.invars, args, strict=True))
        read = lambda atoms: [env.get(atom) or Shadowed(atom) for atom in atoms]
        last_use = last_uses(jaxpr)
        for position, eqn in enumerate(jaxpr.eqns):
            results = self._apply(eqn, read(eqn.invars), within(outer, eqn.source), loops)
            env.update(zip(eqn.outvars, results, strict=True))
            for atom in eqn.invars:
                if last_use[atom] == position:
                    env.pop(atom, None)
        return read(jaxpr.outvars)

    def _apply(self, eqn: Eqn, operands: list[Shadowed], *place: Any) -> list[Shadowed]:
        primitive = eqn.primitive
        if primitive.holds is Holds.CALL:
            return self.run(eqn.params["jaxpr"], operands, *place)
        if primitive.holds is Holds.BRANCHES:
            return self.run(eqn.params["branches"][int(operands[0].array)], operands[1:], *place)
        if primitive.holds is Holds.LOOP:
            return self._loop(eqn, operands, *place)
        results = primitive.listed(rebind(eqn, [x.array for x in operands]))
        if primitive is shard_map_p and any(holds(x, *self.wanted) for x in results):
            code = self._inside_shards(eqn, operands, *place)
            if code != FINITE:
                return [
                    Shadowed(x, np.full(x.shape, code) if x.aval.kind in "fc" else None)
                    for x in results
                ]
        return self._shadow(eqn, operands, results, *place)

    def _shadow(
        self, eqn: Eqn, operands: Sequence[Shadowed], results: Any, source: Source, loops: Any
    ) -> list[Shadowed]:
        found = []
        for output, x in enumerate(results):
            shadow = None
            for test in (np.isinf, np.isnan):
                if holds(x, test):
                    value, codes = x._known(), _inherited(eqn, operands, test, output)
                    if (test(value) & (codes == FINITE)).any():
                        own = len(self.events) * _STRIDE + np.arange(value.size).reshape(x.shape)
                        self.events.append(Event(eqn, source, loops, operands, value))
                        codes = np.where(codes == FINITE, own, codes)
                    shadow = np.where(test(value), codes, FINITE if shadow is None else shadow)
            found.append(Shadowed(x, shadow))
        return found

    def _step(self, eqn: Eqn, args: list[Shadowed], *place: Any) -> list[Shadowed]:
        """One iteration: compiled, and then in detail if something went wrong in it."""
        body, arrays = eqn.params["jaxpr"], without_refs([x.array for x in args])
        results = executable_for(body, tuple([x._form for x in arrays]), Request("step"))(arrays)
        if not any(holds(x, np.isnan, np.isinf) for x in results):
            return list(map(Shadowed, results))
        clean = not any(x.shadow is not None and holds(x.array, *self.wanted) for x in args)
        self.patience -= 1
        if self.patience > 0 or (clean and any(holds(x, *self.wanted) for x in results)):
            return self.run(body, args, *place)
        return self._shadow(eqn, args, results, *place)

    def _loop(self, eqn: Eqn, operands: list[Shadowed], source: Source, loops: Any) -> Any:
        params = eqn.params
        consts, carry, xs = cut(operands, params["num_consts"], params["num_carry"])
        where = f"the loop at {describe(source)}"
        if eqn.primitive is while_p:
            count = 0
            while carry[0].array:
                # A reversed while loop is several loops, whose counts mean nothing to the user.
                step = where if BACKWARD in source[3] else f"iteration {count} of {where}"
                inside = loops if step in loops else (*loops, step)
                carry, count = self._step(eqn, consts + carry, source, inside), count + 1
            return carry
        rows: list[Any] = [None] * params["length"]
        for i in range(len(rows))[:: -1 if params["reverse"] else 1]:
            args = [*consts, *carry, *(x.row(i) for x in xs)]
            results = self._step(eqn, args, source, (*loops, f"iteration {i} of {where}"))
            carry, rows[i] = cut(results, len(carry))
        columns = zip(zip(*rows, strict=True), eqn.outvars[len(carry) :], strict=True)
        return carry + [_stacked(column, var.aval) for column, var in columns]

    def _inside_shards(self, eqn: Eqn, operands: list[Shadowed], *place: Any) -> int:
        """The earliest event that spoils a `shard_map`, whose devices become a `vmap`'s lanes."""
        region, body = eqn.params["region"], eqn.params["jaxpr"]
        sizes = [region.mesh._count([name]) for name in region.axes]
        stacked = [Layout(((),) * aval.ndim, region.axes) for aval in body.in_avals]
        identity = stage(lambda *blocks: blocks, body.in_avals)
        arrays = [x.array for x in operands]
        blocks = bind_manual(region, identity, arrays, eqn.params["in_layouts"], stacked)
        args = []
        for x, block, aval in zip(operands, blocks, body.in_avals, strict=True):
            whole = aval.update((*sizes, *aval.shape), vma=INVARIANT)
            shadow = None if x.shadow is None else np.full(whole.shape, x.shadow.min())
            args.append(Shadowed(from_host(block._known().reshape(whole.shape), whole), shadow))
        mapped, named = Closure(body), list(zip(region.axes, sizes, strict=True))
        with override(debug_nans=True, axis_sizes=tuple(named)):  # The switch has lanes noted.
            for name, size in reversed(named):
                dims = (None,) * len(mapped.consts) + (0,) * len(args)
                inner, _ = batch_jaxpr(mapped.jaxpr, Axis(name, size), dims, None)
                mapped = Closure(inner.jaxpr, [*inner.consts, *mapped.consts])
        results = self.run(mapped.jaxpr, [*map(given, mapped.consts), *args], *place)
        return self.earliest(results)

    def earliest(self, values: Sequence[Shadowed], tests: Sequence[Test] = ()) -> int:
        shadows = [x.where(test) for x in values for test in tests or self.wanted]
        return min((s.min(initial=FINITE) for s in shadows if s is not None), default=FINITE)


def _stacked(rows: Sequence[Shadowed], aval: Any) -> Shadowed:
    array = from_host(np.stack([x.array._known() for x in rows]), aval)
    if all(x.shadow is None for x in rows):
        return Shadowed(array)
    finite = np.full(aval.shape[1:], FINITE)
    return Shadowed(array, np.stack([finite if x.shadow is None else x.shadow for x in rows]))
