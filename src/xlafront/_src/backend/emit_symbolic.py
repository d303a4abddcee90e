"""Writing StableHLO whose sizes are known only when it is called.

Each operation that spells a shape has a dynamic twin, which takes the shape as an operand. Whoever
loads the module refines it for the shapes of the arguments, which makes it static again.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.backend.annotations import quoted
from xlafront._src.backend.emit import Emitter, Value, i64_array, names
from xlafront._src.backend.module import Module
from xlafront._src.base.source import describe
from xlafront._src.values import dtypes
from xlafront._src.values.sizes import polynomials as poly
from xlafront._src.values.sizes.bounds import bounds
from xlafront._src.values.sizes.dims import Size, any_symbolic, is_symbolic_dim, surely_at_least
from xlafront._src.values.sizes.polynomials import Factor, Polynomial
from xlafront._src.values.sizes.solving import MISFIT, Plan, plan_for
from xlafront._src.values.types import ShapedArray

_SIZE = ShapedArray((), dtypes.int64)
_TWINS = {
    "stablehlo.convolution": "stablehlo.dynamic_conv",
    "stablehlo.gather": "stablehlo.dynamic_gather",
    "stablehlo.pad": "stablehlo.dynamic_pad",
}
# StableHLO has no twins of these, so refinement knows them as custom calls.
_CALLED_TWINS = {
    "chlo.top_k": "stablehlo.dynamic_top_k",
    "stablehlo.reduce_window": "stablehlo.dynamic_reduce_window",
    "stablehlo.rng_bit_generator": "stablehlo.dynamic_rng_bit_generator",
}


def _flat(sizes: Any) -> list[Size]:
    return [x for item in sizes for x in _flat(item)] if isinstance(sizes, Sequence) else [sizes]


class SymbolicEmitter(Emitter):
    """An emitter for a module that runs elsewhere. Its `platform` may change between branches.

    Attributes:
        variables: the value of each variable of the symbolic sizes.
    """

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.variables: dict[str, Value] = {}

    def for_function(self) -> "SymbolicEmitter":
        callee = SymbolicEmitter(self.module)
        callee.platform = self.platform
        callee.variables = {name: self.fresh(_SIZE) for name in self.variables}
        return callee

    def leading_inputs(self) -> dict[str, Value]:
        return {f"jax.global_constant = {quoted(name)}": x for name, x in self.variables.items()}

    def isolated_region(
        self, avals: Sequence[Any], body: Callable[..., Sequence[Value]], terminator: str
    ) -> tuple[str, list[Value]]:
        def inside(*blocks: Value) -> Sequence[Value]:
            outer, self.variables = self.variables, {}
            self._find_variables(plan_for([getattr(x, "shape", ()) for x in avals]), blocks)
            results = body(*blocks)
            self.variables = outer
            return results

        return super().isolated_region(avals, inside, terminator)

    def read_variables(self, inputs: Sequence[Value], labels: Callable[[], Sequence[str]]) -> None:
        """Find the variables from the sizes of the inputs, and check that all sizes fit."""
        plan = plan_for([x.aval.shape for x in inputs])
        self._find_variables(plan, inputs)
        if not plan.steps:
            return
        values, label = list(self.variables.values()), labels()
        found = ", ".join(
            f"{step.variable} = {{{i}}} from {label[step.argument]}.shape[{step.axis}]"
            for i, step in enumerate(plan.steps)
        )

        def check(test: str, x: Value, y: Value, problem: str, *shown: Value) -> None:
            message = f"{MISFIT} {problem}, with {found}."
            self._assert(self.compare(test, x, y), message, [*values, *shown])

        for name, value in self.variables.items():
            check("GE", value, self.size(1), f"The variable '{name}' must be at least 1")
        for argument, axis, size in plan.axes:
            actual, n = self._size_of(inputs[argument], axis), len(values)
            problem = f"{label[argument]}.shape[{axis}] is {{{n}}}, where '{size}' is {{{n + 1}}}"
            if actual is not self.size(size):
                check("EQ", actual, self.size(size), problem, actual, self.size(size))
        for text, fact in plan.facts:
            check("GE", self._value(fact), self.size(0), f"The constraint '{text}' does not hold")

    def _find_variables(self, plan: Plan, inputs: Sequence[Value]) -> None:
        for variable, argument, axis, scale, offset in plan.steps:
            value = self._size_of(inputs[argument], axis)
            if offset:
                value = self._apply("subtract", value, self._value(offset))
            if scale != poly.constant(1):
                value = self._apply("divide", value, self._value(scale))
            self.variables[variable] = value

    def require(self, margin: Size, problem: str, *shown: Size) -> None:
        """Refuse sizes that make `margin` negative. `{0}` in `problem` is the first of `shown`."""
        if not surely_at_least(margin, 0):
            holds = self.compare("GE", self.size(margin), self.size(0))
            self._assert(holds, f"{problem} At {describe(self.source)}.", [*map(self.size, shown)])

    def _assert(self, condition: Value, message: str, shown: Sequence[Value]) -> None:
        attributes = (
            'call_target_name = "shape_assertion", api_version = 2 : i32, '
            f"has_side_effect = true, error_message = {quoted(message)}"
        )
        self.op("stablehlo.custom_call", [condition, *shown], [], attributes)

    def _once(self, key: Any, make: Callable[[], Value]) -> Value:
        if key not in self.reusable:
            self.reusable[key] = make()
        return self.reusable[key]

    def _size_of(self, x: Value, axis: int) -> Value:
        name, narrow = "stablehlo.get_dimension_size", _SIZE.update(dtype=dtypes.int32)
        read = lambda: self.op(name, [x], narrow, f"dimension = {axis} : i64")
        return self._once((name, x, axis), lambda: self.convert(read(), _SIZE.dtype))

    def _apply(self, name: str, x: Value, y: Value) -> Value:
        return self.emit(f"stablehlo.{name} {names([x, y])} : {x.aval.mlir}", x.aval)

    def size(self, size: Size) -> Value:
        return self._value(size.polynomial if is_symbolic_dim(size) else poly.constant(size))

    def _value(self, p: Polynomial) -> Value:
        def term(monomial: poly.Monomial, coefficient: int) -> Value:
            factors = list(map(self._factor, monomial))
            if coefficient != 1 or not factors:
                factors.append(self.size(coefficient))
            return functools.reduce(functools.partial(self._apply, "multiply"), factors)

        if (number := poly.as_constant(p)) is not None:
            return self._once(("size", p), lambda: self.constant(number, _SIZE))
        add = functools.partial(self._apply, "add")
        return self._once(("size", p), lambda: functools.reduce(add, [term(*t) for t in p]))

    def _factor(self, factor: Factor) -> Value:
        if not factor.operands:
            if factor.name not in self.variables:
                raise ValueError(
                    f"The dimension variable '{factor.name}' is used at {describe(self.source)}, "
                    "but is not in the shape of any argument, so it has no value."
                )
            return self.variables[factor.name]
        a, b = map(self._value, factor.operands)
        if factor.name in ("max", "min"):
            return self._apply(f"{factor.name}imum", a, b)
        rest = self._apply("remainder", a, b)
        if any(bounds(operand, ())[0] < 0 for operand in factor.operands):
            rest = self._apply("remainder", self._apply("add", rest, b), b)  # The divisor's sign.
        if factor.name == "mod":
            return rest
        return self._apply("divide", self._apply("subtract", a, rest), b)

    def _joined(self, scalars: Sequence[Value]) -> Value:
        vector = scalars[0].aval.update((1,))
        items = [self._once(("item", x), lambda x=x: self.reshape(x, vector)) for x in scalars]  # type: ignore[misc]
        if len(items) == 1:
            return items[0]
        joined = vector.update((len(items),))
        return self.op("stablehlo.concatenate", items, joined, "dimension = 0 : i64")

    def sizes(self, sizes: Any) -> Value:
        """A size, a list of them or a list of pairs, as an array."""
        if not isinstance(sizes, Sequence):
            return self.size(sizes)
        flat = tuple(_flat(sizes))
        vector = self._once(("sizes", flat), lambda: self._joined([*map(self.size, flat)]))
        if len(flat) == len(sizes):
            return vector
        return self.reshape(vector, _SIZE.update((len(sizes), 2)))

    def result_shapes(self, position: int, results: Sequence[Any]) -> tuple[list[Value], list[str]]:
        if not any(aval.is_symbolic for aval in results):
            return [], []
        empty = lambda: self.constant([], _SIZE.update((0,)))
        shapes = [self.sizes(aval.shape) if aval.ndim else empty() for aval in results]
        places = f"dense<{[*range(position, position + len(shapes))]}> : tensor<{len(shapes)}xi64>"
        return shapes, [f"indices_of_shape_operands = {places}"]

    def constant(self, value: Any, aval: ShapedArray) -> Value:
        if not is_symbolic_dim(value):
            return super().constant(value, aval)
        scalar = self.convert(self.size(value), aval.dtype)
        return self.broadcast(Value(scalar.name, aval.update(())), aval.shape)

    def broadcast_in_dim(self, x: Value, out: ShapedArray, dims: Sequence[int]) -> Value:
        if not out.is_symbolic:
            return super().broadcast_in_dim(x, out, dims)
        kept = [i for i, dim in enumerate(dims) if x.aval.shape[i] == out.shape[dim]]
        grown = [i for i in range(len(dims)) if i not in kept]
        attributes = (
            f"broadcast_dimensions = {i64_array(dims)}, "
            f"known_nonexpanding_dimensions = {i64_array(kept)}, "
            f"known_expanding_dimensions = {i64_array(grown)}"
        )
        operands = [x, self.sizes(out.shape)]
        return self.op("stablehlo.dynamic_broadcast_in_dim", operands, out, attributes)

    def reshape(self, x: Value, out: ShapedArray) -> Value:
        if not out.is_symbolic:
            return super().reshape(x, out)
        kept = [axis for axis, size in enumerate(out.shape) if size != 1]
        if x.aval.shape == tuple(out.shape[axis] for axis in kept):  # More runtimes have this.
            return self.broadcast_in_dim(x, out, kept)
        return self.op("stablehlo.dynamic_reshape", [x, self.sizes(out.shape)], out)

    def iota(self, out: ShapedArray, axis: int) -> Value:
        if not out.is_symbolic:
            return super().iota(out, axis)
        attributes = f"iota_dimension = {axis} : i64"
        return self.op("stablehlo.dynamic_iota", [self.sizes(out.shape)], out, attributes)

    def slice(self, x: Value, ranges: Sequence[tuple[int, int, int]], out: ShapedArray) -> Value:
        if not any_symbolic(*_flat(ranges)):
            return super().slice(x, ranges, out)
        columns = map(self.sizes, zip(*ranges, strict=True))
        return self.op("stablehlo.real_dynamic_slice", [x, *columns], out)

    def dynamic_slice(self, x: Value, starts: Sequence[Value], out: ShapedArray) -> Value:
        if not out.is_symbolic:
            return super().dynamic_slice(x, starts, out)
        corner = self._joined([self.convert(start, _SIZE.dtype) for start in starts])
        last = self.sizes([n - size for n, size in zip(x.aval.shape, out.shape, strict=True)])
        corner = self.op("stablehlo.clamp", [self.size(0), corner, last], corner.aval)
        limits = self._apply("add", corner, self.sizes(out.shape))
        operands = [x, corner, limits, self.sizes([1] * out.ndim)]
        return self.op("stablehlo.real_dynamic_slice", operands, out)

    def sized_op(
        self,
        name: str,
        operands: Sequence[Value],
        result: Any,
        sizes: dict[str, Any],
        attributes: str = "",
        regions: Sequence[str] = (),
    ) -> Any:
        if not any_symbolic(*_flat([*sizes.values()])):
            return super().sized_op(name, operands, result, sizes, attributes, regions)
        operands = [*operands, *map(self.sizes, sizes.values())]
        if name in _TWINS:
            return self.op(_TWINS[name], operands, result, attributes)
        if name not in _CALLED_TWINS:
            raise NotImplementedError(
                f"StableHLO has no form of {name.partition('.')[2]} for symbolic sizes, got "
                f"{sizes}. At {describe(self.source)}."
            )
        call = f'call_target_name = "{_CALLED_TWINS[name]}", api_version = 2 : i32'
        attributes = ", ".join(filter(None, [call, attributes]))
        if regions:
            attributes += f", called_computations = [@{self._reducer(regions[0], result)}]"
        return self.op("stablehlo.custom_call", operands, result, attributes)

    def _reducer(self, region: str, results: Sequence[ShapedArray]) -> str:
        """Make a function of a region on two scalars for each result, and return its symbol."""
        scalars = ", ".join(aval.update(()).mlir for aval in results)
        symbol = f"reducer_{self.module.count}"
        body = '"func.return"'.join(region.rsplit('"stablehlo.return"', 1))
        self.module.declarations.append(
            f'"func.func"() ({body}) {{sym_name = "{symbol}", sym_visibility = "private", '
            f"function_type = ({scalars}, {scalars}) -> ({scalars})}} : () -> ()"
        )
        return symbol
