"""What the installed JAX pickles loads under the alias."""

import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

SOURCES = [
    *(f"jnp.arange(3).astype('{name}')" for name in ["bool", "int4", "bfloat16", "complex64"]),
    *(f"jax.random.key(1, impl='{name}')" for name in ["threefry2x32", "rbg", "unsafe_rbg"]),
    "jax.random.split(jax.random.key(2), (2, 3))",
    "jax.random.PRNGKey(3)",
    "jnp.asarray(2.0)",
    "jnp.zeros((0, 2))",
    "jax.tree.structure({'a': (1, None)})",
    "jax.ShapeDtypeStruct((2,), 'float32', weak_type=True)",
    "jax.P('i', None, ('j', 'k'))",
]
CHECK = """
import copy, pickle, sys
import xlafront.compat
xlafront.compat.install()
import jax, jax.numpy as jnp
for source, data in pickle.load(sys.stdin.buffer):
    loaded, expected = pickle.loads(data), eval(source)
    for x in loaded, copy.copy(loaded), pickle.loads(pickle.dumps(loaded)):
        assert type(x) is type(expected) and repr(x) == repr(expected), (source, x)
"""


def load_under_alias(sources, protocol=pickle.DEFAULT_PROTOCOL):
    pairs = [(x, pickle.dumps(eval(x, {"jax": jax, "jnp": jnp}), protocol)) for x in sources]
    command = [sys.executable, "-c", CHECK]
    return subprocess.run(command, input=pickle.dumps(pairs), capture_output=True)


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_values_come_back_whole(protocol):
    done = load_under_alias(SOURCES, protocol)
    assert done.returncode == 0, done.stderr.decode()


def test_a_key_of_a_generator_that_xlafront_lacks_is_refused_by_name():
    done = load_under_alias(["jax.random.key(1, impl='philox4x32')"])
    message = done.stderr.decode().splitlines()[-1]
    assert done.returncode and "'philox4x32'" in message and "threefry2x32" in message
