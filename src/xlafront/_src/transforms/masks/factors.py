"""A mask is a conjunction of factors, each of which varies along only some axes.

Keeping them apart keeps "this row is padding" recognizable after an elementwise mask has joined it.
"""

import enum
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.ops.pointwise.logic import not_p
from xlafront._src.ops.reduce.reductions import reduce_or
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import reshape, transpose
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ConcreteArray
from xlafront._src.values.convert import from_numpy, literal
from xlafront._src.values.types import Shape

Axes = tuple[int, ...]
BOOL = np.dtype(bool)
_MOST_FACTORS = 3  # Each costs a select.
_LONGEST_CONSTANT = 1 << 16


class Test:
    """An array of booleans. Its axes of size one mean nothing."""

    __slots__ = ("_array", "vma")

    def __init__(self, array: Array) -> None:
        self._array, self.vma = array, array.aval.vma

    def array(self) -> Array:
        return self._array

    def __eq__(self, other: object) -> bool:
        return type(other) is Test and self._array is other._array

    def __hash__(self) -> int:
        return id(self._array)


class Deferred:
    """A test that is computed from other factors, if it turns out to matter."""

    __slots__ = ("_array", "_make", "_needs", "vma")

    def __init__(
        self, make: Callable[[], Array], needs: Sequence["Factor"], vma: Iterable[Any] = ()
    ) -> None:
        self._array: Array | None = None
        self._make: Any = make
        self._needs = [factor.test for factor in needs]
        self.vma: frozenset[Any] = frozenset(vma).union(*(test.vma for test in self._needs))

    def array(self) -> Array:
        stack = [self]  # An unrolled loop makes a chain too long for recursion.
        while self._array is None:
            top = stack[-1]
            waiting = [x for x in top._needs if type(x) is Deferred and x._array is None]
            stack += waiting
            if not waiting and stack.pop()._array is None:
                top._array, top._make, top._needs = top._make(), None, []
        return self._array


class Positions(NamedTuple):
    """A test along one axis that is known while tracing: bit `i` says that `i` was read."""

    bits: int
    size: int
    vma: frozenset[Any] = frozenset()

    def array(self) -> Array:
        if not self.bits:
            return literal(False, BOOL)
        start, stop = (self.bits & -self.bits).bit_length() - 1, self.bits.bit_length()
        if self.bits.bit_count() < stop - start and self.size <= _LONGEST_CONSTANT:
            packed = np.frombuffer(self.bits.to_bytes(self.size // 8 + 1, "little"), np.uint8)
            return from_numpy(np.unpackbits(packed, count=self.size, bitorder="little") > 0)
        index = iota(dtypes.int32, self.size)
        return (index >= start) & (index < stop)


class Cause(enum.IntEnum):
    """Why elements are not read. It decides how far their factor is followed.

    All pass through elementwise operations, shape operations and calls. Only a `strong` one goes
    where that costs more than a select: through products, loops, branches and users' rules.
    """

    GATE = 0  # A function like `max` dropped them.
    GAP = 1  # An index left them out.
    PATTERN = 2  # A `where` that is unlikely to mask whole rows; see `patterns.py`.
    WHERE = 3


GATE, GAP, PATTERN, WHERE = Cause


class Factor(NamedTuple):
    """The cotangent is zero wherever `test` is not `sense`.

    Attributes:
        axes: where the test's axes lie in the cotangent.
    """

    test: Test | Deferred | Positions
    axes: Axes
    cause: Cause
    sense: bool = True

    def placed(self, shape: Shape) -> Array:
        """The test, such that it broadcasts to `shape`."""
        array, target = self.test.array(), thin(shape, self.axes)
        if list(self.axes) != sorted(self.axes):
            order = sorted(range(len(self.axes)), key=self.axes.__getitem__)
            array = transpose(reshape(array, [shape[axis] for axis in self.axes]), order)
        fits = (1,) * (len(shape) - array.ndim) + array.shape == target
        return array if fits else reshape(array, target)


Factors = tuple[Factor, ...]


def thin(shape: Shape, axes: Iterable[int]) -> Shape:
    """The shape with all other axes of size one."""
    kept = set(axes)
    return tuple([size if axis in kept else 1 for axis, size in enumerate(shape)])


def wide_axes(shape: Shape, start: int = 0) -> Axes:
    return tuple([axis for axis, size in enumerate(shape, start) if size != 1])


def axes_of(factors: Iterable[Factor]) -> Axes:
    return tuple(sorted({axis for factor in factors for axis in factor.axes}))


def factor_for(pred: Array, ndim: int, cause: Cause, sense: bool = True) -> Factor:
    """The factor of a predicate that broadcasts to a cotangent with `ndim` axes."""
    return Factor(Test(pred), wide_axes(pred.shape, ndim - pred.ndim), cause, sense)


_NOTHING = Positions(0, 1)


def nowhere(cause: Cause) -> Factor:
    return Factor(_NOTHING, (), cause)


def is_nowhere(factors: Iterable[Factor]) -> bool:
    return any(factor.test is _NOTHING for factor in factors)


def at_positions(bits: int, size: int, axis: int) -> Factors:
    bits &= (1 << size) - 1
    if bits.bit_count() == size:
        return ()
    return (Factor(Positions(bits, size), (axis,), GAP) if bits else nowhere(GAP),)


def strong(factors: Iterable[Factor]) -> Factors:
    """Those of a `where`, and beside one the gaps: `where(keep, y[0], 0)` chose those too."""
    found = tuple([factor for factor in factors if factor.cause is not GATE])
    return found if any(factor.cause >= PATTERN for factor in found) else ()


def strongest(factors: Iterable[Factor]) -> Cause:
    """The cause of a factor that is computed from these strong ones."""
    return WHERE if any(factor.cause is WHERE for factor in factors) else PATTERN


def worth_combining(factors: Iterable[Factor]) -> Factors:
    """The strong factors, less the gaps that vary along several axes.

    A label's gap in a cross-entropy is as large as the logits, and says nothing of their rows.
    """
    return tuple([x for x in strong(factors) if x.cause >= PATTERN or len(x.axes) < 2])


def within(factors: Iterable[Factor], axes: Iterable[int]) -> Factors:
    """The factors that vary along no other axes."""
    allowed = set(axes)
    return tuple([factor for factor in factors if allowed.issuperset(factor.axes)])


def all_hold(factors: Sequence[Factor], shape: Shape) -> Array:
    """Their conjunction, with the rank of `shape`."""
    tests = [x.placed(shape) if x.sense else not_p.bind(x.placed(shape)) for x in factors]
    result = functools.reduce(operator.and_, tests or [literal(True, BOOL)])
    return reshape(result, thin(shape, axes_of(factors)))


def compacted(factors: Factors, shape: Shape) -> Factors:
    """The same mask. If it has many factors, those of one kind become one."""
    if len(factors) <= _MOST_FACTORS:
        return factors
    kinds: dict[tuple[Axes, Cause], list[Factor]] = {}
    for factor in factors:
        kinds.setdefault((axes_of([factor]), factor.cause), []).append(factor)
    return tuple(
        Factor(Deferred(functools.partial(all_hold, group, shape), group), *kind)
        if len(group) > 1
        else group[0]
        for kind, group in kinds.items()
    )


def moved(factors: Iterable[Factor], targets: Mapping[int, int]) -> Factors:
    """Those whose axes all have a target, on those targets."""
    return tuple(
        factor._replace(axes=tuple([targets[axis] for axis in factor.axes]))
        for factor in within(factors, targets)
    )


def _mixed(factors: Sequence[Factor], targets: Mapping[int, int]) -> Factors:
    return tuple([x for x in worth_combining(factors) if not targets.keys() >= set(x.axes)])


def summed(factors: Sequence[Factor], shape: Shape, targets: Mapping[int, int]) -> Factors:
    """The mask of a sum over the axes that have no target: it is read if any of its terms is."""
    mixed = _mixed(factors, targets)
    if not mixed:
        return moved(factors, targets)
    gone = [axis for axis in axes_of(mixed) if axis not in targets]
    test = Deferred(lambda: reduce_or(all_hold(mixed, shape), gone), mixed)
    axes = tuple([targets[axis] for axis in axes_of(mixed) if axis in targets])
    return (*moved(factors, targets), Factor(test, axes, strongest(mixed)))


def projected(factors: Sequence[Factor], shape: Shape, targets: Mapping[int, int]) -> Factors:
    """Like `summed`, but without a new factor that is not likely to be worth its select."""
    mixed = _mixed(factors, targets)
    is_useful = strongest(mixed) is WHERE and not targets.keys().isdisjoint(axes_of(mixed))
    if not is_useful or (len(mixed) == 1 and _reads_every_sum(mixed[0], shape, targets)):
        return moved(factors, targets)
    return summed(factors, shape, targets)


def _reads_every_sum(factor: Factor, shape: Shape, targets: Mapping[int, int]) -> bool:
    """Whether a test that is at hand on the host shows that no sum is wholly masked."""
    array = factor.test.array() if type(factor.test) is Test else None
    if type(array) is not ConcreteArray or array._host is None:
        return False
    values = array._host.reshape([shape[axis] for axis in factor.axes])
    gone = tuple([i for i, axis in enumerate(factor.axes) if axis not in targets])
    return bool(values.any(gone).all() if factor.sense else not values.all(gone).any())


def reshaped(factors: Factors, old: Shape, new: Shape) -> Factors:
    # The axes fall into runs that hold the same elements before and after.
    runs: list[tuple[Axes, Axes]] = []
    before, after = wide_axes(old), wide_axes(new)
    while before and after:
        i, j = next(
            (i, j)
            for i, j in itertools.product(range(1, len(before) + 1), range(1, len(after) + 1))
            if math.prod(old[a] for a in before[:i]) == math.prod(new[a] for a in after[:j])
        )
        runs.append((before[:i], after[:j]))
        before, after = before[i:], after[j:]
    whole = {a[0]: b[0] for a, b in runs if len(a) == len(b) == 1}

    def regrouped(factor: Factor) -> Factor:
        touched = [run for run in runs if not set(run[0]).isdisjoint(factor.axes)]
        source, target = (sum(side, ()) for side in zip(*touched, strict=True))
        spread = lambda: broadcast_to(all_hold([factor], old), thin(old, source))
        test = Deferred(lambda: reshape(spread(), thin(new, target)), [factor])
        return Factor(test, target, factor.cause)

    mixed = [factor for factor in factors if not whole.keys() >= set(factor.axes)]
    return moved(factors, whole) + tuple(map(regrouped, mixed))


def shared_axes(sides: Sequence[Sequence[Axes]]) -> tuple[Axes, ...]:
    """Along which axes the factors of a disjunction vary, given those of each side's factors."""
    choices = {tuple(sorted(axes)) for side in sides for axes in side}
    choices.add(tuple(sorted({axis for axes in choices for axis in axes})))
    found: list[Axes] = []
    is_inside = lambda axes, others: set(others).issuperset(axes)
    for choice in sorted(choices, key=lambda axes: (len(axes), axes)):
        is_new = lambda axes: not any(is_inside(axes, earlier) for earlier in found)
        if all(any(is_inside(axes, choice) and is_new(axes) for axes in side) for side in sides):
            found.append(choice)
    return tuple(found)


def either(first: Factors, second: Factors, shape: Shape) -> Factors:
    """The mask of a sum of two cotangents."""
    if is_nowhere(first) or is_nowhere(second):
        return second if is_nowhere(first) else first
    common = tuple([factor for factor in first if factor in second])
    sides = [tuple([x for x in side if x not in common]) for side in (first, second)]
    if not all(sides):
        return common
    is_strong, cause = any(map(strong, sides)), strongest(sides[0] + sides[1])
    if any(x._replace(sense=not x.sense) in sides[1] for x in sides[0]):
        cause = PATTERN  # The two sides of one `where`, as in `elu`, rarely leave out a row.
    if not is_strong:
        for a, b in itertools.product(*sides):
            if type(a.test) is type(b.test) is Positions and a.axes == b.axes:
                common += at_positions(a.test.bits | b.test.bits, a.test.size, a.axes[0])
        sides = [tuple([x for x in side if type(x.test) is not Positions]) for side in sides]

    def along(axes: Axes) -> Factor:
        a, b = (within(side, axes) for side in sides)
        test = Deferred(lambda: all_hold(a, shape) | all_hold(b, shape), a + b)
        return Factor(test, axes_of(a + b), cause if is_strong else min(x.cause for x in a + b))

    choices = shared_axes([[x.axes for x in side] for side in sides])
    # Axis by axis, two cells in different rows and columns would count as four.
    joint = axes_of(strong(sides[0] + sides[1]))
    if is_strong and not any(set(axes).issuperset(joint) for axes in choices):
        choices = (joint,) if all(within(side, joint) for side in sides) else choices
    return common + tuple(map(along, choices))
