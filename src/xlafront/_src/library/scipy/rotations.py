"""`Rotation` and `Slerp`. The formulas are in `quaternions.py`."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.core.trace import Tracer
from xlafront._src.library.linalg.matrices import as_column
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.promotion import real_operands
from xlafront._src.library.numpy.rearranging import roll
from xlafront._src.library.numpy.searching import searchsorted
from xlafront._src.library.numpy.shapes import atleast_2d
from xlafront._src.library.random.normal import normal
from xlafront._src.library.scipy import quaternions
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.tree_nodes import register_dataclass
from xlafront._src.values.types import Shape

Numbers = ArrayLike | Sequence[Any]


def _floats(name: str, x: Numbers, ending: Shape = ()) -> Array:
    (array,) = real_operands(name, asarray(x))
    if ending and array.shape[-len(ending) :] != ending:
        wanted = ", ".join(map(str, ending))
        raise ValueError(f"{name} takes shape (..., {wanted}), got shape {array.shape}.")
    return array


def _euler_axes(name: str, seq: str, fewest: int) -> tuple[tuple[int, ...], bool]:
    """The axes, and whether they stay fixed in space."""
    is_spelled = set(seq) <= set("xyz") or set(seq) <= set("XYZ")
    if (
        not is_spelled
        or not fewest <= len(seq) <= 3
        or any(a == b for a, b in itertools.pairwise(seq))
    ):
        raise ValueError(
            f"{name}: seq must be {'3' if fewest == 3 else 'up to 3'} axes, from either 'xyz' "
            f"(extrinsic) or 'XYZ' (intrinsic), with none twice in a row; got {seq!r}."
        )
    return tuple("xyz".index(axis) for axis in seq.lower()), seq.islower()


@register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Rotation:
    """A rotation in three dimensions, or an array of them, as SciPy's. It is a pytree.

    Attributes:
        quat: unit quaternions `(x, y, z, w)`. The constructor takes them as they are.

    Example:
        >>> turn = xf.scipy.spatial.transform.Rotation.from_euler("z", 60, degrees=True)
        >>> print((turn * turn).apply([2, 0, 0]).round(3))
        [-1.     1.732  0.   ]
    """

    quat: Array

    @classmethod
    def from_quat(cls, quat: Numbers, *, scalar_first: bool = False) -> Self:
        """From quaternions of any nonzero length."""
        q = _floats("from_quat", quat, (4,))
        return cls(quaternions.normalized(roll(q, -1, -1) if scalar_first else q))

    @classmethod
    def from_matrix(cls, matrix: Numbers) -> Self:
        """From rotation matrices. One that is slightly off gives the nearest rotation."""
        return cls(quaternions.from_matrix(_floats("from_matrix", matrix, (3, 3))))

    @classmethod
    def from_rotvec(cls, rotvec: Numbers, degrees: bool = False) -> Self:
        """From vectors along the axis, as long as the angle."""
        return cls(quaternions.from_rotvec(_floats("from_rotvec", rotvec, (3,)), degrees))

    @classmethod
    def from_mrp(cls, mrp: Numbers) -> Self:
        """From modified Rodrigues parameters."""
        return cls(quaternions.from_mrp(_floats("from_mrp", mrp, (3,))))

    @classmethod
    def from_euler(cls, seq: str, angles: Numbers, degrees: bool = False) -> Self:
        """From an angle for each axis of `seq`: fixed ones in lower case, moving ones in upper."""
        axes, is_extrinsic = _euler_axes("from_euler", seq, 1)
        given = asarray(angles)
        if len(axes) == 1 and given.ndim < 2 and given.shape != (1,):
            given = as_column(given)
        given = _floats(f"from_euler with {seq!r}", given, (len(axes),))
        return cls(quaternions.from_euler(given, axes, is_extrinsic, degrees))

    @classmethod
    def identity(cls, num: int | None = None, dtype: DTypeLike = float) -> Self:
        """The rotation that changes nothing, or `num` of them."""
        return cls(broadcast_to(asarray([0, 0, 0, 1], dtype), (4,) if num is None else (num, 4)))

    @classmethod
    def random(cls, random_key: Array, num: int | None = None) -> Self:
        """A uniformly distributed rotation, or `num` of them."""
        return cls.from_quat(normal(random_key, (4,) if num is None else (num, 4)))

    @classmethod
    def concatenate(cls, rotations: Sequence["Rotation"]) -> Self:
        """All the rotations along one first axis. A single one counts as an array of one."""
        return cls(concatenate([atleast_2d(rotation.quat) for rotation in rotations]))

    @property
    def single(self) -> bool:
        """Whether this is one rotation, and not an array of them."""
        return self.quat.ndim == 1

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if self.single:
            raise TypeError("A single rotation has no len().")
        return self.quat.shape[0]

    def __getitem__(self, indexer: Any) -> Self:
        if self.single:
            raise TypeError("A single rotation cannot be indexed.")
        indices = indexer if isinstance(indexer, tuple) else (indexer,)
        indices = tuple(asarray(i) if isinstance(i, list) else i for i in indices)
        return type(self)(self.quat[(*indices, slice(None))])

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __mul__(self, other: "Rotation") -> Self:
        """The rotation that applies `other` first."""
        if not isinstance(other, Rotation):
            return NotImplemented
        return type(self)(quaternions.composed(self.quat, other.quat))

    def apply(self, vectors: Numbers, inverse: bool = False) -> Array:
        """Rotate vectors of shape (..., 3), whose leading axes broadcast with the rotations'."""
        rotation = self.inv() if inverse else self
        return quaternions.applied(rotation.quat, _floats("apply", vectors, (3,)))

    def as_quat(self, canonical: bool = False, scalar_first: bool = False) -> Array:
        """The quaternions. `canonical` picks the one of `q` and `-q` with a positive `w`."""
        q = quaternions.canonical(self.quat) if canonical else self.quat
        return roll(q, 1, -1) if scalar_first else q

    def as_matrix(self) -> Array:
        """The rotation matrices."""
        return quaternions.as_matrix(self.quat)

    def as_rotvec(self, degrees: bool = False) -> Array:
        """Vectors along the axis, as long as the angle, which is at most a half turn."""
        return quaternions.as_rotvec(self.quat, degrees)

    def as_mrp(self) -> Array:
        """The modified Rodrigues parameters, of length at most 1."""
        return quaternions.as_mrp(self.quat)

    def as_euler(self, seq: str, degrees: bool = False) -> Array:
        """Three angles for `from_euler`. In gimbal lock, the last is zero."""
        return quaternions.as_euler(self.quat, *_euler_axes("as_euler", seq, 3), degrees)

    def inv(self) -> Self:
        """The rotation that undoes this one."""
        return type(self)(quaternions.inverted(self.quat))

    def magnitude(self) -> Array:
        """The angle, in radians."""
        return quaternions.magnitude(self.quat)

    def mean(self, weights: Numbers | None = None) -> Self:
        """The rotation whose matrix is nearest to all of these, in the weighted sum of squares."""
        given = None if weights is None else _floats("mean", weights)
        if not self.quat.size:
            raise ValueError("There is no mean of no rotations.")
        if given is not None and given.shape != self.quat.shape[:-1]:
            raise ValueError(
                f"mean takes a weight for each rotation, shape {self.quat.shape[:-1]}, got shape "
                f"{given.shape}."
            )
        return type(self)(quaternions.mean(self.quat, given))


@register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Slerp:
    """Rotations that turn evenly from one key frame to the next. Make it with `Slerp.init`.

    Attributes:
        times: of the key frames.
        timedelta, rotations, rotvecs: each interval's length, its first rotation, and its turn.
    """

    times: Array
    timedelta: Array
    rotations: Rotation
    rotvecs: Array

    @classmethod
    def init(cls, times: Numbers, rotations: Rotation) -> Self:
        """From at least two `rotations`, at strictly ascending `times`."""
        if not isinstance(rotations, Rotation):
            raise TypeError(f"Slerp takes a Rotation, got {type(rotations).__name__}.")
        given, shape = asarray(times), rotations.quat.shape[:-1]
        if given.ndim != 1 or given.shape != shape or given.size < 2:
            raise ValueError(
                "Slerp takes a vector of at least 2 times and as many rotations, got shapes "
                f"{given.shape} and {shape}."
            )
        if (
            not isinstance(given, Tracer)
            and not (np.asarray(given)[1:] > np.asarray(given)[:-1]).all()
        ):
            raise ValueError("The times of Slerp must strictly ascend.")
        at, starts = _floats("Slerp", given), rotations[:-1]
        return cls(at, at[1:] - at[:-1], starts, (starts.inv() * rotations[1:]).as_rotvec())

    def __call__(self, times: Numbers) -> Rotation:
        """The rotations at `times`. Beyond the key frames, the first or the last turn goes on."""
        return Rotation(_turned(self, _floats("Slerp", times)))


@composite()
def _turned(path: Slerp, times: Array) -> Array:
    interval = searchsorted(path.times[1:-1], times)
    part = convert((times - path.times[interval]) / path.timedelta[interval], path.rotvecs.dtype)
    turn = quaternions.from_rotvec(as_column(part) * path.rotvecs[interval])
    return quaternions.composed(path.rotations.quat[interval], turn)
