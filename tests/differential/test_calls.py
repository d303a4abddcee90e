"""The expressions of calls.txt give JAX's structure, values, dtypes and weak types."""

import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from differential.twins import assert_same, lookup

import xlafront

LINES = Path(__file__).with_name("calls.txt").read_text(encoding="utf-8").splitlines()
CALLS = [line for line in LINES if line and not line.startswith("#")]
MODULES = {
    "jnp": "numpy",
    "la": "numpy.linalg",
    "sla": "scipy.linalg",
    "special": "scipy.special",
    "init": "nn.initializers",
    **{name: name for name in ("lax", "nn", "random", "tree", "tree_util")},
}


def operands():
    rng = np.random.default_rng(0)
    normal = lambda *shape: rng.normal(size=shape).astype(np.float32)
    square = normal(3, 3)
    return {
        "v": normal(5),
        "m": normal(3, 4),
        "t": normal(2, 3, 4),
        "sq": square,
        "spd": square @ square.T + np.eye(3, dtype=np.float32),
        "z": normal(5) + 1j * normal(5),
        "p": np.float32([0.1, 0.2, 0.3, 0.15, 0.25]),
        "holes": np.float32([[1, np.nan, 3], [np.nan, 5, -2]]),
        "n": np.int32([3, 1, 4, 1, 0]),
        "k": np.int32([[2, 0, 1], [1, 1, 0]]),
        "b": np.array([True, False, True, True, False]),
    }


def evaluate(library, call):
    scope = {name: library.numpy.asarray(x) for name, x in operands().items()}
    lookup(library, "flatten_util")
    scope |= {alias: lookup(library, name) for alias, name in MODULES.items() if alias in call}
    return eval(call, scope | {"jax": library, "np": np, "key": library.random.key(7)})


def outline(result):
    """The containers of a result, with the fields of named tuples."""
    if isinstance(result, (tuple, list)):
        return getattr(result, "_fields", isinstance(result, list)), [outline(x) for x in result]
    return None


@pytest.mark.parametrize("call", CALLS)
def test_call(call):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = evaluate(jax, call)
    ours = evaluate(xlafront, call)
    assert outline(ours) == outline(theirs)
    assert_same(ours, theirs, scale=5)
