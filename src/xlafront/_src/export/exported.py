"""`export`, and what it returns."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.staging.jit import Jitted
from xlafront._src.api.trees import as_operands, leaf_names
from xlafront._src.backend.portable import as_platforms
from xlafront._src.base.naming import is_ours
from xlafront._src.core.boundary import boundary
from xlafront._src.export.artifact import Artifact, call_exported_p
from xlafront._src.export.reading import read
from xlafront._src.export.safety import DisabledSafetyCheck
from xlafront._src.export.storing import flat_trees, store
from xlafront._src.export.writing import write_artifact
from xlafront._src.runtime import xla_artifacts
from xlafront._src.values import tree
from xlafront._src.values.mesh import BaseMesh
from xlafront._src.values.sharding import NamedSharding
from xlafront._src.values.types import ShapedArray


class Exported:
    """A function as StableHLO, with all that is needed to call it. `export` makes one.

    Attributes:
        fun_name: the function's name.
        in_tree, out_tree: the structure of `(args, kwargs)` less the static ones, and the result's.
        in_avals, out_avals: the types of their leaves, whose sizes may be symbolic.
        platforms, nr_devices: where it can run, and on how many devices at once.
        mlir_module_serialized: the module, as a portable StableHLO artifact.
        module_kept_var_idx: the positions of the leaves that the module takes.
        uses_global_constants: the module must be refined for its shapes or its platform.
    """

    ordered_effects: tuple[()] = ()
    unordered_effects: tuple[()] = ()

    def __init__(self, artifact: Artifact, in_tree: Any, out_tree: Any) -> None:
        self._artifact, self.in_tree, self.out_tree = artifact, in_tree, out_tree
        self.fun_name, self.platforms = artifact.name, artifact.platforms
        self.in_avals, self.out_avals = artifact.in_avals, artifact.out_avals
        self.nr_devices, self.disabled_safety_checks = artifact.device_count, artifact.disabled
        self.mlir_module_serialized, self.module_kept_var_idx = artifact.module, artifact.kept
        self.calling_convention_version = artifact.convention
        self.uses_global_constants = artifact.needs_refining

    @functools.cached_property
    def call(self) -> Callable[..., Any]:
        """The function. It compiles for each shape, and works under `jit`, `grad` and `vmap`."""
        artifact, in_tree, out_tree = self._artifact, self.in_tree, self.out_tree

        def call(*args: Any, **kwargs: Any) -> Any:
            leaves, given = tree.flatten((args, kwargs))
            if given != in_tree:
                raise ValueError(
                    f"The exported {artifact.name} takes (args, kwargs) of another pytree "
                    f"structure: {tree.structure_mismatch(in_tree, given)}."
                )
            names = functools.partial(leaf_names, ["args", "kwargs"], in_tree.children())
            operands = as_operands(leaves, lambda i: f"The argument {names()[i]}")
            artifact.results_for([x.aval for x in operands], names)  # For errors with these names.
            return out_tree.unflatten(call_exported_p.bind(*operands, artifact=artifact))

        call.__name__ = call.__qualname__ = artifact.name
        jitted = Jitted(call, inline=True)
        jitted._reports = False  # Many shapes are what it is for.
        return jitted

    def has_vjp(self) -> bool:
        """Whether it can be differentiated."""
        return self._artifact.make_vjp is not None

    @boundary
    def vjp(self) -> "Exported":
        """The function from the leaves of the arguments, and the cotangents of those of the result,
        to a tuple of the arguments' cotangents.
        """
        return Exported(self._artifact.vjp, *flat_trees(self._artifact.vjp))

    def mlir_module(self, serialized: bool = True) -> Any:
        """The StableHLO as text, or with `serialized=False` as MLIR's module."""
        module = xla_artifacts.deserialize(self.mlir_module_serialized)
        return str(module) if serialized else module

    @boundary
    def serialize(self, vjp_order: int = 0) -> bytearray:
        """The bytes that `deserialize` reads, here or in JAX.

        Args:
            vjp_order: how often the loaded function can be differentiated in reverse mode.

        Returns:
            A flatbuffer.
        """
        return store(self._artifact, self.in_tree, self.out_tree, vjp_order)

    def in_shardings_jax(self, mesh: BaseMesh | None = None) -> tuple[NamedSharding | None, ...]:
        """How the arguments' leaves are split over the devices of `mesh`; None if that is open."""
        return self._over(mesh, self._artifact.in_shardings)

    def out_shardings_jax(self, mesh: BaseMesh | None = None) -> tuple[NamedSharding | None, ...]:
        """How the result's leaves are split over the devices of `mesh`; None if that is open."""
        return self._over(mesh, self._artifact.out_shardings)

    def _over(
        self, mesh: BaseMesh | None, shardings: Sequence[Any]
    ) -> tuple[NamedSharding | None, ...]:
        """Without a mesh, the shardings keep the abstract one that they were stored with."""
        if mesh is None:
            return tuple(shardings)

        def moved(sharding: NamedSharding) -> NamedSharding:
            own = sharding.mesh
            if own.axis_names and own.axis_sizes != mesh.axis_sizes:
                raise ValueError(
                    f"{self.fun_name} was exported for {own}, which {mesh} is not like."
                )
            renamed = dict(zip(own.axis_names, mesh.axis_names, strict=False))
            spec = tree.tree_map(lambda name: renamed.get(name, name), sharding.spec.partitions)
            return sharding.update(mesh=mesh, spec=type(sharding.spec)(*spec))

        return tuple(sharding and moved(sharding) for sharding in shardings)

    @property
    def in_shardings_hlo(self) -> tuple[Any, ...]:
        """The shardings of the arguments' leaves, as XLA's `HloSharding`s or None."""
        return tuple(map(_as_hlo, self._artifact.in_shardings, self.in_avals))

    @property
    def out_shardings_hlo(self) -> tuple[Any, ...]:
        """The shardings of the result's leaves, as XLA's `HloSharding`s or None."""
        return tuple(map(_as_hlo, self._artifact.out_shardings, self.out_avals))

    def __reduce__(self) -> Any:
        return deserialize, (self.serialize(),)

    def __repr__(self) -> str:
        return f"Exported(fun_name={self.fun_name}, ...)"


def _as_hlo(sharding: NamedSharding | None, aval: ShapedArray) -> Any:
    return sharding and sharding._hlo(aval.ndim)


@boundary
def export(
    fun_jit: Callable[..., Any],
    *,
    platforms: Sequence[str] | None = None,
    disabled_checks: Sequence[DisabledSafetyCheck] = (),
) -> Callable[..., Exported]:
    """Make a function that traces and lowers `fun_jit` into a program that runs without xlafront.

    The arrays that it captured become constants. It may not call back into Python, nor use a ref
    from outside.

    Args:
        fun_jit: a result of `jit`.
        platforms: some of "cpu", "cuda", "rocm" and "tpu", which need not be here. By default,
            that of the default device.
        disabled_checks: the checks to leave out.

    Returns:
        A function that takes the arguments of `fun_jit`, as arrays or as `ShapeDtypeStruct`s with
        sizes that may be symbolic, and returns an `Exported`.

    Example:
        >>> rows = xf.ShapeDtypeStruct(xf.export.symbolic_shape("b, 2"), "float32")
        >>> exported = xf.export.export(xf.jit(lambda x: x.sum(1)))(rows)
        >>> print(xf.export.deserialize(exported.serialize()).call(xnp.ones((3, 2))))
        [2. 2. 2.]
    """
    if is_ours(fun_jit) and not isinstance(fun_jit, Jitted):  # In JAX the library is jitted.
        fun_jit = Jitted(fun_jit)
    if not isinstance(fun_jit, Jitted):
        raise ValueError(
            f"Function to be exported must be the result of `jit`, got {fun_jit!r:.80}."
        )
    targets, disabled = as_platforms(platforms), tuple(disabled_checks)
    if not all(isinstance(check, DisabledSafetyCheck) for check in disabled):
        raise TypeError(f"disabled_checks holds DisabledSafetyChecks, got {disabled_checks!r:.80}.")

    @boundary
    def do_export(*args: Any, **kwargs: Any) -> Exported:
        traced = fun_jit._trace(args, kwargs, lambda closure: closure)
        request, places = traced._portable_interface()
        artifact = write_artifact(
            traced._closure, request, places, targets, disabled, traced._names
        )
        return Exported(artifact, traced.in_tree, traced.out_tree)

    return do_export


@boundary
def deserialize(blob: bytes | bytearray | memoryview) -> Exported:
    """Load what `Exported.serialize` wrote, here or in JAX.

    An artifact is code. Load only those that you would trust to run.

    Args:
        blob: the bytes. Cut short, foreign or of a newer format, they raise `ValueError`.

    Returns:
        The function, as an `Exported`.
    """
    return Exported(*read(blob))
