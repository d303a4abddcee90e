"""Scatter-adds that touch less memory. Neither rewrite needs any, so they have no price."""

import collections
import math
from collections.abc import Sequence
from typing import Any

from xlafront._src.control.cond import bind_cond
from xlafront._src.control.counted import count_up
from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr, Var
from xlafront._src.core.stage import stage
from xlafront._src.ops.index.gather import gather_p, scatter_add_p
from xlafront._src.ops.pointwise.elementwise import add_p, convert, mul_p, sub_p
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.slicing import slice_in_dim
from xlafront._src.optimize.cpu.pieces import stretch
from xlafront._src.optimize.edit import append, is_zeros, substitute
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, Literal

SMALLEST_TABLE = 1 << 16  # Elements, of which at most one in `SPARSITY` may be updated.
SPARSITY = 4
CHUNK_BYTES, FEWEST_CHUNKS, SHORTEST_ROW = 1 << 17, 16, 8


class _Rewriter:
    """Rewrites the equations of one jaxpr, in order.

    Attributes:
        made_by: the equation of each variable so far.
        uses: how often the original program reads each variable.
    """

    def __init__(self, jaxpr: Jaxpr) -> None:
        self.made_by: dict[Any, Eqn] = {}
        self.uses = collections.Counter(x for eqn in jaxpr.eqns for x in eqn.invars)
        self.uses.update(jaxpr.outvars)

    def rule(self, eqn: Eqn, eqns: list[Eqn]) -> Sequence[Atom] | None:
        self.made_by.update(dict.fromkeys(eqn.outvars, eqn))
        if eqn.primitive is scatter_add_p:
            return self._in_chunks(eqn, eqns)
        return self._into_table(eqn, eqns) if eqn.primitive in (add_p, sub_p) else None

    def _only_source(self, atom: Atom) -> Eqn | None:
        """The equation that makes a value which has one reader."""
        return self.made_by.get(atom) if self.uses[atom] == 1 else None

    def _scaled_scatter(self, atom: Atom) -> tuple[Atom, Eqn] | None:
        """For `scalar * scatter_add(zeros, ...)`, the scalar and the scatter."""
        product = self._only_source(atom)
        if product is None or product.primitive is not mul_p:
            return None
        factor, slope = sorted(product.invars, key=lambda x: x.aval.ndim)
        scatter = self._only_source(slope)
        if factor.aval.ndim or scatter is None or scatter.primitive is not scatter_add_p:
            return None
        is_sparse = SPARSITY * scatter.invars[2].aval.size <= atom.aval.size >= SMALLEST_TABLE
        return (
            (factor, scatter) if is_sparse and is_zeros(scatter.invars[0], self.made_by) else None
        )

    def _into_table(self, eqn: Eqn, eqns: list[Eqn]) -> Sequence[Atom] | None:
        """`table - rate * scatter_add(zeros, ...)` scatters into the table, as SGD on an embedding.

        That leaves the other rows as they are, which is exact if it only subtracts +0 from them.
        """
        (table, step), out = eqn.invars, eqn.outvars[0].aval
        is_precise = out.dtype in (dtypes.float32, dtypes.float64)
        found = self._scaled_scatter(step) if is_precise else None
        if found is None or not table.aval.shape == step.aval.shape == out.shape:
            return None
        factor, scatter = found
        sign = -1 if eqn.primitive is sub_p else 1

        def sparse(table: Array, factor: Array, indices: Array, updates: Array) -> list[Array]:
            return [scatter_add_p.bind(table, indices, updates * (sign * factor), **scatter.params)]

        def dense(table: Array, factor: Array, indices: Array, updates: Array) -> list[Array]:
            slope = scatter_add_p.bind(filled(table.aval, 0), indices, updates, **scatter.params)
            return [eqn.primitive.bind(table, factor * slope)]

        def either(*operands: Array) -> list[Array]:
            change, avals = sign * operands[1], [x.aval for x in operands]
            is_exact = convert((change < 0) & (change > -math.inf), dtypes.int32)
            return bind_cond(is_exact, [stage(dense, avals), stage(sparse, avals)], operands)

        if type(factor) is Literal and not -math.inf < sign * factor.val < 0:
            return None
        form = sparse if type(factor) is Literal else either
        return append(eqns, form, table, factor, *scatter.invars[1:])

    def _by_rows(self, atom: Atom, found: list[Eqn], stacks: dict[Atom, None]) -> None:
        """Collect the equations that make `atom` row by row, and what they take their rows from."""
        eqn, rows = self._only_source(atom), atom.aval.shape[0]
        if eqn is not None and eqn.primitive is gather_p and _is_row_by_row(eqn):
            stacks[eqn.invars[1]] = None
        elif eqn is not None and eqn.primitive.elementwise and not eqn.primitive.multiple_results:
            for x in eqn.invars:
                if x.aval.ndim == atom.aval.ndim and x.aval.shape[0] == rows:
                    self._by_rows(x, found, stacks)
        else:
            stacks[atom] = None
            return
        found.append(eqn)

    def _in_chunks(self, eqn: Eqn, eqns: list[Eqn]) -> Sequence[Atom] | None:
        """Rows that are gathered only to be scattered, such as messages, stay in the cache.

        The additions keep their order.
        """
        total, indices, updates = eqn.invars
        aval = updates.aval
        if not _is_row_by_row(eqn) or aval.nbytes < FEWEST_CHUNKS * CHUNK_BYTES:
            return None
        count = CHUNK_BYTES * aval.shape[0] // aval.nbytes
        found: list[Eqn] = []
        stacks: dict[Atom, None] = {indices: None}
        self._by_rows(updates, found, stacks)
        gathers = [source for source in found if source.primitive is gather_p]
        if not gathers or aval.size < SHORTEST_ROW * aval.shape[0] or count < 2:
            return None
        made = {source.outvars[0] for source in found}
        read = (x for source in found for x in source.invars if type(x) is Var)
        whole = [x for x in dict.fromkeys(read) if x not in made and x not in stacks]
        if any(source.invars[0] in stacks or source.invars[0] in made for source in gathers):
            return None
        chunks, rest = divmod(aval.shape[0], count)

        def loop(total: Array, *values: Array) -> list[Array]:
            def add_rows(total: Array, *rows: Array) -> list[Array]:
                env = dict(zip([*stacks, *whole], [*rows, *values[len(stacks) :]], strict=True))
                for source in found:
                    operands = [env.get(x, x) for x in source.invars]
                    env[source.outvars[0]] = source.primitive.bind(*operands, **source.params)
                return [scatter_add_p.bind(total, env[indices], env[updates], **eqn.params)]

            def step(i: Array, total: Array) -> list[Array]:
                rows = [stretch(x, i * count, count, 0) for x in values[: len(stacks)]]
                return add_rows(total, *rows)

            (total,) = count_up(step, chunks, [total])
            tails = [slice_in_dim(x, chunks * count, None) for x in values[: len(stacks)]]
            return add_rows(total, *tails) if rest else [total]

        return append(eqns, loop, total, *stacks, *whole)


def _is_row_by_row(eqn: Eqn) -> bool:
    """Whether row `i` of a gather's or a scatter's windows goes with row `i` of its indices."""
    window_axes, _, _, batch_axes, _ = eqn.params["dimension_numbers"]
    return eqn.invars[1].aval.ndim > 1 and 0 not in window_axes and not batch_axes


def streamline_scatters(jaxpr: Jaxpr) -> Jaxpr:
    has_scatter = any(eqn.primitive is scatter_add_p for eqn in jaxpr.eqns)
    return substitute(jaxpr, _Rewriter(jaxpr).rule) if has_scatter else jaxpr
