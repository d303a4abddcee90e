"""The other paths by which JAX offers, or once offered, a public object."""

from collections.abc import Iterator

from xlafront._src.compat.placeholders import is_class_name

# The private packages that hold nothing but modules.
FOLDERS = {"jax._src"} | {
    f"jax._src.{name}"
    for name in (
        *("export", "image", "interpreters", "lax", "nn", "numpy", "ops", "pallas", "random"),
        *("scipy", "scipy.sparse", "scipy.stats", "third_party", "third_party.scipy"),
    )
}
# Where the names of a private module are published, if not in a module of its own name.
_PUBLISHED_IN = {
    "": "api callback config environment_info pjit pmap shard_map xla_bridge array",
    "core": "abstract_arrays effects",
    "custom_derivatives": "ad_util",
    "debug": "debugging debugger",
    "experimental": "callback",
    "extend.backend": "xla_bridge",
    "extend.random": "prng",
    "interpreters.ad": "ad_util",
    "lax": "pjit",
    "ref": "state",
    "sharding": "mesh sharding_impls",
    "test_util": "public_test_util",
}
# Private modules in which public names mean something else.
_NAMESAKES = (
    "jax._src.export.serialization",
    "jax._src.numpy.hijax",
    "jax._src.lax._reduction_order",
)
# A class has one meaning throughout JAX, Pallas aside, so any private module may have these.
_HOMES_OF_CLASSES = "jax", "jax.core", "jax.sharding", "jax.typing", "jax.errors", "jax.stages"

# Modules that have the names of others. Most are gone from JAX, but live on in libraries.
SHARED = {
    "jax.core": ["jax.extend.core", "jax.extend.core.primitives", "jax.errors"],
    "jax.experimental.maps": ["jax.interpreters.pxla"],
    "jax.experimental.optimizers": ["jax.example_libraries.optimizers"],
    "jax.experimental.pjit": ["jax.sharding"],
    **{
        f"jax.experimental.sparse.{part}": ["jax.experimental.sparse"]
        for part in ("ad", "api", "bcoo", "bcsr", "coo", "csr", "random", "transform", "util")
    },
    "jax.experimental.stax": ["jax.example_libraries.stax"],
    "jax.extend.core": ["jax.core"],
    "jax.extend.core.primitives": ["jax.lax"],
    "jax.extend.ffi": ["jax.ffi"],
    "jax.interpreters.pxla": ["jax.sharding", "jax._src.mesh"],
    "jax.lib.xla_bridge": ["jax._src.xla_bridge"],
    "jax.lib.xla_extension": ["jax.lib.xla_client"],
    "jax.linear_util": ["jax.extend.linear_util"],
    "jax.pallas": ["jax.experimental.pallas"],
    "jax.pallas.tpu": ["jax.experimental.pallas.tpu"],
    "jax.util": ["jax._src.util"],
}
_TREES = "all flatten leaves map structure transpose unflatten"
_ARRAYS = (
    "jax.numpy.DeviceArray jax.random.KeyArray jax.interpreters.xla.DeviceArray "
    "jax.interpreters.xla._DeviceArray jax._src.prng.KeyArray"
)
# From a path of old, or a private one that no rule covers, to today's.
_RENAMED = {
    **{f"jax.tree_{name}": f"jax.tree_util.tree_{name}" for name in _TREES.split()},
    **dict.fromkeys(_ARRAYS.split(), "jax.Array"),
    "jax.core.ensure_compile_time_eval": "jax.ensure_compile_time_eval",
    "jax.core.typeof": "jax.typeof",
    "jax.experimental.enable_x64": "jax.enable_x64",
    "jax.experimental.pjit.with_sharding_constraint": "jax.lax.with_sharding_constraint",
    "jax.nn.normalize": "jax.nn.standardize",
    "jax.numpy.alltrue": "jax.numpy.all",
    "jax.numpy.cumproduct": "jax.numpy.cumprod",
    "jax.numpy.product": "jax.numpy.prod",
    "jax.numpy.round_": "jax.numpy.round",
    "jax.numpy.row_stack": "jax.numpy.vstack",
    "jax.numpy.sometrue": "jax.numpy.any",
    "jax.numpy.trapz": "jax.numpy.trapezoid",
    "jax.tree_multimap": "jax.tree_util.tree_map",
    "jax.tree_util.tree_multimap": "jax.tree_util.tree_map",
    "jax.treedef_is_leaf": "jax.tree_util.treedef_is_leaf",
}


def is_private(module: str) -> bool:
    return f"{module}.".startswith("jax._src.")


def other_paths(module: str, name: str) -> Iterator[tuple[str, str]]:
    """The modules and names under which to look for `module.name`, the likeliest first."""
    if renamed := _RENAMED.get(f"{module}.{name}"):
        home, _, new_name = renamed.rpartition(".")
        yield home, new_name
    for home in SHARED.get(module, ()):
        yield home, name
    if is_private(module) and module not in FOLDERS and not module.startswith(_NAMESAKES):
        for home in _public_homes(module):
            yield home, name
        for home in _HOMES_OF_CLASSES if is_class_name(name) and ".pallas." not in module else ():
            yield home, name


def _public_homes(module: str) -> Iterator[str]:
    parts = [part for part in module.split(".")[2:] if part != "third_party"]
    for length in range(len(parts), 0, -1):
        for root in ("jax", "jax.extend", "jax.experimental"):
            yield ".".join([root, *parts[:length]])
    for home, private in _PUBLISHED_IN.items():
        if parts[0] in private.split():
            yield f"jax.{home}".rstrip(".")
