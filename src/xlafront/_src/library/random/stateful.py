"""A generator with state, in the manner of NumPy's: a key, and a counter in a ref."""

import dataclasses
import secrets
from collections.abc import Sequence
from typing import Any

from xlafront._src.api.effects.refs import new_ref
from xlafront._src.base.config import local
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.library.random import keys
from xlafront._src.library.random.discrete import randint
from xlafront._src.library.random.normal import normal
from xlafront._src.library.random.uniform import uniform
from xlafront._src.ops.effects.refs import Ref
from xlafront._src.ops.shape.broadcasting import broadcast_shapes, broadcast_to
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.tree_nodes import register_dataclass
from xlafront._src.values.types import Shape, as_shape

Size = int | Sequence[int] | None


def _shape(size: Size, *parameters: ArrayLike) -> Shape:
    if size is not None:
        return as_shape(size)
    return broadcast_shapes((), *[operand("StatefulPRNG", x).shape for x in parameters])


@dataclasses.dataclass(frozen=True, eq=False)
class StatefulPRNG:
    """What `stateful_rng` makes: a pytree, each of whose draws gives new numbers.

    A `size` of None is the common shape of the other arguments.
    """

    _base_key: Array
    _counter: Ref

    def key(self, shape: int | Sequence[int] = ()) -> Array:
        """A new key, or an array of them."""
        if self._base_key.ndim:
            raise ValueError("A generator from split draws only inside a vmap over it.")
        count = self._counter[...]
        self._counter[...] = count + 1
        fresh = keys.fold_in(self._base_key, count)
        return keys.split(fresh, as_shape(shape)) if as_shape(shape) else fresh

    def random(self, size: Size = None, dtype: DTypeLike = float) -> Array:
        """Uniform floats from 0 up to 1."""
        return uniform(self.key(), _shape(size), dtype)

    def uniform(
        self,
        low: ArrayLike = 0,
        high: ArrayLike = 1,
        size: Size = None,
        *,
        dtype: DTypeLike = float,
    ) -> Array:
        """Uniform floats from `low` up to `high`."""
        return uniform(self.key(), _shape(size, low, high), dtype, low, high)

    def normal(
        self,
        loc: ArrayLike = 0,
        scale: ArrayLike = 1,
        size: Size = None,
        *,
        dtype: DTypeLike = float,
    ) -> Array:
        """Normal floats with the mean `loc` and the standard deviation `scale`."""
        standard = normal(self.key(), _shape(size, loc, scale), dtype)
        return (standard * scale + loc).astype(standard.dtype)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        *,
        dtype: DTypeLike = int,
    ) -> Array:
        """Uniform integers from `low` up to `high`, or from 0 up to `low`."""
        low, high = (0, low) if high is None else (low, high)
        return randint(self.key(), _shape(size, low, high), low, high, dtype)

    def split(self, num: int | Sequence[int]) -> "StatefulPRNG":
        """Independent generators along leading axes, for `vmap` or `shard_map`."""
        return StatefulPRNG(self.key(num), new_ref(broadcast_to(as_array(0), as_shape(num))))

    def spawn(self, n_children: int) -> list["StatefulPRNG"]:
        """A list of independent generators."""
        return [StatefulPRNG(key, new_ref(0)) for key in self.key(n_children)]


register_dataclass(StatefulPRNG)


def stateful_rng(seed: ArrayLike | None = None, *, impl: Any = None) -> StatefulPRNG:
    """Make a random generator that needs no splitting of keys. Jitted code may close over it.

    Args:
        seed: an integer. By default it comes from the system, which a traced function may not do.
        impl: as for `random.key`.

    Returns:
        A generator with `random`, `uniform`, `normal` and `integers`, as NumPy's has.
    """
    if seed is None and local.trace.parent is not None:
        raise TypeError(
            "Inside a transformation stateful_rng needs a seed, or each call would have the same."
        )
    return StatefulPRNG(
        keys.key(secrets.randbits(63) if seed is None else seed, impl=impl), new_ref(0)
    )
