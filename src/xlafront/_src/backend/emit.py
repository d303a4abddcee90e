"""Writing StableHLO as text."""

import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.backend.annotations import quoted, tiling_text
from xlafront._src.backend.module import Module
from xlafront._src.base.config import local
from xlafront._src.base.source import LIBRARY, Source, within
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.stage import Closure, stage
from xlafront._src.core.trace import Tracer, leaked
from xlafront._src.values import dtypes
from xlafront._src.values.array import Literal
from xlafront._src.values.memories import DEVICE
from xlafront._src.values.tilings import Tiling
from xlafront._src.values.types import INDEX, Shape, ShapedArray, with_tiling


class Value:
    """An SSA value: its name in the text, and its type."""

    __slots__ = ("aval", "name")

    def __init__(self, name: str, aval: Any) -> None:
        self.name = name
        self.aval = aval

    def __str__(self) -> str:
        return self.name


class KnownIndex(Value):
    """An index that is settled while lowering, so that a `cond` can leave out other branches."""

    __slots__ = ("index",)

    def __init__(self, value: Value, index: int) -> None:
        super().__init__(value.name, value.aval)
        self.index = index


class _TokenType:
    mlir, ndim, size, is_symbolic = "!stablehlo.token", 0, 0, False


TOKEN: Any = _TokenType()


def names(values: Iterable[Value]) -> str:
    return ", ".join([value.name for value in values])


def types(items: Iterable[Any]) -> str:
    """The spelling of types, or of the types of values."""
    return ", ".join([getattr(item, "aval", item).mlir for item in items])


def integers(values: Iterable[int]) -> str:
    return f"[{', '.join(map(str, values))}]"


def i64_array(values: Iterable[int]) -> str:
    text = ", ".join(map(str, values))
    return f"array<i64: {text}>" if text else "array<i64>"


def _sizes_text(name: str, sizes: Any) -> str:
    if name == "padding":
        return f"dense<{[list(edges) for edges in sizes] or ''}> : tensor<{len(sizes)}x2xi64>"
    return f"{sizes} : i64" if isinstance(sizes, int) else i64_array(sizes)


def dense(value: np.ndarray) -> str:
    """A constant's contents. Floats go as bits, so that NaNs and signed zeros survive."""
    if not value.size:
        return "dense<>"
    if value.dtype == dtypes.bool_:
        return f"dense<{json.dumps(value.tolist())}>"
    if value.dtype in dtypes.NARROW_INTS:
        return f"dense<{value.astype(np.int8).tolist()}>"
    return f'dense<"0x{value.tobytes().hex()}">'


def _stage_lowering(
    fun: Callable[..., Any], avals: Sequence[ShapedArray], params: dict[str, Any]
) -> tuple[Closure, bool]:
    """A function as a jaxpr, and whether it returns a sequence."""
    many = False

    def flat(*tracers: Any) -> Sequence[Any]:
        nonlocal many
        result = fun(*tracers, **params)
        many = isinstance(result, (list, tuple))
        return result if many else [result]

    outer, local.source = local.source, LIBRARY
    try:
        closure = stage(flat, avals)
    finally:
        local.source = outer
    for const in closure.consts:
        if isinstance(const, Tracer):
            raise leaked(const)
    return closure, many


def _needing_constraints(jaxpr: Jaxpr) -> dict[Any, Tiling]:
    """The variables whose tilings XLA must be told.

    A value that no explicit axis splits is left to XLA, which may find a cheaper way. So is one in
    the middle of elementwise operations that all have its tiling, where XLA has no other choice.
    """
    needed, retyped = set(jaxpr.outvars), set()
    for eqn in reversed(jaxpr.eqns):
        primitive, results = eqn.primitive, eqn.outvars
        if primitive.retypes:
            retyped.add(eqn.invars[0])
        if not primitive.elementwise or len(results) != 1 or results[0] in retyped:
            needed.update(eqn.invars, results)
            continue
        tiling, is_inherited = results[0].aval.tiling, False
        for atom in eqn.invars:
            if atom.aval.tiling == tiling:
                is_inherited = True
            elif atom.aval.tiling:
                needed.update([atom, *results])
        if not is_inherited:
            needed.update(results)
    arrays = (var for var in needed - retyped if var.aval.kind != "r")
    return {var: var.aval.tiling for var in arrays if var.aval.tiling}


def _scalar_key(eqn: Eqn, operands: Sequence[Value]) -> Hashable:
    """What a pure operation on scalars shares with its repetitions, or None for other operations.

    An optimizer works out its step size anew for each parameter, and one copy in the text is
    enough. Only programs for several devices are searched: others may be all distinct scalars.
    """
    primitive = eqn.primitive
    if not primitive.elementwise or primitive.multiple_results or eqn.outvars[0].aval.ndim:
        return None
    if primitive.opaque or eqn.effects:
        return None
    return primitive, eqn.outvars[0].aval, *eqn.params.items(), *operands


class EnclosingLoop(NamedTuple):
    """A loop whose body is being lowered.

    `iteration` is None if nothing in it needs one. For a `while`, `steps` is a guess.
    """

    iteration: Any
    source: Source | None
    manual_axes: frozenset[Any]
    steps: int


class Emitter:
    """Builds the body of one function. Lowering rules get one as their first argument.

    Attributes:
        arguments: those of the whole program, which are in memory for as long as it runs.
        token: the end of the chain that orders effects, or None in a function without any.
        host_uses: how often `run_id` has been asked for.
        source: the location of the equation being lowered.
    """

    def __init__(self, module: Module) -> None:
        self.module, self.platform = module, module.target.platform
        self.device_count = module.target.device_count
        self.lines: list[str] = []
        self.reusable: dict[Any, Value] = {}
        self.arguments: frozenset[Value] = frozenset()
        self.token: Any = None
        self.host_uses = 0
        self._run_id: Value | None = None
        self.source: Source | None = None
        self.loops: list[EnclosingLoop] = []

    def run_id(self) -> Value:
        """The number that tells callbacks which execution they belong to.

        Asking for it makes it an input of the function, and the program one that is waited for.
        """
        self.host_uses += 1
        self.module.host_call = self.source or self.module.host_call
        self._run_id = self._run_id or self.fresh(INDEX)
        return self._run_id

    def for_function(self) -> "Emitter":
        """An emitter for a function that this one calls."""
        return Emitter(self.module)

    def leading_inputs(self) -> dict[str, Value]:
        """What each function takes before all else, by the attribute that marks it."""
        return {}

    def hidden_inputs(self) -> list[Value]:
        """The inputs that what was lowered has asked for. They come after all others."""
        return [] if self._run_id is None else [self._run_id]

    def in_iteration(
        self, iteration: Any, body: Jaxpr, args: Sequence[Value], steps: int
    ) -> list[Value]:
        """Lower a loop's body in place."""
        self.loops.append(EnclosingLoop(iteration, self.source, self.module.manual_axes, steps))
        results = self.inline(body, args)
        self.loops.pop()
        return results

    def counted_loops(self) -> list[EnclosingLoop]:
        """The enclosing loops whose iteration is in scope: a `shard_map` hides those around it."""
        axes = self.module.manual_axes
        return [loop for loop in self.loops if loop.iteration and loop.manual_axes == axes]

    def fresh(self, aval: Any) -> Value:
        module = self.module
        module.count += 1
        if not aval.is_symbolic and aval.size > module.largest.size:
            module.largest = aval
        return Value(f"%v{module.count}", aval)

    def emit(self, text: str, aval: Any) -> Value:
        """Append an operation with one result, given in its own syntax."""
        result = self.fresh(aval)
        self.lines.append(f"{result.name} = {text}")
        return result

    def emit_many(self, text: str, avals: Sequence[Any]) -> list[Value]:
        results = [self.fresh(aval) for aval in avals]
        self.lines.append(f"{names(results)} = {text}" if results else text)
        return results

    def op(
        self,
        name: str,
        operands: Sequence[Value],
        result: Any,
        attributes: str = "",
        regions: Sequence[str] = (),
    ) -> Any:
        """Append an operation in MLIR's generic syntax. A list of types gives a list of values."""
        many = isinstance(result, (list, tuple))
        self.module.operations[name] += 1
        text = f'"{name}"({names(operands)})'
        if regions:
            text += f" ({', '.join(regions)})"
        text += f" {{{attributes}}} : ({types(operands)}) -> "
        if many:
            return self.emit_many(f"{text}({types(result)})", result)
        return self.emit(text + result.mlir, result)

    def region(self, avals: Sequence[Any], body: Callable[..., Sequence[Value]]) -> str:
        """The text of a region whose contents `body(*arguments)` emits."""
        return self._region(avals, body, "stablehlo.return", list)

    def isolated_region(
        self, avals: Sequence[Any], body: Callable[..., Sequence[Value]], terminator: str
    ) -> tuple[str, list[Value]]:
        """A region that sees nothing around it, and the hidden operands that it must be passed."""
        outer, self._run_id = self._run_id, None
        text = self._region(avals, body, terminator, self.hidden_inputs)
        inner, self._run_id = self._run_id, outer
        return text, [] if inner is None else [self.run_id()]

    def _region(
        self,
        avals: Sequence[Any],
        body: Callable[..., Sequence[Value]],
        terminator: str,
        hidden: Callable[[], list[Value]],
    ) -> str:
        outer = self.lines, self.reusable, self.token
        self.lines, self.reusable = [], {}
        arguments = [self.fresh(aval) for aval in avals]
        results = body(*arguments)
        header = ", ".join(f"{x.name}: {x.aval.mlir}" for x in arguments + hidden())
        ending = f'"{terminator}"({names(results)}) : ({types(results)}) -> ()'
        text = "\n".join([f"{{ ^bb0({header}):", *self.lines, ending + " }"])
        self.lines, self.reusable, self.token = outer
        return text

    def traced_region(self, avals: Sequence[ShapedArray], fun: Callable[..., Any]) -> str:
        """A region, such as a reducer or a comparator, from a function on arrays."""

        def body(*arguments: Value) -> Sequence[Value]:
            result = self.call(fun, *arguments)
            return result if isinstance(result, list) else [result]

        return self.region(avals, body)

    def constant(self, value: Any, aval: ShapedArray) -> Value:
        """A constant of the given type. A scalar fills the shape."""
        value = np.asarray(value, aval.storage)
        if aval.ndim and not value.ndim:
            return self.broadcast(self.constant(value, aval.update(())), aval.shape)
        return self.emit(f"stablehlo.constant {dense(value)} : {aval.mlir}", aval)

    def broadcast(self, x: Value, shape: Shape) -> Value:
        """Broadcast by NumPy's rules."""
        if x.aval.shape == shape:
            return x
        result = self.reusable.get((x, shape))
        if result is None:
            dims = range(len(shape) - x.aval.ndim, len(shape))
            result = self.reusable[x, shape] = self.broadcast_in_dim(x, x.aval.update(shape), dims)
        return result

    def broadcast_in_dim(self, x: Value, out: ShapedArray, dims: Sequence[int]) -> Value:
        signature = f"({x.aval.mlir}) -> {out.mlir}"
        return self.emit(
            f"stablehlo.broadcast_in_dim {x.name}, dims = {integers(dims)} : {signature}", out
        )

    def reshape(self, x: Value, out: ShapedArray) -> Value:
        return self.emit(f"stablehlo.reshape {x.name} : ({x.aval.mlir}) -> {out.mlir}", out)

    def iota(self, out: ShapedArray, axis: int) -> Value:
        return self.emit(f"stablehlo.iota dim = {axis} : {out.mlir}", out)

    def sized_op(
        self,
        name: str,
        operands: Sequence[Value],
        result: Any,
        sizes: dict[str, Any],
        attributes: str = "",
        regions: Sequence[str] = (),
    ) -> Any:
        """`op`, where `sizes` are the attributes that hold a size, a list, or a list of pairs."""
        spelled = [f"{key} = {_sizes_text(key, value)}" for key, value in sizes.items()]
        return self.op(
            name, operands, result, ", ".join(filter(None, [*spelled, attributes])), regions
        )

    def convert(self, x: Value, dtype: dtypes.DType) -> Value:
        """XLA's own cast. Dtypes that are stored alike need no operation."""
        if x.aval.dtype == dtype:
            return x
        out = x.aval.update(dtype=dtype)
        if out.mlir == x.aval.mlir:
            return Value(x.name, out)
        return self.emit(f"stablehlo.convert {x.name} : ({x.aval.mlir}) -> {out.mlir}", out)

    def compare(self, direction: str, x: Value, y: Value) -> Value:
        """`direction` is EQ, NE, LT, LE, GT or GE."""
        mask = ShapedArray(x.aval.shape, dtypes.bool_, False, x.aval.vma | y.aval.vma)
        signature = f"({x.aval.mlir}, {y.aval.mlir}) -> {mask.mlir}"
        return self.emit(f"stablehlo.compare {direction}, {x.name}, {y.name} : {signature}", mask)

    def slice(self, x: Value, ranges: Sequence[tuple[int, int, int]], out: ShapedArray) -> Value:
        """Each of `ranges` is a start, a limit and a stride."""
        text = ", ".join([f"{start}:{limit}:{stride}" for start, limit, stride in ranges])
        return self.emit(f"stablehlo.slice {x.name} [{text}] : ({x.aval.mlir}) -> {out.mlir}", out)

    def dynamic_slice(self, x: Value, starts: Sequence[Value], out: ShapedArray) -> Value:
        sizes = f"slice_sizes = {i64_array(out.shape)}"
        return self.op("stablehlo.dynamic_slice", [x, *starts], out, sizes)

    def constrained(self, x: Value, layout: str | None) -> Value:
        if layout is None:
            return x
        return self.emit(f"sdy.sharding_constraint {x.name} {layout} : {x.aval.mlir}", x.aval)

    def in_memory(self, x: Value, kind: str) -> Value:
        """Have XLA copy a value to another memory. For a CPU they are all one."""
        if self.platform == "cpu":
            return x
        attributes = (
            'call_target_name = "annotate_device_placement", has_side_effect = true, '
            f'mhlo.frontend_attributes = {{_xla_buffer_placement = "{kind}"}}'
        )
        return self.op("stablehlo.custom_call", [x], x.aval.update(memory=kind), attributes)

    def _brought_together(self, eqn: Eqn, operands: list[Value]) -> list[Value]:
        """An operation whose result is on the device fetches its operands that are not."""
        if eqn.primitive.sets_variance or any(var.aval.memory != DEVICE for var in eqn.outvars):
            return operands
        pairs = zip(operands, eqn.invars, strict=True)
        return [x if v.aval.memory == DEVICE else self.in_memory(x, DEVICE) for x, v in pairs]

    def result_shapes(self, position: int, results: Sequence[Any]) -> tuple[list[Value], list[str]]:
        """What a custom call needs, as operands from `position` on and as attributes, to be told
        the shapes of its results. Static types say them already.
        """
        return [], []

    def custom_call(
        self,
        target: str,
        operands: Sequence[Value],
        results: Sequence[Any],
        config: str = "",
        attributes: str = "",
        layouts: Sequence[Sequence[int]] | None = None,
        aliases: Iterable[tuple[int, int]] = (),
        ordered: bool = False,
        is_ffi: bool = True,
    ) -> list[Value]:
        """Call a kernel registered with XLA's FFI.

        Args:
            config: the kernel's own attributes.
            layouts: per operand and then per result, its axes from the slowest to the fastest.
                The default is row-major: left to choose, a GPU passes transposed buffers.
            aliases: pairs of an operand's position and that of the result which reuses it.
            ordered: it has an effect, so a token comes before its operands and its results.
            is_ffi: if not, it is one of XLA's own, and `config` is a string for XLA to read.
        """
        if layouts is None:
            layouts = [range(aval.ndim) for aval in (*[x.aval for x in operands], *results)]
        if ordered:
            layouts = [(), *layouts[: len(operands)], (), *layouts[len(operands) :]]
            operands, results = [self.token, *operands], [TOKEN, *results]
            aliases = [(i + 1, j + 1) for i, j in aliases]
        shapes, told = self.result_shapes(len(operands), results)
        layouts = [*layouts[: len(operands)], *[(0,)] * len(shapes), *layouts[len(operands) :]]
        operands, attributes = [*operands, *shapes], ", ".join(filter(None, [attributes, *told]))
        self.module.kernels.add(target)
        self.module.has_other_layouts |= any(list(axes) != sorted(axes) for axes in layouts)
        spelled = [
            f"dense<{integers(axes[::-1]) if axes else ''}> : tensor<{len(axes)}xindex>"
            for axes in layouts
        ]
        pairs = ", ".join(
            f"#stablehlo.output_operand_alias<output_tuple_indices = [{j if results[1:] else ''}], "
            f"operand_index = {i}, operand_tuple_indices = []>"
            for i, j in aliases
        )
        version, config = (4, f"{{{config}}}") if is_ffi else (2, quoted(config))
        text = (
            f"call_target_name = {quoted(target)}, api_version = {version} : i32, "
            f"backend_config = {config}, output_operand_aliases = [{pairs}], "
            f"operand_layouts = [{', '.join(spelled[: len(operands)])}], "
            f"result_layouts = [{', '.join(spelled[len(operands) :])}]"
        )
        text += f", {attributes}" if attributes else ""
        values = self.op("stablehlo.custom_call", operands, list(results), text)
        if ordered:
            self.token = values.pop(0)
        return values

    def staged(self, fun: Callable[..., Any], *args: Value, **params: Any) -> tuple[Closure, bool]:
        """A function on arrays as a jaxpr for these operands, and whether it returns a sequence."""
        avals = [with_tiling(x.aval, None) for x in args]  # Its steps are XLA's to lay out.
        try:
            key: Any = (fun, local.settings, *avals, *params.items())
            staged = self.module.staged.get(key)
        except TypeError:  # A parameter is not hashable.
            key = staged = None
        if staged is None:
            staged = self.module.staged[key] = _stage_lowering(fun, avals, params)
        return staged

    def call(self, fun: Callable[..., Any], *args: Value, **params: Any) -> Any:
        """Lower a function on arrays in place. It returns an array or a sequence of them."""
        (jaxpr, consts), many = self.staged(fun, *args, **params)
        embedded = [self.constant(const._known(), const.aval) for const in consts]
        recorded = len(self.module.sources)
        results = self.inline(jaxpr, [*embedded, *args])
        if not any(eqn.primitive.holds for eqn in jaxpr.eqns):
            del self.module.sources[recorded:]  # They are parts of the caller's operation.
        return results if many else results[0]

    def literal(self, atom: Literal) -> Value:
        value = self.reusable.get(atom)
        if value is None:
            value = self.reusable[atom] = self.constant(atom._host, atom.aval)
        return value

    def inline(self, jaxpr: Jaxpr, args: Sequence[Value]) -> list[Value]:
        """Lower a jaxpr's equations in place."""
        env: dict[Any, Value] = dict(zip(jaxpr.invars, args, strict=True))
        read, literal, outer = env.get, self.literal, self.source
        lowerings = self.module.target.lowerings
        self.module.sources.append((self.module.count, None, outer))
        is_partitioned = self.device_count > 1
        tilings = _needing_constraints(jaxpr) if is_partitioned else {}
        mixes_memories = self.platform != "cpu" and any(
            atom.aval.memory != DEVICE for eqn in jaxpr.eqns for atom in eqn.invars
        )
        for eqn in jaxpr.eqns:
            primitive = eqn.primitive
            operands = [read(atom) or literal(atom) for atom in eqn.invars]
            source = self.source = eqn.source if outer is None else within(outer, eqn.source)
            if mixes_memories:
                operands = self._brought_together(eqn, operands)
            many = primitive.multiple_results
            result: Any = None
            out = [var.aval for var in eqn.outvars] if many else eqn.outvars[0].aval
            key = _scalar_key(eqn, operands) if is_partitioned else None
            if key:
                result = self.reusable.get(key)
            if result is None and primitive in lowerings:
                result = lowerings[primitive](self, out, *operands, **eqn.params)
            if result is None and primitive.lower is not None:
                result = primitive.lower(self, out, *operands, **eqn.params)
            elif result is None:
                result = self._expanded(primitive, operands, eqn.params)
            if key:
                self.reusable[key] = result
            if many:
                env.update(zip(eqn.outvars, result, strict=True))
            else:
                env[eqn.outvars[0]] = result
            if is_partitioned:
                for var in eqn.outvars:
                    if tiling := tilings.get(var):
                        env[var] = self.constrained(env[var], tiling_text(self.module, tiling))
            self.module.sources.append((self.module.count, primitive, source))
        self.source = outer
        return [read(atom) or literal(atom) for atom in jaxpr.outvars]

    def _expanded(self, primitive: Primitive, operands: Sequence[Value], params: Params) -> Any:
        if primitive.expand is None:
            raise primitive.missing(f"{self.platform} lowering")
        return self.call(primitive.expand, *operands, **params)

    def function(
        self,
        head: str,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        input_attributes: Sequence[str] | None = None,
        output_attributes: Sequence[str] | None = None,
    ) -> str:
        """The finished function."""

        def signature(items: list[str], attributes: Sequence[str] | None) -> str:
            if attributes is not None:
                items = [f"{x} {{{a}}}" if a else x for x, a in zip(items, attributes, strict=True)]
            return ", ".join(items)

        parameters = signature([f"{x.name}: {x.aval.mlir}" for x in inputs], input_attributes)
        results = signature([x.aval.mlir for x in outputs], output_attributes)
        ending = f'"func.return"({names(outputs)}) : ({types(outputs)}) -> () }}'
        return "\n".join([f"func.func {head}({parameters}) -> ({results}) {{", *self.lines, ending])
