"""What one frontend exports the other runs, and so does a runtime that is not XLA."""

import importlib
import subprocess
import sys
from pathlib import Path

import jax
import jax.export
import numpy as np
import pytest
from differential.test_rows import rows
from differential.twins import assert_same
from support import symbolic

import xlafront

EXAMPLES = Path(__file__).parents[2] / "examples"


def model(xf):
    weights = np.arange(6, dtype="float32").reshape(3, 2)

    def fun(batch, key):
        x = batch["x"][::2] @ weights
        x = xf.numpy.cumsum(x, 0) * xf.random.uniform(key, x.shape) / x.shape[0]
        factor = xf.numpy.linalg.cholesky(x.T @ x + xf.numpy.eye(2))
        return [x[1:], factor, xf.random.fold_in(key, batch["n"]), None]

    return fun


def arguments(xf, size):
    return {
        "x": np.linspace(0, 1, 3 * size, dtype="float32").reshape(-1, 3),
        "n": 4,
    }, xf.random.key(0)


@pytest.mark.parametrize("platforms", [["cpu"], ["cuda", "cpu"]])
@pytest.mark.parametrize("writer, reader", [(xlafront, jax), (jax, xlafront)])
def test_one_format(writer, reader, platforms):
    specs = writer.export.symbolic_args_specs(
        arguments(writer, 4), ({"x": "b, _", "n": None}, None), constraints=["b <= 9"]
    )
    exported = writer.export.export(writer.jit(model(writer)), platforms=platforms)(*specs)
    loaded = reader.export.deserialize(exported.serialize(vjp_order=1))

    def results(xf, fun, size):
        batch, key = arguments(xf, size)
        return fun(batch, key), xf.grad(lambda x: fun(batch | {"x": x}, key)[1].sum())(batch["x"])

    other = {xlafront: jax, jax: xlafront}[reader]
    for size in (1, 7):
        found = {
            reader: results(reader, loaded.call, size),
            other: results(other, model(other), size),
        }
        assert_same(found[xlafront], found[jax], scale=5)
    with pytest.raises(ValueError) as refusal:
        loaded.call(*arguments(reader, 10))
    assert "b <= 9" in f"{refusal.value} {refusal.value.__cause__}"


@pytest.mark.parametrize("writer, reader", [(xlafront, jax), (jax, xlafront)])
def test_shardings_and_unused_arguments(writer, reader):
    rows_of = lambda xf: xf.NamedSharding(xf.make_mesh((2, 2), ("a", "b")), xf.P("a"))
    spec = writer.ShapeDtypeStruct((4, 2), "float32", sharding=rows_of(writer))
    data = writer.export.export(writer.jit(lambda unused, x: x + 1))(1.0, spec).serialize()
    loaded, x = (
        reader.export.deserialize(data),
        reader.device_put(np.ones((4, 2), "f"), rows_of(reader)),
    )
    result = loaded.call(1.0, x)
    assert loaded.nr_devices == 4 and result.sum() == 16
    assert result.sharding.is_equivalent_to(x.sharding, 2)


@rows
def test_a_symbolic_size_serves_wherever_it_does_in_jax(op, twin):
    """JAX is asked only about what we refuse."""
    for kind in symbolic.kinds(op):
        for differentiated in {False, bool(op.order)}:

            def lower(xf, fun):
                fun = symbolic.function(xf, fun, kind, differentiated)
                return xf.jit(fun).lower(*symbolic.specs(xf, op, kind))

            try:
                assert "?x" in lower(xlafront, op.fun).as_text()
            except (TypeError, ValueError, IndexError, RuntimeError):
                with pytest.raises(Exception):  # noqa: B017
                    lower(jax, twin.fun)


IN_IREE = """
import sys
import numpy as np
from iree import compiler, runtime
name, flags = sys.argv[1], ["--iree-hal-target-device=local", "--iree-llvmcpu-target-cpu=generic"]
flags += ["--iree-hal-local-target-device-backends=llvm-cpu"]
options = {"input_type": "stablehlo", "output_file": name + ".vmfb", "extra_args": flags}
compiler.compile_file(name + ".mlirbc", **options)
module = runtime.load_vm_flatbuffer_file(name + ".vmfb", driver="local-task")
np.save(name + ".npy", module.main(np.load(name + "-tokens.npy")).to_host())
assert not {"xlafront", "jax", "jaxlib"} & set(sys.modules)
"""


def test_distilgpt2_in_jax_and_in_iree(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    gpt2, example = map(importlib.import_module, ["gpt2", "export_gpt2"])
    config, params = gpt2.load("distilbert/distilgpt2")
    exported, name = example.export(config, params), str(tmp_path / "gpt2")
    prompts = [np.array(x, "int32") for x in ([[464, 1266, 835], [284, 2193, 257]], [[17050] * 7])]
    wanted = [np.stack([gpt2.logits(config, params, row) for row in x]) for x in prompts]

    in_jax = jax.export.deserialize(exported.serialize()).call(prompts[0])
    np.testing.assert_allclose(in_jax, wanted[0], atol=1e-3)

    Path(f"{name}.mlirbc").write_bytes(example.for_one_shape(exported, *prompts[1].shape))
    np.save(f"{name}-tokens.npy", prompts[1])
    subprocess.run([sys.executable, "-c", IN_IREE, name], check=True)
    np.testing.assert_allclose(np.load(f"{name}.npy"), wanted[1], atol=1e-3)
