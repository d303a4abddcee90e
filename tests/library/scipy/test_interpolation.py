import numpy as np
import pytest
import scipy.interpolate
import scipy.ndimage
from support.checks import assert_close
from support.optable import normal
from support.sweeps import sweep

import xlafront as xf
from xlafront.scipy.cluster.vq import vq
from xlafront.scipy.interpolate import RegularGridInterpolator
from xlafront.scipy.ndimage import map_coordinates

sample = lambda *shape, dtype="float32": normal(np.random.default_rng(shape), shape, dtype)
MODES = ["grid-constant", "nearest", "grid-wrap", "mirror", "reflect"]


@sweep(
    8,
    order=range(6),
    mode=MODES,
    kind=[((15, 16), "float32"), ((1, 17), "complex64"), ((14,), "int8")],
)
def test_map_coordinates(order, mode, kind):
    shape, dtype = kind
    x, at = sample(*shape, dtype=dtype), 6 + 14 * sample(len(shape), 40)
    if dtype != "int8" or order == 0:  # Halves make ties, between samples or between results.
        at[:, :20] = np.round(2 * at[:, :20]) / 2
    want = scipy.ndimage.map_coordinates(x, at, order=order, mode=mode, cval=2)
    assert_close(map_coordinates(x, at, order, mode.removeprefix("grid-"), 2), want)


def test_coordinates_that_are_far_away_or_broadcast():
    x = np.float32([[1, 2], [3, 4]])
    assert_close(map_coordinates(x, [[np.inf, -1e20], 1], 1, "nearest"), np.float32([4, 2]))
    assert_close(map_coordinates(x, [[np.inf, 0.5], 0], 1, cval=7), np.float32([7, 2]))
    assert map_coordinates(np.int32([2**24 + 1]), [0.2], 0) == 2**24 + 1
    with pytest.raises(ValueError, match="each of its axes"):
        map_coordinates(x, [0.5], 1)
    with pytest.raises(ValueError, match="order"):
        map_coordinates(x, [0.5, 0.5], 6)


GRID = np.float32([-1, 0, 0.5, 2]), np.float32([3, 1, -2])
POINTS = {
    "rows": 1.5 * sample(2, 9, 2),
    "ties and edges": np.float32([[-0.5, 2], [-1, 3], [2, -2], [np.nan, 0]]),
    "one": np.float32([0.1, 0.2]),
    "split": (sample(3, 1), sample(4)),
    "scalars": (0.25, 0.5),
}


@sweep(5, points=POINTS, method=["linear", "nearest"], fill=[np.nan, None, 3], tail=[(), (2,)])
def test_regular_grid(points, method, fill, tail):
    options = GRID, sample(4, 3, *tail), method, False, fill
    want = scipy.interpolate.RegularGridInterpolator(*options)(POINTS[points])
    assert_close(RegularGridInterpolator(*options)(POINTS[points]), want)


def test_an_interpolator_is_a_pytree_and_checks_bounds_when_compiled():
    f = RegularGridInterpolator([[0.0, 2.0]], np.float32([1, 5]), bounds_error=True)
    slopes = xf.grad(lambda f: f(0.5))(f)
    assert_close(
        [slopes.grid[0], slopes.values], [np.float32([-1.5, -0.5]), np.float32([0.75, 0.25])]
    )
    with pytest.raises(ValueError, match="out of bounds"):
        xf.block_until_ready(xf.jit(lambda f, x: f(x))(f, 3.0))


def test_bad_grids():
    with pytest.raises(ValueError, match="strictly"):
        RegularGridInterpolator([[0, 1, 1]], np.ones(3))
    with pytest.raises(ValueError, match="each leading axis"):
        RegularGridInterpolator([[0, 1]], np.ones(3))
    with pytest.raises(ValueError, match="3 axes"):
        RegularGridInterpolator(GRID, np.ones((4, 3)))(np.ones((2, 3)))


def test_vq_far_from_the_origin_and_on_a_code():
    codes = np.float32([[1e6, 0], [1e6 + 1, 0]])
    points = codes[::-1] + np.float32([[0, 2], [0, 0]])
    assert_close(vq(points, codes), [np.int32([1, 0]), np.float32([2, 0])])
    assert_close(xf.grad(lambda x: vq(x, codes)[1].sum())(points), np.float32([[0, 1], [0, 0]]))
    with pytest.raises(ValueError, match="at least one code"):
        vq(points, codes[:0])
