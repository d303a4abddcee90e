"""The methods of ufuncs, against NumPy's."""

import pickle

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp

NAMES = ["add", "multiply", "subtract", "maximum", "minimum", "logaddexp", "logaddexp2"]
NAMES += [f"{family}_{op}" for family in ("bitwise", "logical") for op in ("and", "or", "xor")]
X = np.int32([[3, 0, 5, 1], [2, 6, 0, 7], [1, 4, 4, 2]])


def methods(f, x):
    return [
        f.reduce(x),
        f.reduce(x, -1, keepdims=True, initial=1, where=X != 4),
        f.accumulate(x, 1),
        f.reduceat(x, np.array([0, 3, 1]), 1),
        f.outer(x[0], x),
    ]


@pytest.mark.parametrize("name", NAMES)
def test_methods(name):
    ours, theirs = getattr(xnp, name), getattr(np, name)
    x = X.astype(np.float32 if "exp" in name else bool if "logical" in name else np.int32)
    index, updated = np.array([0, 2, 0]), x.copy()
    theirs.at(updated, index, x[1])
    got = xf.jit(
        lambda x: [*methods(ours, x), ours.at(x, index, x[1], inplace=False)],
        compiler_options={"xla_backend_optimization_level": 0},
    )(x)
    assert_close(got, [*methods(theirs, x), updated])
    assert (ours.identity, ours.nin, ours.nout) == (theirs.identity, 2, 1)


def test_frompyfunc_folds_from_the_left():
    digits = xnp.frompyfunc(lambda total, digit: 10 * total + digit, 2, 1, identity=0)
    assert_close(digits(X, 1), 10 * X + 1)
    assert digits.reduce(X, axis=1).tolist() == [3051, 2607, 1442]
    assert digits.reduce(X[:2, :2], axis=None) == 3026
    assert digits.reduce(X[:0]).tolist() == [0] * 4
    assert digits.accumulate(X[:0]).shape == (0, 4)
    assert xf.grad(digits.reduce)(np.ones(3, np.float32)).tolist() == [100, 10, 1]


def test_at_applies_once_per_occurrence_and_drops_what_is_out_of_range():
    assert xnp.negative.at(X[0], np.array([0, 2, 0, 9]), inplace=False).tolist() == [3, 0, -5, 1]


def test_ufuncs_can_be_jitted_and_pickled():
    assert xf.jit(xnp.add)(1, 2) == 3
    assert pickle.loads(pickle.dumps(xnp.maximum)) is xnp.maximum
    assert pickle.loads(pickle.dumps(xnp.sin)) is xnp.sin
    assert pickle.loads(pickle.dumps(xf.lax.erf)) is xf.lax.erf


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: xnp.add(1, 2, out=X), NotImplementedError, "out="),
        (lambda: xnp.add.at(X, 0, 1), NotImplementedError, "inplace=False"),
        (lambda: xnp.add.at(X, 0, inplace=False), ValueError, "operands"),
        (lambda: xnp.negative.reduce(X), ValueError, "two arguments"),
        (lambda: xnp.subtract.reduce(X[:0]), ValueError, "no identity"),
        (lambda: xnp.subtract.reduce(X, where=X > 0), ValueError, "initial"),
        (lambda: xnp.add.accumulate(X, None), ValueError, "single axis"),
        (lambda: xnp.add.reduceat(X, X), ValueError, "vector"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()
