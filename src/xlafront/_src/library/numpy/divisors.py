"""Greatest common divisors and least common multiples."""

import numpy as np

from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.library.numpy.promotion import check_arguments, promote
from xlafront._src.library.numpy.reduce import reductions
from xlafront._src.library.numpy.shapes import broadcast_arrays
from xlafront._src.ops.pointwise.arithmetic import rem
from xlafront._src.ops.pointwise.elementwise import INTEGER, elementwise, select
from xlafront._src.values.array import Array, ArrayLike


def _euclid(x: Array, y: Array) -> Array:
    def step(pair: tuple[Array, ...]) -> tuple[Array, ...]:
        x, y = pair
        return select(y == 0, x, y), select(y == 0, y, rem(x, y))

    return abs(while_loop(lambda pair: reductions.any(pair[1]), step, broadcast_arrays(x, y))[0])


_gcd_p = elementwise("gcd", INTEGER, np.gcd, None, expand=_euclid)


def _integers(name: str, x1: ArrayLike, x2: ArrayLike) -> list[Array]:
    arrays = promote(name, x1, x2)
    if arrays[0].aval.kind not in INTEGER:
        raise ValueError(f"{name} takes integers, got {arrays[0].dtype}.")
    return arrays


def gcd(x1: ArrayLike, x2: ArrayLike) -> Array:
    """The greatest common divisor of each pair."""
    return _gcd_p.bind(*_integers("gcd", x1, x2))


def lcm(x1: ArrayLike, x2: ArrayLike) -> Array:
    """The least common multiple of each pair."""
    check_arguments("lcm", x1, x2)
    x, y = _integers("lcm", x1, x2)
    return abs(x) // _gcd_p.bind(x, y) * abs(y)
