"""Moving wide keys as integers, in programs for several devices.

XLA's partitioner may pick elements from shards by adding zeros to them. That would change a key
that is stored as a subnormal number or a NaN (`ops/wide_keys.py`).
"""

from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr
from xlafront._src.core.stage import rebind
from xlafront._src.ops.wide_keys import key_half_p, wide_key, wide_key_p
from xlafront._src.optimize.edit import append, substitute
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import WIDE_KEYS


def move_keys_by_halves(jaxpr: Jaxpr) -> Jaxpr:
    """The same program, in which each operation that rearranges wide keys is applied per half."""
    takes_keys = any(aval.dtype in WIDE_KEYS for aval in jaxpr.in_avals)
    return _rewritten(jaxpr) if takes_keys or wide_key_p in jaxpr.primitives else jaxpr


def _rewritten(jaxpr: Jaxpr) -> Jaxpr:
    eqns = [eqn.with_bodies(_rewritten) if eqn.primitive.holds else eqn for eqn in jaxpr.eqns]
    return substitute(Jaxpr(jaxpr.invars, jaxpr.outvars, eqns), _by_halves)


def _by_halves(eqn: Eqn, eqns: list[Eqn]) -> list[Atom] | None:
    primitive = eqn.primitive
    if primitive.opaque or primitive.elementwise or primitive.sets_variance:
        return None
    takes_keys = any(atom.aval.dtype in WIDE_KEYS for atom in eqn.invars)
    if not (takes_keys and all(var.aval.dtype in WIDE_KEYS for var in eqn.outvars)):
        return None

    def on_half(operands: tuple[Array, ...], index: int) -> list[Array]:
        halves = [key_half_p.bind(x, index=index) if x.dtype in WIDE_KEYS else x for x in operands]
        return primitive.listed(rebind(eqn, halves))

    def twice(*operands: Array) -> list[Array]:
        results = zip(on_half(operands, 0), on_half(operands, 1), eqn.outvars, strict=True)
        return [wide_key([first, second], var.aval.dtype) for first, second, var in results]

    return append(eqns, twice, *eqn.invars)
