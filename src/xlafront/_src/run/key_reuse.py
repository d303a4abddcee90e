"""`debug_key_reuse`: finding a random key that is used twice, before the program runs.

Each key in the program gets a number, which follows it through slices, calls and control flow. Two
uses of one number are an error. Between programs, an array remembers which of its keys are used.
"""

import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.base.errors import KeyReuseError
from xlafront._src.base.lists import cut
from xlafront._src.base.source import Source, describe, user_source, within
from xlafront._src.control.scan import scan_p
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.primitive import Holds
from xlafront._src.ops.key_use import consume_p
from xlafront._src.ops.shape.shapes import reshape_p, rev_p, transpose_p
from xlafront._src.ops.shape.slicing import concatenate_p, slice_p, split_p
from xlafront._src.values.types import ShapedArray

_MOVES = frozenset([reshape_p, rev_p, transpose_p, concatenate_p, slice_p, split_p])
Numbers = np.ndarray | None  # Like an array of keys; None for any other value.

# By the id of a live array of keys: where each of its used ones was used, by flat position.
_used_before: dict[int, dict[int, Source]] = {}


def check_key_reuse(jaxpr: Jaxpr, operands: Sequence[Any]) -> None:
    """Raise if running `jaxpr` on these arrays would reuse a key. Otherwise note its uses."""
    if consume_p not in jaxpr.primitives:
        return
    uses, arrays = _Uses(), {id(x): x for x in operands if x.aval.kind == "k"}
    numbers: dict[int, Any] = {i: uses.fresh(x.aval) for i, x in arrays.items()}
    for i, own in numbers.items():
        uses.used |= {int(own.flat[at]): source for at, source in _used_before.get(i, {}).items()}
    uses.run(jaxpr, [numbers.get(id(x)) for x in operands], user_source())
    for i, own in numbers.items():
        if i not in _used_before:
            weakref.finalize(arrays[i], _used_before.pop, i, None)
        flat = enumerate(own.ravel().tolist())
        _used_before[i] = {at: uses.used[number] for at, number in flat if number in uses.used}


class _Uses:
    def __init__(self) -> None:
        self.count = 0
        self.used: dict[int, Source] = {}

    def fresh(self, aval: ShapedArray) -> Numbers:
        if aval.kind != "k" or aval.is_symbolic:
            return None
        self.count += (size := math.prod(aval.shape))
        return np.arange(self.count - size, self.count).reshape(aval.shape)

    def use(self, numbers: Numbers, source: Source) -> None:
        for number in [] if numbers is None else numbers.ravel().tolist():
            if number in self.used:
                raise KeyReuseError(
                    f"A random key is used at {describe(source)}, but was already consumed at "
                    f"{describe(self.used[number])}. Give each use its own key, from random.split "
                    "or random.fold_in. If the reuse is meant, pass random.clone(key)."
                )
            self.used[number] = source

    def run(self, jaxpr: Jaxpr, inputs: Sequence[Numbers], source: Source) -> list[Numbers]:
        env: dict[Any, Numbers] = dict(zip(jaxpr.invars, inputs, strict=True))
        for eqn in jaxpr.eqns:
            found = self._apply(eqn, list(map(env.get, eqn.invars)), within(source, eqn.source))
            for var, numbers in zip(eqn.outvars, found or [None] * len(eqn.outvars), strict=True):
                env[var] = self.fresh(var.aval) if numbers is None else numbers
        return list(map(env.get, jaxpr.outvars))

    def _apply(self, eqn: Eqn, inputs: list[Any], source: Source) -> list[Numbers] | None:
        """The numbers of the results, where they are not new ones."""
        primitive, params = eqn.primitive, eqn.params
        if primitive is consume_p:
            self.use(inputs[0], source)
        elif primitive in _MOVES and primitive.numpy and all(x is not None for x in inputs):
            return primitive.listed(primitive.numpy(*inputs, **params))
        elif primitive.holds is Holds.CALL:
            return self.run(params["jaxpr"], inputs, source)
        elif primitive.holds is Holds.BRANCHES:
            before, after = self.used, []
            for branch in params["branches"]:
                self.used = dict(before)
                self.run(branch, inputs[1:], source)
                after.append(self.used)
            self.used = functools.reduce(dict.__or__, after)
        elif primitive.holds is Holds.LOOP:
            consts, carry, xs = cut(inputs, params["num_consts"], params["num_carry"])
            # A second step shows whether the body uses a key again that the first has used.
            for step in range(min(params["length"], 2) if primitive is scan_p else 2):
                rows = xs if step == 0 else [None] * len(xs)
                carry = self._run_on_parts(params["jaxpr"], consts + carry, rows, source)
                carry = carry[: params["num_carry"]]
            return carry + [None] * (len(eqn.outvars) - len(carry))
        elif primitive.holds in (Holds.REGION, Holds.DEFINITION):
            name = "jaxpr" if primitive.holds is Holds.REGION else "definition"
            self._run_on_parts(params[name], [], inputs, source)
        return None

    def _run_on_parts(
        self, body: Jaxpr, inputs: list[Numbers], wholes: list[Numbers], source: Source
    ) -> list[Numbers]:
        """Run a body whose last inputs are parts of `wholes`. Using a part uses the whole."""
        parts = list(map(self.fresh, body.in_avals[len(inputs) :]))
        results = self.run(body, inputs + parts, source)
        for part, whole in zip(parts, wholes, strict=True):
            numbers = [] if part is None else part.ravel().tolist()
            if place := next((self.used[n] for n in numbers if n in self.used), None):
                self.use(whole, place)
        return results
