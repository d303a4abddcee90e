"""Slices and paddings with their offsets as operands.

The iterations of an unrolled loop often differ only in those: `xs[t]`, and its gradient.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from xlafront._src.core.check import build_jaxpr
from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice, dynamic_update_slice
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.ops.shape.slicing import pad_p, replaced, slice_p, split_p
from xlafront._src.values import dtypes
from xlafront._src.values.convert import literal

_MIN_PIECES = 16

_slice_at_p = Primitive(
    "slice_at",
    infer=lambda x, *starts, shape: x.update(shape),
    expand=lambda x, *starts, shape: dynamic_slice(x, starts, shape, allow_negative_indices=False),
)
_pad_at_p = Primitive(
    "pad_at",
    infer=lambda x, *_, shape: x.update(shape),
    expand=lambda x, value, *starts, shape: dynamic_update_slice(
        broadcast_to(value, shape), x, starts, allow_negative_indices=False
    ),
)


def _offsets(eqn: Eqn) -> Any:
    if eqn.primitive is slice_p and set(eqn.params["strides"]) == {1}:
        return eqn.params["start_indices"]
    if eqn.primitive is pad_p:
        config = eqn.params["padding_config"]
        if all(low >= 0 and high >= 0 and not gap for low, high, gap in config):
            return [low for low, _, _ in config]
    return None


def splits_as_slices(jaxpr: Jaxpr) -> Jaxpr:
    """Cut each piece of a long `split` where it is first read, so that `for row in x` repeats as
    a loop over `x[i]` does.
    """
    is_long = lambda eqn: eqn.primitive is split_p and len(eqn.outvars) >= _MIN_PIECES
    if not any(map(is_long, jaxpr.eqns)):
        return jaxpr
    eqns: list[Eqn] = []
    uncut: dict[Atom, Eqn] = {}
    for eqn in jaxpr.eqns:
        eqns += [uncut.pop(atom) for atom in eqn.invars if atom in uncut]
        if is_long(eqn):
            uncut.update(zip(eqn.outvars, _slices(eqn), strict=True))
        else:
            eqns.append(eqn)
    eqns += [uncut.pop(atom) for atom in jaxpr.outvars if atom in uncut]
    return build_jaxpr(jaxpr.invars, jaxpr.outvars, eqns)


def _slices(split: Eqn) -> Iterator[Eqn]:
    shape, axis, sizes = split.invars[0].aval.shape, split.params["axis"], split.params["sizes"]
    for piece, size, end in zip(split.outvars, sizes, itertools.accumulate(sizes), strict=True):
        params = {
            "start_indices": replaced([0] * len(shape), axis, end - size),
            "limit_indices": replaced(shape, axis, end),
            "strides": (1,) * len(shape),
        }
        yield Eqn(slice_p, split.invars, [piece], params, split.source)


def without_offsets(eqn: Eqn) -> dict[str, Any]:
    """The parameters that the equation has after `with_offsets_as_operands`."""
    return eqn.params if _offsets(eqn) is None else {"shape": eqn.outvars[0].aval.shape}


def with_offsets_as_operands(eqn: Eqn) -> Eqn:
    starts = [literal(start, dtypes.int32) for start in _offsets(eqn)]
    primitive = _slice_at_p if eqn.primitive is slice_p else _pad_at_p
    return Eqn(primitive, [*eqn.invars, *starts], eqn.outvars, without_offsets(eqn), eqn.source)
