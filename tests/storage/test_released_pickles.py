"""Pickles that the first release wrote still load, and work. Neither stored file may ever change.

`released.pickle` is a plain dict from a name to the pickle of one kind of object.
"""

import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from storage import user_code

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax, tree_util
from xlafront._src.compat import optimizers
from xlafront._src.control.custom_rule import bind_custom
from xlafront.sharding import AbstractMesh

HERE = Path(__file__).parent
PICKLES = pickle.loads((HERE / "released.pickle").read_bytes())
TREE = {
    "a": [1, (2, None)],
    "b": user_code.Layer(3, "first"),
    "c": tree_util.Partial(user_code.power, n=2),
}
MESH = AbstractMesh((2, 4), ("x", "y"))


def is_array(values, dtype, weak=False):
    def check(x):
        facts = isinstance(x, xf.Array), x.dtype.name, x.weak_type, x.tolist()
        return facts == (True, dtype, weak, values) and xf.jit(lambda x: x)(x).tolist() == values

    return check


def ref_works(ref):
    ref[0] = 5
    return ref[...].tolist() == [5, 1]


def dimension_numbers_work(numbers):
    gather, scatter, conv = numbers
    x, rows = xnp.arange(4.0).reshape(2, 2), xnp.array([[1]])
    convolved = lax.conv_general_dilated(
        x[:1, None], x[1:, None], [1], "VALID", dimension_numbers=conv
    )
    return (
        lax.gather(x, rows, gather, (1, 2)).tolist() == [[2, 3]]
        and lax.scatter_add(x, rows, x[:1], scatter).tolist() == [[0, 1], [2, 4]]
        and convolved.tolist() == [[[3]]]
    )


def results_work(results):
    slogdet, eigh, svd, qr, eig = results
    found = slogdet.sign, eigh.eigenvalues[1], svd.S[0], (qr.Q @ qr.R)[0, 0], eig.eigenvalues[0]
    return [x.item() for x in found] == [1, 2, 2, 2, 2]


def enums_work(enums):
    members = [(name, x) for members in enums.values() for name, x in members.items()]
    highest = enums["Precision"]["HIGHEST"]
    return all(x.name == name for name, x in members) and highest is lax.Precision.HIGHEST


def errors_work(errors):
    return all(
        type(error) is getattr(xf.errors, name) and str(error) == "the message"
        for name, error in errors.items()
    )


WORKS = {
    "array": is_array([[0, 1, 2], [3, 4, 5]], "int32"),
    "transposed_array": is_array([[0, 3], [1, 4], [2, 5]], "int32"),
    "weak_array": is_array([1.5, 1.5], "float32", weak=True),
    "bfloat16_array": is_array([1.5, -2], "bfloat16"),
    "literal": is_array(2.5, "float32"),
    "weak_literal": is_array(3, "int32", weak=True),
    "ref": ref_works,
    "key": lambda key: xf.random.bits(key) == xf.random.bits(xf.random.key(7)),
    "key_dtype": lambda dtype: dtype == xf.random.key(0).dtype,
    "treedef": lambda x: x == xf.tree.structure(TREE) and x.unflatten([1, 2, 3, 4])["c"](3) == 81,
    "key_paths": lambda paths: paths == [path for path, _ in xf.tree.leaves_with_path(TREE)],
    "shape_dtype_struct": lambda x: (
        xf.eval_shape(xnp.transpose, x).shape == (3, 2)
        and x == xf.ShapeDtypeStruct((2, 3), "bfloat16", weak_type=True)
    ),
    "sharded_struct": lambda x: x.sharding.shard_shape(x.shape) == (1, 4),
    "shaped_array": lambda aval: aval == xf.typeof(xnp.full(2, 1.5)),
    "partition_spec": lambda spec: spec == xf.P("x", None, ("y", "z")),
    "unconstrained_spec": lambda spec: spec == xf.P(xf.P.UNCONSTRAINED, "x"),
    "abstract_mesh": lambda mesh: mesh == MESH,
    "abstract_sharding": lambda sharding: sharding == xf.NamedSharding(MESH, xf.P("x", "y")),
    "scalar_types": lambda types: types == [xnp.float32, xnp.bfloat16, xnp.int8],
    "jitted": lambda f: f(2.0, n=3) == 8 and len(f.trace(2.0, n=3).jaxpr.in_avals) == 1,
    "decorated": lambda f: f is user_code.decorated,
    "custom_jvp": lambda f: xf.jit(xf.value_and_grad(f))(3.0) == (6, 5),
    "custom_vjp": lambda f: xf.jit(xf.value_and_grad(f))(3.0) == (6, 7),
    "relu": lambda f: xf.grad(f)(2.0) == 1,
    "composite": lambda pinv: pinv(2 * xnp.eye(1)) == 0.5,
    "ufunc": lambda add: add.reduce(xnp.arange(4)) == 6,
    "zeros": lambda init: init(xf.random.key(0), (2,)).tolist() == [0, 0],
    "partial": lambda f: xf.jit(lambda f, x: f(x))(f, 3) == 9,
    "nested_partial": lambda f: xf.jit(lambda f, x: f(x))(f, 3) == 27,
    "dimension_numbers": dimension_numbers_work,
    "dot_algorithm": lambda x: x == lax.DotAlgorithm(np.float32, np.float32, np.float32),
    "results": results_work,
    "enums": enums_work,
    "errors": errors_work,
    "grids": lambda grids: grids[0][:2].tolist() == grids[1][0, 1].tolist() == [0, 1],
}


@pytest.mark.parametrize("kind", PICKLES)
def test_stored_object_loads_and_works(kind):
    assert WORKS[kind](pickle.loads(PICKLES[kind]))


def test_stored_references_are_still_the_public_objects():
    lines = (HERE / "released_names.txt").read_text().splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    lost = []
    for public, module, name in rows:
        reference = pickle.PROTO + b"\4" + pickle.GLOBAL + f"{module}\n{name}\n".encode()
        try:
            if pickle.loads(reference + pickle.STOP) is not pkgutil.resolve_name(public):
                lost.append(f"{module} {name} is not {public}")
        except (ImportError, AttributeError) as error:
            lost.append(f"{module} {name}: {error}")
    assert len(rows) == 1110 and lost == []


def test_a_stored_function_is_the_public_one_even_before_its_module_is_imported():
    program = """if True:
        import pickle, xlafront as xf
        relu = pickle.loads(b"cxlafront._src.nn.activations\\nrelu\\n.")
        total = pickle.loads(b"cxlafront._src.numpy.reductions\\nsum\\n.")
        assert relu is xf.nn.relu and total is xf.numpy.sum
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_optimizers_state_from_the_alias_is_found():
    found = pickle.loads(b"cxlafront.compat._optimizers\nOptimizerState\n.")
    assert found is optimizers.OptimizerState


def test_what_cloudpickle_names_in_a_pmap_and_in_jarrett_is_found():
    assert pickle.loads(b"cxlafront._src.api.pmap\n_Plan\n.")._fields[0] == "mesh"
    assert pickle.loads(b"cxlafront._src.control.custom_call\nbind_custom\n.") is bind_custom


def test_new_pickles_of_public_functions_and_classes_name_no_private_module():
    pkgutil.resolve_name("xlafront.experimental.pallas")  # It must not become their home.
    lines = (HERE / "released_names.txt").read_text().splitlines()
    objects = [pkgutil.resolve_name(line.split()[0]) for line in lines if not line.startswith("#")]
    assert [x for x in objects if pickle.loads(pickle.dumps(x)) is not x] == []
    private = {x.__name__ for x in objects if b"._src." in pickle.dumps(x)}
    assert private == {"Zero", "debug_callback", "debug_check", "KeyEntry"}  # Exported as aliases.
