"""Without the alias, xlafront and JAX share a process and one jaxlib."""

import subprocess
import sys

import pytest

PROGRAM = """
import dataclasses, importlib, sys
import numpy as np

@dataclasses.dataclass
class Pair:
    a: object
    b: object

def exercise(lib):
    seen, lnp = [], importlib.import_module(lib.__name__ + ".numpy")

    def loss(pair):
        lib.debug.callback(lambda a: seen.append(float(a[0, 0])), pair.a)
        return lnp.linalg.cholesky(pair.a).sum() * pair.b

    grads = lib.jit(lib.grad(loss))(Pair(4 * lnp.eye(2), 3.0))
    lib.effects_barrier()
    assert seen == [4] and grads.b == 4 and grads.a[0, 0] == 0.75
    assert isinstance(grads.a, lib.Array) and len(grads.a.devices() & set(lib.devices())) == 1
    return grads.a

libs = []
for name in sys.argv[1:]:
    libs.append(importlib.import_module(name))
    libs[-1].tree_util.register_dataclass(Pair)
    for lib in libs:
        exercise(lib)

for source, target in [libs, libs[::-1]]:
    x = exercise(source)
    assert not isinstance(x, target.Array)
    for y in [target.numpy.asarray(np.asarray(x)), target.numpy.from_dlpack(x)]:
        assert isinstance(y, target.Array)
        np.testing.assert_array_equal(target.jit(lambda y: y + 1)(y), x + 1)

import xlafront.compat
try:
    xlafront.compat.install()
except RuntimeError as error:
    print(error)
"""


@pytest.mark.parametrize("order", ["jax xlafront", "xlafront jax"])
def test_both_work_in_one_process(order):
    command = [sys.executable, "-c", PROGRAM, *order.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "JAX was already imported" in done.stdout
