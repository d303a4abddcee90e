"""From the tilings of an operation's operands to that of its result.

A rule, `(result_type, *operand_types, **params)`, yields claims: that some mesh axes split an axis
of the result. Where claims conflict or cannot be met, JAX raises. We let the first one win, unless
the option `strict_shardings` is on.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from xlafront._src.base.config import local
from xlafront._src.base.errors import ShardingTypeError
from xlafront._src.base.tracebacks import with_line
from xlafront._src.values.mesh import AxisNames
from xlafront._src.values.tilings import axes_of, tiling_for
from xlafront._src.values.types import ShapedArray, with_tiling

Claim = tuple[int | None, AxisNames]
TilingRule = Callable[..., Iterable[Claim]]
# In place of an axis of the result. With None, the mesh axes just go, as they do in a sum.
AMBIGUOUS = -1


def claims(x: ShapedArray, destinations: Iterable[int | None]) -> Iterator[Claim]:
    """Each axis of an operand passes its mesh axes on to its destination."""
    return zip(destinations, axes_of(x.tiling, x.ndim), strict=False)


def by_position(out: ShapedArray, *operands: ShapedArray, **_: object) -> Iterator[Claim]:
    """The default rule: leading axes keep their places."""
    for x in operands:
        yield from claims(x, range(out.ndim))


def by_broadcasting(out: ShapedArray, *operands: ShapedArray, **_: object) -> Iterator[Claim]:
    for x in operands:
        yield from claims(x, range(out.ndim - x.ndim, out.ndim))


def by_reducing(
    out: ShapedArray, *operands: ShapedArray, axes: Sequence[int], **_: object
) -> Iterator[Claim]:
    for x in operands:
        kept = iter(range(out.ndim))
        yield from claims(x, [None if axis in axes else next(kept) for axis in range(x.ndim)])


def whole(out: ShapedArray, *operands: ShapedArray, **_: object) -> Iterable[Claim]:
    return ()


def tiled(
    rule: TilingRule, out: ShapedArray, operands: Sequence[ShapedArray], params: dict[str, object]
) -> tuple[ShapedArray, bool]:
    """A result's type with its tiling, and whether every claim was met."""
    tilings = [x.tiling for x in operands if x.tiling]
    mesh, axes = tilings[0].mesh, list(axes_of(None, out.ndim))
    is_clear = all(other.mesh.shape_tuple == mesh.shape_tuple for other in tilings)
    for destination, names in rule(out, *operands, **params):
        if names and destination is not None:
            if destination != AMBIGUOUS and not axes[destination]:
                axes[destination] = names
            is_clear = is_clear and destination != AMBIGUOUS and axes[destination] == names
    tiling = tiling_for(mesh, axes, out.shape)
    return with_tiling(out, tiling), is_clear and axes_of(tiling, out.ndim) == tuple(axes)


def joined(aval: ShapedArray, *others: ShapedArray) -> ShapedArray:
    """`aval`, split also as far as others of its shape are: the type of a carry or of a branch."""
    if not any(other.tiling for other in others):
        return aval
    return tiled(by_position, aval, [aval, *others], {})[0]


def refuse_if_strict(problem: Callable[[], str]) -> None:
    """Call this on making a choice that JAX leaves to the user.

    An equation that is bound again brings its own source, and has been judged already.
    """
    if local.settings.is_strict and local.settings.strict_shardings and local.source is None:
        advice = "Pass out_sharding, or reshard first. The option strict_shardings is on."
        raise with_line(ShardingTypeError(f"{problem()} {advice}"))
