"""Seeds reproduce: the values here were recorded from JAX 0.12.1, for the seed 42."""

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
from xlafront import random as r
from xlafront._src.base.config import override

WEIGHTS = np.float32([0.1, 0.2, 0.3, 0.4])
CALLS = {
    "split": lambda k: r.key_data(r.split(k)),
    "fold_in": lambda k: r.key_data(r.fold_in(k, 7)),
    "bits": lambda k: r.bits(k, (3,)),
    "bits8": lambda k: r.bits(k, (5,), "uint8"),
    "randint": lambda k: r.randint(k, (4,), -3, 100_000),
    "randint8": lambda k: r.randint(k, (4,), 0, 256, "uint8"),
    "bernoulli": lambda k: r.bernoulli(k, 0.4, (6,)),
    "permutation": lambda k: r.permutation(k, 7),
    "two_rounds": lambda k: r.permutation(k, 2000)[:4],
    "choice": lambda k: r.choice(k, 9, (4,), replace=False),
    "weighted": lambda k: r.choice(k, 4, (6,), p=WEIGHTS),
    "categorical": lambda k: r.categorical(k, WEIGHTS, shape=(6,)),
    "uniform": lambda k: r.uniform(k, (3,)),
    "normal": lambda k: r.normal(k, (3,)),
    "truncated": lambda k: r.truncated_normal(k, -1, 2, (3,)),
    "gamma": lambda k: r.gamma(k, 5 * WEIGHTS),
    "poisson": lambda k: r.poisson(k, 40 * WEIGHTS),
    "rejected_poisson": lambda k: r.poisson(k, 12.0, (64,))[:8],
    "binomial": lambda k: r.binomial(k, 40, WEIGHTS),
}
DEFAULT = {
    "rejected_poisson": [14, 15, 8, 9, 7, 9, 10, 7],
    "split": [[1832780943, 270669613], [64467757, 2916123636]],
    "fold_in": [2547012911, 1371500959],
    "bits": [2098992034, 2919706841, 2646866425],
    "bits8": [162, 217, 249, 215, 21],
    "randint": [517, 63848, 47715, 54577],
    "randint8": [196, 18, 183, 193],
    "bernoulli": [False, False, False, False, False, False],
    "permutation": [4, 2, 5, 3, 6, 0, 1],
    "two_rounds": [1474, 815, 539, 874],
    "choice": [7, 4, 2, 5],
    "weighted": [2, 2, 2, 2, 2, 2],
    "categorical": [1, 3, 3, 0, 3, 3],
    "uniform": [0.4887096, 0.6797972, 0.6162715],
    "normal": [-0.0283046, 0.4671318, 0.2957029],
    "truncated": [0.1477001, 0.5684448, 0.4210255],
    "gamma": [0.9994542, 0.3315841, 2.7797117, 1.1462076],
    "poisson": [6, 5, 8, 13],
    "binomial": [3.0, 9.0, 9.0, 14.0],
}
X64 = {
    "bits": [7871734211187709741, 276886910877598708, 10591095138341673235],
    "randint": [20746, 58523, 37728, 71588],
    "bernoulli": [False, True, False, False, False, False],
    "permutation": [4, 2, 5, 3, 6, 0, 1],
    "categorical": [1, 3, 3, 0, 3, 3],
    "normal": [-0.1847117, -2.1698246, 0.1869356],
}
UNPARTITIONED = {
    "split": [[2465931498, 3679230171], [255383827, 267815257]],
    "bits": [2465931498, 430176367, 255383827],
    "bits8": [45, 179, 215, 3, 244],
    "normal": [0.1869355, -1.2806504, -1.5593132],
}


@pytest.mark.parametrize(
    ("recorded", "settings"),
    [
        (DEFAULT, {}),
        (X64, {"enable_x64": True}),
        (UNPARTITIONED, {"threefry_partitionable": False}),
    ],
    ids=["default", "x64", "unpartitioned"],
)
def test_recorded_values(recorded, settings):
    draw = lambda key: {name: CALLS[name](key) for name in recorded}
    compiled = xf.jit(draw, compiler_options={"xla_backend_optimization_level": 0})
    with override(**settings):
        for got in (draw(r.key(42)), draw(r.PRNGKey(42)), compiled(r.key(42))):
            for name, want in recorded.items():
                assert_close(got[name], np.array(want), 1e-5, note=name)
