"""What all sparse formats have in common."""

import abc
import math
from collections.abc import Hashable, Sequence
from typing import Any, NoReturn, Self

from xlafront._src.api.shaped_nodes import ShapedNode
from xlafront._src.values import tree
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import Shape, as_shape

Axes = Sequence[int]
DotAxes = tuple[tuple[Axes, Axes], tuple[Axes, Axes]]  # As `lax.dot_general`'s dimension numbers.


class SparseEfficiencyError(ValueError):
    """An operation would store far more than the array's entries."""


class SparseEfficiencyWarning(UserWarning):
    """An operation stores far more than the array's entries."""


class CuSparseEfficiencyWarning(SparseEfficiencyWarning):
    """For programs that filter it. xlafront does not use cuSPARSE, and never gives this warning."""


class JAXSparse(abc.ABC):
    """The base of the sparse formats. Each is a pytree whose first leaf, `data`, has the values."""

    data: Array
    shape: Shape
    __hash__ = None  # type: ignore[assignment]
    __array_ufunc__ = None  # NumPy's operators then defer to ours.

    def __init__(self, args: Sequence[ArrayLike], *, shape: Sequence[int]) -> None:
        self.shape = as_shape(shape)

    @property
    def nse(self) -> int:
        """The number of stored entries in each batch, with padding and duplicates."""
        return self.data.size

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements, stored or not."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a sparse array without axes.")
        return self.shape[0]

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(f"{self} is not an array. Call todense(), or use sparse.sparsify.")

    def __repr__(self) -> str:
        try:
            return f"{type(self).__name__}({self.dtype}{list(self.shape)}, {self._layout()})"
        except AttributeError:  # `tree.map` may put anything in place of the arrays.
            return f"{type(self).__name__}(<invalid>)"

    def _layout(self) -> str:
        counts = {name: getattr(self, name, 0) for name in ("n_batch", "n_dense")}
        return ", ".join([f"nse={self.nse}", *(f"{k}={n}" for k, n in counts.items() if n)])

    def block_until_ready(self) -> Self:
        for leaf in self.tree_flatten()[0]:
            leaf.block_until_ready()
        return self

    @abc.abstractmethod
    def tree_flatten(self) -> tuple[tuple[Array, ...], Hashable]: ...

    @classmethod
    @abc.abstractmethod
    def tree_unflatten(cls, aux_data: Any, children: Sequence[Array]) -> Self: ...


class Format(JAXSparse):
    """One of our own formats. It names its arrays and its other attributes, and is a pytree."""

    _arrays: tuple[str, ...] = ()
    _statics: tuple[str, ...] = ("shape",)

    def __init_subclass__(cls, is_pytree: bool = False) -> None:
        if is_pytree:
            tree.register_node(cls, cls.tree_flatten, cls.tree_unflatten)

    def tree_flatten(self) -> tuple[tuple[Array, ...], Hashable]:
        read = lambda names: tuple([getattr(self, name) for name in names])
        return read(self._arrays), read(self._statics)

    @classmethod
    def tree_unflatten(cls, aux_data: Any, children: Sequence[Array]) -> Self:
        new = object.__new__(cls)
        vars(new).update(zip((*cls._statics, *cls._arrays), (*aux_data, *children), strict=True))
        return new

    def _replace(self, **changes: object) -> Self:
        new = object.__new__(type(self))
        vars(new).update(vars(self), **changes)
        return new


class BatchedFormat(Format, ShapedNode):
    """A format whose axes are batch axes, then sparse ones, then dense ones."""

    indices: Array
    indices_sorted: bool
    unique_indices: bool
    _statics = ("shape", "indices_sorted", "unique_indices")

    @property
    @abc.abstractmethod
    def n_batch(self) -> int:
        """The number of leading axes along which there are separate sets of entries."""

    @property
    def n_dense(self) -> int:
        """The number of trailing axes, which each entry stores whole."""
        return self.data.ndim - 1 - self.n_batch

    @property
    def n_sparse(self) -> int:
        """The number of axes that an entry's index addresses."""
        return self.ndim - self.n_batch - self.n_dense

    @property
    def nse(self) -> int:
        """The number of stored entries in each batch, with padding and duplicates."""
        return self.indices.shape[self.n_batch]

    def _without_axis(self, axis: int) -> Self:
        if not 0 <= axis < self.n_batch:
            raise ValueError(
                f"Only the batch axes of a sparse array can be mapped, counted from 0, but {self} "
                f"has {self.n_batch} and the axis is {axis}. Make it with a larger n_batch."
            )
        size = self.shape[axis]
        arrays = {name: getattr(self, name) for name in self._arrays}
        whole = {k: x if x.shape[axis] == size else x.repeat(size, axis) for k, x in arrays.items()}
        return self._replace(**whole, shape=self.shape[:axis] + self.shape[axis + 1 :])

    def _with_axis(self, axis: int, size: int) -> Self:
        if not 0 <= axis <= self.n_batch:
            raise ValueError(
                f"A mapped axis becomes a batch axis of {self}, so its place is from 0 to "
                f"{self.n_batch}, not {axis}."
            )
        return self._replace(shape=(*self.shape[:axis], size, *self.shape[axis:]))

    def _require(self, condition: bool, rule: str) -> None:
        if not condition:
            arrays = ", ".join(f"{name} {getattr(self, name).aval}" for name in self._arrays)
            name = type(self).__name__
            raise ValueError(f"Invalid {name} of shape {self.shape}: {rule}. Got {arrays}.")

    def _check_buffers(self, n_sparse: int) -> None:
        """`tree.map` and `scan` can change the arrays of a node that was valid when it was made."""
        n_batch, data = self.n_batch, self.data
        self._require(data.shape[n_batch : n_batch + 1] == (self.nse,), "one index for each entry")
        self._require(self.n_sparse == n_sparse, "batch, sparse and dense axes must add up to it")
        self._require(
            data.shape[n_batch + 1 :] == self.shape[n_batch + n_sparse :],
            "the data must end with the dense axes",
        )
        for x in self.tree_flatten()[0]:
            pairs = zip(x.shape[:n_batch], self.shape, strict=False)
            self._require(all(a in (1, b) for a, b in pairs), "batch axes must broadcast to it")
        is_index = lambda x: x.aval.kind in "iu0"  # A gradient has indices of dtype `float0`.
        self._require(all(map(is_index, self.tree_flatten()[0][1:])), "indices must be integers")
