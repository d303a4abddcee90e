import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
from xlafront.nn import initializers as init

KEY = xf.random.key(0)
SHAPE = (4, 20, 80)  # A fan-in of 80, and a fan-out of 320.


@pytest.mark.parametrize(
    ("initializer", "mean_square"),
    [
        (init.lecun_normal(), 1 / 80),
        (init.lecun_normal(dtype=complex), 1 / 80),
        (init.lecun_uniform(dtype=complex), 1 / 80),
        (init.he_normal(batch_axis=0), 2 / 20),
        (init.he_uniform(in_axis=(0, 2), out_axis=1), 2 / 320),
        (init.glorot_normal(), 1 / 200),
        (init.glorot_uniform(), 1 / 200),
        (init.variance_scaling(3, "fan_out", "normal"), 3 / 320),
        (init.variance_scaling(3, "fan_geo_avg", "uniform"), 3 / 160),
        (init.normal(2), 4),
        (init.uniform(3), 3),
        (init.truncated_normal(2), 4 * 0.7737),
        (init.constant(np.full(80, 2)), 4),
        (init.ones, 1),
        (init.zeros, 0),
    ],
)
def test_scale(initializer, mean_square):
    weights = np.asarray(initializer(KEY, SHAPE))
    assert weights.shape == SHAPE
    np.testing.assert_allclose(np.mean(abs(weights) ** 2), mean_square, rtol=0.05)


def test_dtype_of_the_call_wins():
    assert init.he_normal(dtype="float16")(KEY, (2, 2)).dtype == np.float16
    assert init.he_normal(dtype="float16")(KEY, (0, 2), "float32").dtype == np.float32


def test_orthogonal():
    columns = np.asarray(init.orthogonal(2, column_axis=0)(KEY, (3, 2, 4))).reshape(3, 8)
    assert_close(columns @ columns.T, 4 * np.eye(3))
    kernel = np.array(init.delta_orthogonal()(KEY, (3, 4, 2, 5)))
    assert_close(kernel[1, 1] @ kernel[1, 1].T, np.eye(2))
    kernel[1, 1] = 0
    assert not kernel.any()


def test_bad_arguments():
    for initializer in (init.he_normal(), init.orthogonal(), init.delta_orthogonal()):
        with pytest.raises(ValueError, match="axes"):
            initializer(KEY, (3,))
    with pytest.raises(ValueError, match="mode"):
        init.variance_scaling(1, "fan", "normal")
