"""Convolutions, windowed reductions and resizing: what the table of operations does not show."""

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
from xlafront import image, lax

LAST = ("NHWC", "HWIO", "NHWC")
rng = np.random.default_rng(0)
normal = lambda *shape: rng.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("padding", ["SAME", "VALID", [(1, 0), (2, 2)]])
def test_conv_transpose_is_the_gradient_of_conv(padding):
    x, w = (
        normal(2, 6 if padding == "SAME" else 7 if padding == "VALID" else 6, 6, 3),
        normal(3, 4, 3, 5),
    )
    y, pull = xf.vjp(lambda x: lax.conv_general_dilated(x, w, (2, 2), padding, None, None, LAST), x)
    got = lax.conv_transpose(
        y, w, (2, 2), padding, transpose_kernel=True, use_consistent_padding=True
    )
    assert_close(got, pull(y))


@pytest.mark.parametrize("padding", ["SAME", "VALID", [(1, 0), (2, 2)]])
def test_shape_helpers_agree_with_the_operations(padding):
    x, w = normal(2, 5, 6, 3), normal(3, 1, 3, 4)
    geometry = x.shape, w.shape, (2, 3), padding, LAST
    y = lax.conv_general_dilated(x, w, (2, 3), padding, dimension_numbers=LAST)
    assert lax.conv_general_shape_tuple(*geometry) == y.shape
    assert (
        lax.conv_transpose_shape_tuple(*geometry) == lax.conv_transpose(x, w, (2, 3), padding).shape
    )
    pooled = lax.reduce_window(x[0, ..., 0], 0.0, lax.add, (3, 1), (2, 3), padding)
    assert lax.reduce_window_shape_tuple((5, 6), (3, 1), (2, 3), padding) == pooled.shape


def test_named_paddings():
    assert lax.padtype_to_pads((5, 6), (2, 4), (2, 1), "SAME") == [(0, 1), (1, 2)]
    assert lax.padtype_to_pads((5, 6), (2, 4), (2, 1), "SAME_LOWER") == [(1, 0), (2, 1)]


def test_convolution_accumulates_in_the_preferred_type():
    x = np.full((1, 1, 3), 100, np.int8)
    f = lambda x: lax.conv(x, x, (1,), "VALID", "highest", np.int32)
    assert f(x).item() == xf.jit(f)(x).item() == 30000
    half = normal(1, 1, 3).astype(np.float16)
    gradient = xf.grad(lambda x: lax.conv(x, half, (1,), "VALID", None, np.float32).sum())(half)
    assert gradient.dtype == np.float16
    assert_close(gradient, half)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"feature_group_count": 2}, ValueError, "features"),
        ({"batch_group_count": 3}, ValueError, "must divide"),
        ({"batch_group_count": 0}, ValueError, "positive group counts"),
        ({"window_strides": (0,)}, TypeError, "strides"),
        ({"window_strides": (1, 1)}, TypeError, "strides"),
        ({"padding": "FULL"}, ValueError, "Unknown padding"),
        ({"padding": [1]}, ValueError, "pair per axis"),
        ({"padding": [(-9, 0)]}, ValueError, "removes more"),
        ({"lhs_dilation": (2,)}, ValueError, "ambiguous"),
        ({"dimension_numbers": LAST}, TypeError, "3 axes"),
        ({"dimension_numbers": ("NCW", "OIH", "NCW")}, TypeError, "once"),
        ({"rhs": np.ones((4, 2, 2), np.int32)}, TypeError, "same dtypes"),
        ({"preferred_element_type": np.int32}, TypeError, "cannot accumulate"),
    ],
)
def test_bad_convolutions_are_refused(changes, error, message):
    good = {
        "lhs": normal(2, 2, 5),
        "rhs": normal(4, 2, 2),
        "window_strides": (1,),
        "padding": "SAME",
    }
    with pytest.raises(error, match=message):
        lax.conv_general_dilated(**good | changes)


def test_the_first_maximum_or_nan_takes_the_gradient():
    f = xf.grad(lambda x: lax.reduce_window(x, -np.inf, lax.max, (3,), (3,)).sum())
    x = np.float32([1, 2, 2, 5, np.nan, 7])
    assert f(x).tolist() == xf.jit(f)(x).tolist() == [0, 1, 0, 0, 1, 0]


def test_the_initial_value_counts_once_and_may_be_traced():
    f = lambda x, unit: lax.reduce_window(x, unit, lax.add, (2,), (1,), [(1, 1)])
    x = np.float32([1, 2, 3])
    assert f(x, 10.0).tolist() == xf.jit(f)(x, 10.0).tolist() == [11, 13, 15, 13]
    assert xf.grad(lambda unit: f(x, unit).sum())(1.0) == 4


def test_reduce_window_over_several_operands():
    def larger(a, b):
        return tuple(lax.select(a[0] >= b[0], x, y) for x, y in zip(a, b))

    f = lambda x: lax.reduce_window((x, lax.iota(np.int32, 4)), (-np.inf, -1), larger, (2,), (2,))
    x = np.float32([1, 4, 3, 2])
    assert_close(f(x), (np.float32([4, 3]), np.int32([1, 2])))
    assert xf.grad(lambda x: f(x)[0].sum())(x).tolist() == [0, 1, 1, 0]


def test_a_computation_may_capture_a_tracer():
    f = lambda c: lax.reduce_window(np.float32([1, 2, 3]), 0.0, lambda a, b: a + c * b, (2,)).sum()
    assert xf.jit(xf.grad(f))(2.0) == 8


def test_bad_windowed_reductions_are_refused():
    x = normal(4)
    with pytest.raises(TypeError, match="must return"):
        lax.reduce_window(x, 0.0, lambda a, b: a > b, (2,))
    with pytest.raises(TypeError, match="scalar initial value"):
        lax.reduce_window(x, x, lax.add, (2,))
    with pytest.raises(ValueError, match="same structure"):
        lax.reduce_window((x, x), 0.0, lax.add, (2,))
    with pytest.raises(TypeError, match="window must be 1 positive"):
        lax.reduce_window(x, 0.0, lax.add, (2, 2))


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("method", list(image.ResizeMethod))
def test_resizing_keeps_a_constant_image(method, antialias):
    assert_close(
        image.resize(np.full((7, 3), 2.0), (3, 8), method, antialias), np.full((3, 8), 2.0)
    )


def test_resize_weights():
    halfway = lambda method, **options: image.resize(np.eye(12), (6, 12), method, **options)[3]
    assert_close(halfway("linear")[5:9], np.float32([1, 3, 3, 1]) / 8)
    assert_close(halfway("cubic", antialias=False)[5:9], np.float32([-1, 9, 9, -1]) / 16)
    assert_close(halfway("cubic-pytorch", antialias=False)[5:9], np.float32([-3, 19, 19, -3]) / 32)
    for radius in (3, 5):
        d = np.arange(12) - 6.5
        want = np.sinc(d) * np.sinc(d / radius) * (abs(d) < radius)
        assert_close(halfway(f"lanczos{radius}", antialias=False), want / want.sum())


def test_scale_and_translate_moves_an_image_and_is_differentiable_in_the_shift():
    x, one = np.float32([0, 2, 4, 6]), np.float32([1])
    f = lambda shift: image.scale_and_translate(x, (4,), (0,), one, shift, "linear")
    assert_close(f(one), np.float32([0, 0, 2, 4]))
    assert_close(xf.grad(lambda shift: f(shift)[2])(one / 4), np.float32([-2]))


def test_bad_resizes_are_refused():
    with pytest.raises(ValueError, match="Unknown resize method"):
        image.resize(normal(2), (3,), "smooth")
    with pytest.raises(ValueError, match="a size for each axis"):
        image.resize(normal(2, 2), (3,), "linear")
    with pytest.raises(ValueError, match="empty shape"):
        image.resize(normal(0), (3,), "linear")


def test_same_padding_is_made_of_python_integers():
    ((before, after),) = lax.padtype_to_pads(*np.array([[9], [4], [2]]), "SAME")
    assert (before, after) == (1, 2)
    assert type(before) is type(after) is int
