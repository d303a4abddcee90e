"""The stages of ahead-of-time compilation: `jit(f).trace(...).lower().compile()`."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from xlafront._src.api.trees import flatten_operands
from xlafront._src.backend import stored
from xlafront._src.backend.execute import Executable
from xlafront._src.backend.lower import Listing, Program
from xlafront._src.backend.metadata import located_module
from xlafront._src.backend.placement import placements_in
from xlafront._src.backend.portable import (
    Places,
    as_platforms,
    places_of,
    portable_name,
    write_portable,
)
from xlafront._src.backend.request import Request
from xlafront._src.base.config import local
from xlafront._src.base.source import warn
from xlafront._src.core.boundary import boundary
from xlafront._src.core.effects import Effects
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.stage import Closure, eval_jaxpr, rebind, stage
from xlafront._src.core.trace import Tracer
from xlafront._src.run.prepare import prepare, without_refs
from xlafront._src.run.programs import run_compiled
from xlafront._src.runtime import xla, xla_artifacts
from xlafront._src.transforms.discharge import bind_stateless, discharge, has_state, ref_use
from xlafront._src.values import tree
from xlafront._src.values.array import ConcreteArray, from_host
from xlafront._src.values.forms import Form, Placed
from xlafront._src.values.layouts import Format, as_layout
from xlafront._src.values.mesh import BaseMesh, get_abstract_mesh
from xlafront._src.values.sharding import Sharding
from xlafront._src.values.types import ShapedArray, ShapeDtypeStruct, with_tiling

CompilerOptions = dict[str, Any]


class ClosedJaxpr(Jaxpr):
    """A jaxpr with the values that its function captured, as `make_jaxpr` returns it."""

    def __init__(self, closure: Closure) -> None:
        jaxpr, self.consts = closure
        count = len(self.consts)
        super().__init__(jaxpr.invars[count:], jaxpr.outvars, jaxpr.eqns)
        self.constvars = jaxpr.invars[:count]


def capture_scalars(closure: Closure) -> Closure:
    """Turn the scalar arrays that a function took from an enclosing trace into constants.

    They are literals, which a jaxpr holds inline. But closure conversion needs the same constants
    whether such an array was written out or computed.
    """

    def is_captured(atom: Any) -> bool:
        trace = atom.made_under() if hasattr(atom, "made_under") else None
        return trace is not None and not trace.finished

    atoms = itertools.chain(closure.jaxpr.outvars, *(eqn.invars for eqn in closure.jaxpr.eqns))
    arrays = {id(x): from_host(x._host, x.aval) for x in atoms if is_captured(x)}
    if not arrays:
        return closure
    swap = lambda values: [arrays.get(id(x), x) for x in values]
    apply = lambda eqn, operands: rebind(eqn, swap(operands))
    again = lambda *args: swap(eval_jaxpr(closure.jaxpr, [*closure.consts, *args], apply))
    return stage(again, closure.in_avals)


def shape_structs(treedef: Any, avals: Sequence[Any], shardings: Sequence[Any] = ()) -> Any:
    return treedef.unflatten(
        [
            ShapeDtypeStruct(aval.shape, aval.dtype, sharding=sharding, weak_type=aval.weak_type)
            for aval, sharding in itertools.zip_longest(avals, shardings)
        ]
    )


@dataclasses.dataclass(frozen=True)
class ArgInfo:
    """The type of one leaf of the arguments, and whether it is donated."""

    _aval: ShapedArray
    donated: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self._aval.shape

    @property
    def dtype(self) -> np.dtype:
        return self._aval.dtype


@runtime_checkable
class Wrapped(Protocol):
    """A function that can be traced and lowered ahead of time, as `jit` returns it."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def trace(self, /, *args: Any, **kwargs: Any) -> "Traced": ...
    def lower(self, /, *args: Any, **kwargs: Any) -> "Lowered": ...


class _Stage:
    """What each stage derives from its `args_info`."""

    if TYPE_CHECKING:

        @property
        def args_info(self) -> Any: ...

    @property
    def in_avals(self) -> Any:
        """`(args, kwargs)`, with the type of each leaf."""
        return tree.tree_map(lambda info: info._aval, self.args_info)

    @property
    def donate_argnums(self) -> tuple[int, ...]:
        """The positions of the donated leaves, among all leaves."""
        return tuple(i for i, info in enumerate(tree.leaves(self.args_info)) if info.donated)


@dataclasses.dataclass(frozen=True, eq=False)
class Traced(_Stage):
    """A function traced at some argument types.

    `in_tree` is the structure of `(args, kwargs)`, less the static arguments.
    """

    _closure: Closure
    _forms: Sequence[Form]
    _request: Request
    in_tree: Any
    out_tree: Any
    _names: Callable[[], Sequence[str]]

    @property
    def jaxpr(self) -> ClosedJaxpr:
        return ClosedJaxpr(self._closure)

    @property
    def fun_name(self) -> str:
        return self._request.name

    @property
    def effects(self) -> Effects:
        return self._closure.jaxpr.effects

    @property
    def out_avals(self) -> Any:
        """The result, with the type of each leaf."""
        return self.out_tree.unflatten(self._closure.out_avals)

    def closure_convert(self) -> tuple[list[Any], Callable[..., Any]]:
        """The arrays that were captured, and the function with those as a new first argument."""

        def closed(consts: Any, /, *args: Any, **kwargs: Any) -> Any:
            operands, in_tree = flatten_operands((args, kwargs), "The argument (args, kwargs)")
            if in_tree != self.in_tree:
                problem = tree.structure_mismatch(self.in_tree, in_tree)
                raise TypeError(f"{self.fun_name} was traced for other (args, kwargs): {problem}.")
            operands = flatten_operands(consts, "The argument consts")[0] + operands
            jaxpr = self._closure.jaxpr
            given, wanted = [x.aval for x in operands], list(jaxpr.in_avals)
            if len(given) != len(wanted) or not all(map(ShapedArray.matches, wanted, given)):
                raise TypeError(f"{self.fun_name} was traced for {wanted}, but got {given}.")
            return self.out_tree.unflatten(eval_jaxpr(jaxpr, operands))

        return list(self._closure.consts), closed

    @property
    def args_info(self) -> Any:
        """`(args, kwargs)`, with an `ArgInfo` for each leaf."""
        avals = enumerate(self._closure.in_avals, len(self._closure.consts))
        return self.in_tree.unflatten([ArgInfo(x, i in self._request.donated) for i, x in avals])

    @property
    def out_info(self) -> Any:
        avals = self._closure.out_avals
        pairs = itertools.zip_longest(self._request.out_shardings, self._shardings_in_types())
        return shape_structs(self.out_tree, avals, [given or typed for given, typed in pairs])

    def _shardings_in_types(self) -> list[Sharding | None]:
        """Their mesh is abstract if it is the current one. Otherwise it has devices, if known."""
        jaxpr, consts = self._closure
        forms = [*self._forms, *[x._form for x in consts if isinstance(x, ConcreteArray)]]
        places = [*[x.sharding for x in forms if isinstance(x, Placed)], *placements_in(jaxpr)]
        named = [get_abstract_mesh(), *[getattr(place, "mesh", place) for place in places]]
        meshes = [mesh for mesh in named if isinstance(mesh, BaseMesh) and mesh.explicit_axes]

        def sharding(aval: ShapedArray) -> Sharding | None:
            own = [aval.tiling.mesh] if aval.tiling else []
            found = [m for m in meshes if not own or m.abstract_mesh is own[0]] + own
            return aval.sharding.update(mesh=found[0], memory_kind=aval.memory) if found else None

        return list(map(sharding, jaxpr.out_avals))

    @boundary
    def lower(self, *, lowering_platforms: Sequence[str] | None = None) -> "Lowered":
        """Write the function as StableHLO.

        Args:
            lowering_platforms: some of "cpu", "cuda", "rocm" and "tpu", which need not be here.
                With these, or with symbolic sizes, the module is the one that `export` would hold.

        Returns:
            The module. It can be compiled only with known sizes, and for a platform that is here.
        """
        device = getattr(local.settings.mesh, "abstract_device", None)
        if lowering_platforms is None and device is not None:
            lowering_platforms = [device.platform]
        if lowering_platforms is None and not any(x.is_symbolic for x in self._closure.in_avals):
            return Lowered(self, self._prepare())
        platforms, (request, places) = as_platforms(lowering_platforms), self._portable_interface()
        jaxpr, consts = self._closure
        if has_state(jaxpr):
            jaxpr = discharge(jaxpr, ref_use(jaxpr))
            if len(jaxpr.invars) > len(self._closure.jaxpr.invars):
                raise NotImplementedError(
                    "With refs from outside, a function is lowered only for here."
                )
        portable = write_portable(Closure(jaxpr, consts), request, places, platforms, self._names)
        return Lowered(self, portable, platforms)

    def _refuse_tracers(self) -> None:
        if not self._closure.is_reusable:
            raise TypeError("A function that closes over traced values cannot be lowered.")

    def _prepare(self) -> Program:
        self._refuse_tracers()
        jaxpr, consts = self._closure
        forms = [x._form for x in consts] + list(self._forms)
        if has_state(jaxpr):
            jaxpr = discharge(jaxpr, ref_use(jaxpr))
            forms += jaxpr.in_avals[len(forms) :]
        return prepare(jaxpr, forms, self._request)

    def _portable_interface(self) -> tuple[Request, Places]:
        """What was asked of the arguments alone: in a portable module, the rest are constants."""
        self._refuse_tracers()
        (jaxpr, consts), request = self._closure, self._request
        places = places_of(jaxpr, [*jaxpr.in_avals[: len(consts)], *self._forms], request)
        donated = tuple(i - len(consts) for i in request.donated)
        request = dataclasses.replace(request, donated=donated)
        return request, places._replace(inputs=places.inputs[len(consts) :])


class Lowered(_Stage):
    """A function as a StableHLO module."""

    def __init__(self, traced: Traced, program: Listing, platforms: Sequence[str] = ()) -> None:
        self._traced, self._program, self._platforms = traced, program, platforms
        self._module = program.module
        self.in_tree, self.out_tree = traced.in_tree, traced.out_tree

    @property
    def args_info(self) -> Any:
        return self._traced.args_info

    @property
    def out_info(self) -> Any:
        return self._traced.out_info

    def compiler_ir(self, dialect: str | None = None) -> Any:
        """The MLIR module, or with "hlo", XLA's computation.

        The inputs that stand for captured arrays come first, and are marked `jax.const`.
        """
        located_module(self._program)
        if isinstance(self._program, Program) and self._traced._closure.consts:
            xla_artifacts.mark_constants(self._module, len(self._traced._closure.consts))
        if dialect == "hlo":
            return xla.as_computation(self._module)
        if dialect not in (None, "stablehlo"):
            raise ValueError(f"The dialects are 'stablehlo' and 'hlo', not {dialect!r}.")
        return self._module

    def as_text(self, dialect: str | None = None, *, debug_info: bool = False) -> str:
        """With `debug_info`, it shows each operation's scope and source line."""
        code = self.compiler_ir(dialect)
        if dialect == "hlo":
            return code.as_hlo_module().to_string() if debug_info else code.as_hlo_text()
        return code.operation.get_asm(enable_debug_info=debug_info)

    def cost_analysis(self) -> dict[str, float]:
        return self.compile().cost_analysis()

    def compile(self, compiler_options: CompilerOptions | None = None) -> "Compiled":
        program = self._program if isinstance(self._program, Program) else self._for_here()
        if compiler_options:
            options = (*program.request.options, *compiler_options.items())
            request = dataclasses.replace(program.request, options=options)
            program = dataclasses.replace(program, request=request)
        return Compiled(self._traced, program)

    def _for_here(self) -> Program:
        name = self._traced._request.name
        if any(aval.is_symbolic for aval in self._traced._closure.in_avals):
            raise ValueError(f"{name} has symbolic sizes, so it can be exported, but not compiled.")
        program = self._traced._prepare()
        if (here := portable_name(program.placement.platform)) not in self._platforms:
            raise ValueError(f"{name} was lowered for {self._platforms}, and would run on {here}.")
        return program


class Compiled(_Stage):
    """An executable. Call it with the arguments that are not static, of the traced types."""

    def __init__(self, traced: Traced, program: Program, loaded: Executable | None = None) -> None:
        self._traced, self._program = traced, program
        self._executable = loaded or Executable(program, is_ahead_of_time=True)
        self._is_restored = loaded is not None
        self.in_tree, self.out_tree = traced.in_tree, traced.out_tree
        # Operands of exactly these forms need no check and no move.
        self._forms = None if has_state(traced._closure.jaxpr) else list(self._executable.in_forms)

    @property
    def args_info(self) -> Any:
        return self._traced.args_info

    @property
    def out_info(self) -> Any:
        return self._traced.out_info

    def as_text(self) -> str:
        """The optimized HLO."""
        return "\n\n".join(module.to_string() for module in self._executable.loaded.hlo_modules())

    def cost_analysis(self) -> dict[str, float]:
        return self._executable.cost_analysis()

    def memory_analysis(self) -> Any:
        return self._executable.loaded.get_compiled_memory_stats()

    @property
    def input_shardings(self) -> Any:
        """The shardings of `(args, kwargs)`."""
        shardings = self._executable.in_shardings[len(self._traced._closure.consts) :]
        return self.in_tree.unflatten(shardings[: self.in_tree.num_leaves])

    @property
    def output_shardings(self) -> Any:
        return self.out_tree.unflatten(self._executable.out_shardings[: self.out_tree.num_leaves])

    @property
    def input_formats(self) -> Any:
        """The places and shardings of `(args, kwargs)`. Arguments in them need no copy."""
        places = map(as_layout, self._executable.loaded.get_parameter_layouts())
        formats = list(map(Format, places, self._executable.in_shardings))
        formats = formats[len(self._traced._closure.consts) :]
        return self.in_tree.unflatten(formats[: self.in_tree.num_leaves])

    @property
    def output_formats(self) -> Any:
        places = map(as_layout, self._executable.loaded.get_output_layouts())
        formats = list(map(Format, places, self._executable.out_shardings))
        return self.out_tree.unflatten(formats[: self.out_tree.num_leaves])

    def runtime_executable(self) -> Any:
        return self._executable.loaded

    @boundary
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        jaxpr, consts = self._traced._closure
        leaves, in_tree = tree.flatten((args, kwargs))
        operands = [*consts, *leaves]
        forms = [x._form if isinstance(x, ConcreteArray) else None for x in operands]
        is_plain = not (local.settings.watches_values or local.settings.accelerator_waits)
        if is_plain and forms == self._forms and in_tree == self.in_tree:
            return self.out_tree.unflatten(self._executable(operands))
        leaves, in_tree = flatten_operands((args, kwargs), "The argument (args, kwargs)")
        self._check(leaves, in_tree)
        run = lambda _, operands: self._executable.run_anywhere(without_refs(operands))
        if local.settings.watches_values and self._is_restored:
            warn("debug_nans and debug_infs do not look into a compiled function that was stored.")
        elif local.settings.watches_values:
            run = lambda _, xs: run_compiled(self._program.jaxpr, xs, self._program.request)
        return self.out_tree.unflatten(bind_stateless(run, [jaxpr], [*consts, *leaves]))

    def _as_bytes(self) -> bytes:
        traced = self._traced
        jaxpr, consts = traced._closure
        if any(aval.kind == "r" for aval in (*jaxpr.in_avals, *jaxpr.out_avals)):
            raise NotImplementedError(
                f"The compiled {traced._request.name} cannot be stored: it uses a Ref from outside."
            )
        arrays = [(x._peek(), x.aval) for x in consts]
        return stored.store(self._program, self._executable, (arrays, list(traced._names())))

    def __reduce__(self) -> Any:
        return deserialize_and_load, serialize(self)

    def _check(self, leaves: Sequence[Any], in_tree: Any) -> None:
        name = self._program.request.name
        if in_tree != self.in_tree:
            problem = tree.structure_mismatch(self.in_tree, in_tree)
            raise TypeError(f"{name} was compiled for other (args, kwargs): {problem}.")
        pairs = enumerate(zip(leaves, self._traced._closure.in_avals, strict=True))
        for position, (x, aval) in pairs:
            if isinstance(x, Tracer):
                raise TypeError(f"The compiled {name} cannot be transformed. Use the jitted one.")
            if not aval.matches(x.aval):
                raise TypeError(
                    f"{name} was compiled for {aval} as {self._traced._names()[position]}, but got "
                    f"{x.aval}. Lower it again for that type, or call the jitted function."
                )


@boundary
def serialize(compiled: Compiled) -> tuple[bytes, Any, Any]:
    """Store a compiled function, with the arrays that it captured. Pickling it does the same.

    Args:
        compiled: the result of `lower(...).compile()`, without callbacks or refs from outside.

    Returns:
        The first three arguments of `deserialize_and_load`: bytes, and two treedefs.
    """
    if not isinstance(compiled, Compiled):
        raise TypeError(
            f"serialize takes the result of lower(...).compile(), got {compiled!r:.80}."
        )
    return compiled._as_bytes(), compiled.in_tree, compiled.out_tree


@boundary
def deserialize_and_load(
    serialized: bytes,
    in_tree: Any,
    out_tree: Any,
    backend: Any = None,
    execution_devices: Sequence[Any] | None = None,
) -> Compiled:
    """Load a compiled function, without compiling. It is code: load only what you trust.

    It needs the release of jaxlib and the kind of device that it was compiled for.

    Args:
        serialized, in_tree, out_tree: what `serialize` returned.
        backend: the platform's name; by default, the one that it was compiled for.
        execution_devices: as many as it was compiled for; by default, those with the same ids.

    Returns:
        The compiled function.
    """
    program, executable, (arrays, names) = stored.restore(serialized, backend, execution_devices)
    if (in_tree.num_leaves, out_tree.num_leaves) != (len(names), len(program.jaxpr.outvars)):
        raise ValueError(f"These are not the treedefs of the compiled {program.request.name}.")
    consts = [from_host(value, with_tiling(aval, None)) for value, aval in arrays]
    forms, closure = program.placement.in_forms[len(consts) :], Closure(program.jaxpr, consts)
    traced = Traced(closure, forms, program.request, in_tree, out_tree, lambda: names)
    return Compiled(traced, program, executable)
