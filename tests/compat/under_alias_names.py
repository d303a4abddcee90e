"""How the alias finds names, and what it does about the missing. `test_alias.py` runs these."""

import collections
import dataclasses
import importlib
import importlib.util
import inspect
import pickle
import sys
import textwrap
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import opt_einsum
import pytest


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Imports source as a module."""
    monkeypatch.syspath_prepend(tmp_path)

    def load(source):
        (tmp_path / "some_library.py").write_text(textwrap.dedent(source))
        return importlib.import_module("some_library")

    yield load
    sys.modules.pop("some_library", None)


def refused(use, name):
    with pytest.raises(Exception, match=f"{name}.* is not available under xlafront") as caught:
        use()
    return type(caught.value).__mro__[1] is Exception  # Nothing that a library would swallow.


def resolve(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"jax.{module}".rstrip(".")), name)


@pytest.mark.parametrize(
    "other, public",
    [
        ("_src.flatten_util.ravel_pytree", "flatten_util.ravel_pytree"),
        ("_src.lax.control_flow.loops.scan", "lax.scan"),
        ("_src.lax.linalg.cholesky", "lax.linalg.cholesky"),
        ("_src.numpy.linalg.cholesky", "numpy.linalg.cholesky"),
        ("_src.numpy.lax_numpy.concatenate", "numpy.concatenate"),
        ("_src.api.vmap", "vmap"),
        ("_src.named_sharding.NamedSharding", "sharding.NamedSharding"),
        ("_src.interpreters.ad.Zero", "interpreters.ad.Zero"),
        ("_src.linear_util.wrap_init", "extend.linear_util.wrap_init"),
        ("tree_map", "tree_util.tree_map"),
        ("lib.xla_bridge.get_backend", "extend.backend.get_backend"),
    ],
)
def test_a_private_or_retired_path_gives_the_public_object(other, public):
    assert resolve(other) is resolve(public)


def test_a_function_is_not_taken_for_its_namesake_elsewhere():
    from jax._src.numpy import einsum

    assert inspect.ismodule(einsum) and einsum.einsum is jnp.einsum
    assert getattr(jax._src.interpreters.ad, "linearize", None) is not jax.linearize


def test_a_library_loads_although_it_mentions_what_is_missing(library):
    module = library("""
        import abc, jax
        import jax.experimental.unheard_of.kernels as kernels
        from jax._src.unheard_of import Base, UnheardOfError, decorate, flag, rules

        class Mine(Base, abc.ABC):
            field: Base | None

        @decorate(option=1)
        def decorated(x: jax.core.UnheardOf): ...

        rules[Mine] = decorated
        jax.interpreters.batching.register_unheard_of(Mine, int)
        launch = kernels.launch

        def unaffected(x):
            try:
                return isinstance(x, (Base, Mine))
            except UnheardOfError:
                raise
    """)
    assert module.unaffected(jnp.ones(2)) is False
    uses = [module.Mine, module.decorated, module.launch, lambda: bool(module.flag)]
    uses += [lambda: module.rules[int], lambda: module.flag >= 3]
    for use in uses:
        assert refused(use, "unheard_of")
    with pytest.raises(TypeError, match="not available under xlafront"):
        jnp.sin(module.flag)


@pytest.mark.parametrize("work", ["y = absent(jnp.ones(2))", "absent(8080)", "if absent: pass"])
def test_work_at_import_is_refused_too(library, work):
    source = f"import jax.numpy as jnp\nfrom jax.profiler import absent\n{work}"
    assert refused(lambda: library(source), "jax.profiler.absent")


def test_a_library_that_probes_hears_the_truth(library):
    module = library("""
        import contextlib, importlib.util, jax
        from jax.core import Probed  # Even after somebody has got a placeholder.
        found = [hasattr(jax.core, "Probed"), getattr(jax.lax, "probed", None)]
        found.append(importlib.util.find_spec("jax.experimental.probed"))
        try:
            from jax._src.core import probed
            found.append(probed)
        except ImportError:
            from jax._src.core import second_choice
        with contextlib.suppress(AttributeError):
            found.append(jax.numpy.probed)
    """)
    assert module.found == [False, None, None]
    assert refused(module.second_choice, "second_choice")


def test_a_placeholder_module_hides_no_attribute(library):
    with pytest.raises(ModuleNotFoundError, match="xlafront"):
        library("import jax.numpy.sin")
    assert jnp.sin(0.0) == 0


@pytest.mark.parametrize(
    "source", ["import jax.absent", "from jax.numpy import absent", "import jax; jax.lax.absent"]
)
def test_a_program_is_told_at_once_and_by_whom(source):
    with pytest.raises((ImportError, AttributeError), match="absent.*xlafront"):
        exec(source, {"__name__": "__main__"})


def test_a_function_gets_no_placeholder_for_a_slip(library):
    with pytest.raises(AttributeError, match="pii.*xlafront"):
        library("import jax.numpy as jnp\nturn = lambda: jnp.pii").turn()


def test_known_gaps_can_be_imported_by_anybody():
    assert refused(resolve("experimental.pallas.triton.load"), "triton.load")


def test_dir_lists_submodules_that_are_not_loaded():
    assert {"lax", "interpreters", "image"} <= set(dir(jax)) and "compat" not in dir(jax)


def test_arrays_pass_for_those_of_jax():
    def check(x):
        assert type(x).__module__.startswith("jax.") and x.__array_namespace__() is jnp
        return opt_einsum.contract("ij,jk,kl->", x, x, x)

    m = jnp.ones((3, 3))
    assert isinstance(check(m), jax.Array) and jax.jit(check)(m) == 81
    assert jax.grad(check)(m).sum() == 243 and jax.vmap(check)(m[None]) == 81
    assert jnp.__array_namespace_info__().default_dtypes()["integral"] == np.int32
    assert b"jax." not in pickle.dumps([m, jax.Array])  # So that it loads without the alias.


def test_what_jax_pickled_loads():
    """JAX 0.12.2 wrote the file, from the expressions below."""
    loaded = pickle.loads(Path(__file__).with_name("written_by_jax.pickle").read_bytes())
    expected = [jnp.arange(3, dtype="bfloat16"), jnp.asarray(2.0), jax.random.PRNGKey(1)]
    expected += [jax.random.split(jax.random.key(2)), jax.random.key(3, impl="unsafe_rbg")]
    for x, y in zip(loaded, expected, strict=True):
        assert isinstance(x, jax.Array) and jax.typeof(x) is jax.typeof(y) and (x == y).all()
    assert type(loaded[4]) is type(expected[4]) and pickle.loads(pickle.dumps(loaded[4])) == y
    assert [isinstance(x, jax._src.prng.PRNGKeyArray) for x in loaded[2:4]] == [False, True]


def test_helpers_that_libraries_borrow():
    from jax._src import api_util, util
    from jax._src.numpy.util import promote_args_inexact

    assert util.unzip2([(1, 2), (3, 4)]) == ((1, 3), (2, 4)) and util.unzip3([]) == ((), (), ())
    assert util.split_list(range(4), [1, 2]) == [[0], [1, 2], [3]]
    assert util.merge_lists([True, False], *util.partition_list([True, False], "ab")) == ["a", "b"]
    with pytest.raises(ValueError):
        util.safe_map(max, [1], [1, 2])
    signature = inspect.signature(lambda a, b, *, c: 0)
    assert api_util.infer_argnums_and_argnames(signature, None, ["b", "c"]) == ((1,), ("b", "c"))
    wrapped = jax.extend.linear_util.wrap_init(lambda *xs: xs, debug_info=None)
    partial, chosen = api_util.argnums_partial(wrapped, (-1, 0), "abc")
    assert chosen == ("c", "a") and partial.call_wrapped(1, 2) == (2, "b", 1)
    x, y = promote_args_inexact("f", jnp.arange(2), np.ones((3, 2), "int8"))
    assert (x.shape, y.dtype) == ((1, 2), np.float32)
    assert jax.core.concrete_or_error(int, jnp.asarray(3)) == 3
    with pytest.raises(jax.errors.ConcretizationTypeError, match="the size"):
        jax.jit(lambda n: jax.core.concrete_or_error(int, n, "the size"))(3)
    with jax._src.config.enable_x64(True):
        assert jax._src.config.enable_x64.value and jnp.ones(1).dtype == np.float64


def test_functions_that_jax_has_retired():
    from jax.experimental.shard_map import shard_map
    from jax.interpreters.pxla import thread_resources

    devices = jax.devices()
    rows = jax.device_put_replicated({"w": np.arange(2.0)}, devices)["w"]
    assert rows.tolist() == [[0, 1]] * len(devices) and rows.devices() == set(devices)
    mesh = jax.sharding.Mesh(devices, ("i",))
    total = shard_map(lambda x: jax.lax.psum(x, "i"), mesh, jax.P("i"), jax.P(), check_rep=False)
    assert total(np.asarray(rows)).tolist() == [[0, len(devices)]]
    with mesh:
        assert thread_resources.env.physical_mesh == mesh
    assert thread_resources.env.physical_mesh.empty


def test_names_that_xlafront_loads_on_first_use():
    np.testing.assert_allclose(jnp.poly(jnp.array([1.0, 2.0])), [1, -3, 2])
    assert resolve("numpy.polyfit") is resolve("_src.numpy.polynomial.polyfit")


def test_pjit_takes_options_by_position():
    repeat = resolve("experimental.pjit.pjit")(lambda x, n: jnp.tile(x, n), None, None, 1)
    assert repeat(jnp.ones(2), 3).shape == (6,)


def test_threefry_gives_the_published_test_vector():
    """From the known-answer tests of Random123, for 20 rounds."""
    key, words = np.uint32([0x13198A2E, 0x03707344]), np.uint32([0x243F6A88, 0x85A308D3])
    assert resolve("extend.random.threefry_2x32")(key, words).tolist() == [0xC4923A9C, 0x483DF7A0]


def test_the_bindings_of_mlir_are_jaxlibs():
    from jaxlib.mlir import ir

    assert resolve("extend.mlir.ir.Context") is ir.Context


def test_the_registry_of_pytrees_takes_nodes_apart_and_rebuilds_them():
    from jax._src.tree_util import _registry

    @jax.tree_util.register_dataclass
    @dataclasses.dataclass
    class Late:
        x: object
        label: str = dataclasses.field(metadata={"static": True})

    inner = [1, 2]
    mappings = {"b": inner, "a": 3}, collections.OrderedDict(b=inner, a=3)
    for node in (inner, 3), [inner], None, Late(inner, "late"), *mappings:
        children, static = _registry[type(node)].to_iter(node)
        rebuilt = _registry[type(node)].from_iter(static, iter(children))
        assert type(rebuilt) is type(node) and rebuilt == node and hash(static) is not None
        assert node is None or any(child is inner for child in children)
    assert Late in _registry and _registry.get(int) is None
