"""Compiled functions can be stored, and loaded in another process."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from support.meshes import mesh_of

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.backend import stored
from xlafront.experimental.serialize_executable import deserialize_and_load, serialize

pytestmark = pytest.mark.cpu

CHILD = """
import pickle, sys
import numpy as np, xlafront as xf
xf.config.update("jax_num_cpu_devices", 4)
solve, double = pickle.load(sys.stdin.buffer)
x = xf.numpy.ones(3)
print(solve({"b": x})[0], x.is_deleted(), double(np.arange(4.0)), len(double(np.ones(4)).devices()))
"""


def test_in_another_process():
    matrix, rows = 2 * xnp.eye(3), xf.NamedSharding(mesh_of(a=4), xf.P("a"))
    solve = xf.jit(lambda p: [xnp.linalg.solve(matrix, p["b"])], donate_argnums=0)
    double = xf.jit(lambda x: 2 * x, in_shardings=rows)
    data = pickle.dumps(
        [solve.lower({"b": xnp.ones(3)}).compile(), double.lower(xnp.ones(4)).compile()]
    )
    done = subprocess.run([sys.executable, "-c", CHILD], input=data, capture_output=True)
    assert done.stdout.decode() == "[0.5 0.5 0.5] True [0. 2. 4. 6.] 4\n", done.stderr.decode()


def test_on_another_device():
    data = serialize(xf.jit(xnp.negative).lower(xnp.ones(2)).compile())
    loaded = deserialize_and_load(*data, execution_devices=xf.devices()[1:2])
    result = loaded(np.ones(2, "float32"))
    assert result.tolist() == [-1, -1] and result.devices() == {xf.devices()[1]}
    with pytest.raises(TypeError, match="was compiled for float32"):
        loaded(xnp.ones(3))


def test_bad_bytes_and_other_machines(monkeypatch):
    data, *trees = serialize(xf.jit(xnp.negative).lower(1.0).compile())
    newer = data.replace(b"compiled 1", b"compiled 2", 1)
    for bad, message in [(data[:-9], "cut short"), (b"x" * 99, "not a compiled"), (newer, "newer")]:
        with pytest.raises(ValueError, match=message):
            deserialize_and_load(bad, *trees)
    monkeypatch.setattr(stored, "instruction_set", lambda: ["another processor"])
    with pytest.raises(ValueError, match="which this process lacks"):
        deserialize_and_load(data, *trees)


def test_callbacks_and_refs_are_refused():
    ref = xf.new_ref(0.0)
    for fun, message in [
        (lambda x: xf.debug.print("{}", x), "calls back"),
        (lambda x: x + ref[...], "Ref"),
    ]:
        with pytest.raises(NotImplementedError, match=message):
            pickle.dumps(xf.jit(fun).lower(1.0).compile())
