"""The stages of ahead-of-time compilation: `jit(f).trace(...).lower().compile()`."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.trees import flatten_operands
from xlafront._src.backend.execute import Executable
from xlafront._src.backend.lower import Program
from xlafront._src.backend.metadata import located_module
from xlafront._src.backend.placement import placements_in
from xlafront._src.backend.request import Request
from xlafront._src.base.config import local
from xlafront._src.core.boundary import boundary
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.stage import Closure, eval_jaxpr, rebind, stage
from xlafront._src.core.trace import Tracer
from xlafront._src.run.prepare import prepare, without_refs
from xlafront._src.run.programs import run_compiled
from xlafront._src.runtime import xla
from xlafront._src.transforms.discharge import bind_stateless, discharge, has_state, ref_use
from xlafront._src.values import tree
from xlafront._src.values.array import ConcreteArray, from_host
from xlafront._src.values.forms import Form, Placed
from xlafront._src.values.layouts import Format, as_layout
from xlafront._src.values.mesh import BaseMesh, get_abstract_mesh
from xlafront._src.values.sharding import Sharding
from xlafront._src.values.types import ShapedArray, ShapeDtypeStruct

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


@dataclasses.dataclass(frozen=True, eq=False)
class Traced:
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

    def lower(self) -> "Lowered":
        jaxpr, consts = self._closure
        if not self._closure.is_reusable:
            raise TypeError("A function that closes over traced values cannot be lowered.")
        forms = [x._form for x in consts] + list(self._forms)
        if has_state(jaxpr):
            jaxpr = discharge(jaxpr, ref_use(jaxpr))
            forms += jaxpr.in_avals[len(forms) :]
        return Lowered(self, prepare(jaxpr, forms, self._request))


class Lowered:
    """A function as a StableHLO module."""

    def __init__(self, traced: Traced, program: Program) -> None:
        self._traced, self._program = traced, program
        self._module = program.module
        self.in_tree, self.out_tree = traced.in_tree, traced.out_tree

    @property
    def out_info(self) -> Any:
        return self._traced.out_info

    def compiler_ir(self, dialect: str | None = None) -> Any:
        """The MLIR module, or with "hlo", XLA's computation."""
        located_module(self._program)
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
        program = self._program
        if compiler_options:
            options = (*program.request.options, *compiler_options.items())
            request = dataclasses.replace(program.request, options=options)
            program = dataclasses.replace(program, request=request)
        return Compiled(self._traced, program)


class Compiled:
    """An executable. Call it with the arguments that are not static, of the traced types."""

    def __init__(self, traced: Traced, program: Program) -> None:
        self._traced, self._program = traced, program
        self._executable = Executable(program, is_ahead_of_time=True)
        self.in_tree, self.out_tree = traced.in_tree, traced.out_tree
        # Operands of exactly these forms need no check and no move.
        self._forms = None if has_state(traced._closure.jaxpr) else list(self._executable.in_forms)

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
        """The layouts and shardings of `(args, kwargs)`. Arguments in them need no copy."""
        layouts = map(as_layout, self._executable.loaded.get_parameter_layouts())
        formats = list(map(Format, layouts, self._executable.in_shardings))
        formats = formats[len(self._traced._closure.consts) :]
        return self.in_tree.unflatten(formats[: self.in_tree.num_leaves])

    @property
    def output_formats(self) -> Any:
        layouts = map(as_layout, self._executable.loaded.get_output_layouts())
        formats = list(map(Format, layouts, self._executable.out_shardings))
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
        if local.settings.watches_values:
            run = lambda _, xs: run_compiled(self._program.jaxpr, xs, self._program.request)
        return self.out_tree.unflatten(bind_stateless(run, [jaxpr], [*consts, *leaves]))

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
