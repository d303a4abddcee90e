"""Derivatives of functions on pytrees."""

import functools
import typing
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, overload

import numpy as np

from xlafront._src.api.arguments import as_numbers, wraps
from xlafront._src.api.derivatives.devices import Home, brought_home, homes_of, lending_devices
from xlafront._src.api.derivatives.pullback import VJP, per_leaf
from xlafront._src.api.trees import (
    FlatFunction,
    as_operands,
    check_callable,
    flatten_operands,
    leaf_names,
    positional_names,
    summary,
)
from xlafront._src.base.config import local
from xlafront._src.base.generics import Aux, R, Returning, T, TakesNumbers
from xlafront._src.base.lists import Mask, drop, keep, merge, spread
from xlafront._src.base.source import function_name
from xlafront._src.core.boundary import boundary
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Zero
from xlafront._src.core.stage import Closure
from xlafront._src.core.trace import Origin
from xlafront._src.ops.effects.refs import Ref, get_p
from xlafront._src.ops.parallel.transfers import to_memory
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.creation import unshared
from xlafront._src.transforms.dce import prune
from xlafront._src.transforms.discharge import check_distinct, write_back
from xlafront._src.transforms.jvp import jvp_flat
from xlafront._src.transforms.split import linearize_flat
from xlafront._src.transforms.transpose import backward_pass, stage_linear
from xlafront._src.transforms.wide import is_wider
from xlafront._src.values import dtypes, tree
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import Array, Literal
from xlafront._src.values.convert import literal, typeof
from xlafront._src.values.partial import Partial
from xlafront._src.values.types import ShapedArray, tangent_type, with_tiling


def _names(fun: Any, count: int, positions: Sequence[int], in_tree: Any) -> list[str]:
    names = positional_names(fun, count)
    return leaf_names([names[i] for i in positions], in_tree.children())


class Differentiated:
    """A function of some of its arguments, flattened, with its auxiliary result set aside.

    With `refs`, an argument may be a ref. Its contents are then the primal, and its final contents
    follow the function's results.
    """

    def __init__(
        self,
        transformation: str,
        fun: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        positions: Sequence[int],
        has_aux: bool,
        refs: bool = False,
    ) -> None:
        check_callable(fun, transformation)
        self.fun, self.args, self.kwargs = fun, args, kwargs
        self.positions, self.has_aux = positions, has_aux
        leaves, self.in_tree = tree.flatten(tuple([args[i] for i in positions]))
        self._names = names = functools.partial(_names, fun, len(args), positions, self.in_tree)
        self.origin = Origin(transformation, function_name(fun))
        self.primals = primals = as_operands(leaves, self.describe, refs=refs)
        self.refs = {i: x for i, x in enumerate(primals) if x.aval.kind == "r"} if refs else {}
        if self.refs:
            check_distinct(primals)
            for i, ref in self.refs.items():
                primals[i] = get_p.bind(ref)
        self.held: Sequence[bool] = ()  # The leaves whose tangents are declared to be zero.
        self.origin.input_names = lambda: keep(names(), _inexact(_avals(primals)))
        self.flat = FlatFunction(self._call, self.in_tree, self.origin.function)
        self.aux_leaves: list[Any] = []
        # Nothing traces an integer NumPy array. Converted, it would meet a check on `n + 0.5`
        # that a plain call of the function does not.
        self._unconverted: dict[int, np.ndarray] = {}
        if local.settings.numpy_dtype_promotion == "strict":
            is_integer = lambda x: isinstance(x, np.ndarray) and x.dtype.kind in "biu"
            self._unconverted = {i: x for i, x in enumerate(leaves) if is_integer(x)}

    def describe(self, leaf: int) -> str:
        return f"In {self.origin}, the argument {self._names()[leaf]}"

    def _call(self, *chosen: Any) -> Any:
        args = list(self.args)
        for position, value in zip(self.positions, chosen, strict=True):
            args[position] = value
        result = self.fun(*args, **self.kwargs)
        if not self.has_aux:
            return result
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError(
                f"With has_aux, {self.origin.function} must return a pair (result, aux), "
                f"but it returned {summary(result)}. Return both, or drop has_aux."
            )
        self.aux_leaves, self.aux_tree = tree.flatten(result[1])
        return result[0]

    def __call__(self, *primals: Any) -> list[Any]:
        if self._unconverted:
            primals = tuple(self._unconverted.get(i, x) for i, x in enumerate(primals))
        trace: Any = local.trace
        if self.held:
            primals = tuple(
                merge(
                    self.held, trace.separate(keep(primals, self.held))[0], drop(primals, self.held)
                )
            )
        if self.refs:
            for i, ref in self.refs.items():
                trace.ref_tangents[id(ref)] = ref, trace.separate([primals[i]])[1][0]
            primals = tuple(self.refs.get(i, x) for i, x in enumerate(primals))
        results = self.flat(*primals)
        results += map(get_p.bind, self.refs.values())
        if self.has_aux:
            owns = local.trace.owns
            self.aux_leaves = [x.primal if owns(x) else x for x in self.aux_leaves]
        return results

    @property
    def out_tree(self) -> Any:
        return self.flat.out_tree

    def result(self, leaves: Sequence[Any]) -> Any:
        """A pytree like the function's result, from a value for each result of a call."""
        return self.out_tree.unflatten(leaves[: self.out_tree.num_leaves])

    def perturb_only(self, in_nzs: Any) -> None:
        if in_nzs is not None:
            self.held = [not flag for flag in per_leaf(in_nzs, self.in_tree, "in_nzs")]

    def with_aux(self, *results: Any) -> tuple[Any, ...]:
        if not self.has_aux:
            return results
        return (*results, self.aux_tree.unflatten(aliased(self.aux_leaves)))


def for_user(tangent: Any, aval: ShapedArray) -> Any:
    """A tangent or cotangent as users see it: an array like `aval`, or float0 for integers."""
    if aval.kind not in "fc" and type(tangent) is Zero:
        zeros = tangent_type(aval)
        return filled(zeros, 0) if aval.is_symbolic else np.zeros(aval.shape, dtypes.float0)
    if type(tangent) is Zero:
        x = to_memory(filled(aval, 0), aval.memory)
    elif is_wider(tangent.aval, aval):  # A custom_vjp chose to keep more precision.
        x = tangent
    else:
        x = convert(tangent, aval.dtype, aval.weak_type)
    return unshared(x) if type(x) is Literal else aliased(x)


def from_user(
    values: Any,
    treedef: Any,
    avals: Sequence[ShapedArray],
    what: str,
    describe: Callable[[int], str] | None = None,
    homes: Sequence[Home] = (),
) -> list[Any]:
    """Check the tangents or cotangents that a user gives for values of the given types."""
    leaves, found = tree.flatten(values)
    if found != treedef:
        problem = tree.structure_mismatch(treedef, found)
        raise TypeError(f"The {what} must have the tree structure of its primal: {problem}.")
    arrays = flatten_operands(values, f"The {what}")[0] if leaves else []
    for position, (x, aval) in enumerate(zip(arrays, avals, strict=True)):
        expected = tangent_type(aval)
        if x.aval.weak_type and x.aval.kind == expected.kind:
            x = arrays[position] = convert(x, aval.dtype, True)
        if what == "cotangent" and expected.kind == "0" and x.shape == aval.shape:
            arrays[position] = Zero(expected)  # Nothing reads it, so its dtype does not matter.
        elif not expected.matches(x.aval):
            path = tree.leaf_paths(treedef)[position]
            primal = describe(position) if describe else f"The primal{path}"
            raise (TypeError if x.shape == aval.shape else ValueError)(
                f"{primal} is {aval}, so its {what} must have the shape and dtype {expected}, "
                f"but it is {x.aval}."
            )
    return [
        Zero(x.aval) if x.aval.kind == "0" else brought_home(x, aval, home)
        for x, aval, home in zip(arrays, avals, homes or [None] * len(avals), strict=True)
    ]


def _avals(values: Sequence[Any]) -> tuple[ShapedArray, ...]:
    return tuple([x.aval for x in values])


def _inexact(avals: Sequence[ShapedArray]) -> Mask:
    return tuple([aval.kind in "fc" for aval in avals])


def _shown(tangent: Any, aval: ShapedArray, home: Home) -> Any:
    tangent = Zero(aval) if tangent is None else tangent
    if home is not None and aval.tiling and aval.kind in "fc":
        if type(tangent) is Zero:
            tangent = for_user(tangent, with_tiling(aval, None))
        tangent = brought_home(tangent, aval, home)
    return for_user(tangent, aval)


@overload
def jvp(
    fun: Callable[..., R],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: typing.Literal[False] = False,
) -> tuple[R, R]: ...
@overload
def jvp(
    fun: Callable[..., tuple[R, Aux]],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: typing.Literal[True],
) -> tuple[R, R, Aux]: ...
@overload
def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]: ...
@boundary
def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Evaluate a function and its derivative along a direction, in forward mode.

    Args:
        fun: takes and returns pytrees of arrays.
        primals: a tuple or list of the arguments of `fun`.
        tangents: the direction, with the structure, shapes and dtypes of `primals`. The tangent of
            an integer has dtype `float0`. That of a `Ref` is another one, and is updated with it.
        has_aux: `fun` returns `(result, aux)`, and `aux` is passed on undifferentiated.

    Returns:
        `(result, tangent)`, two pytrees of one structure. With `has_aux`, `aux` comes third.

    Example:
        >>> print(*xf.jvp(lambda x: x**2, (3.0,), (1.0,)))
        9.0 6.0
    """
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError(
            "jvp takes its primals and tangents as tuples or lists, got "
            f"{type(primals).__name__} and {type(tangents).__name__}. Write (x,) for one."
        )
    f = Differentiated("jvp", fun, primals, {}, range(len(primals)), has_aux, refs=True)
    tangent_refs = []
    if f.refs:
        leaves, given_tree = tree.flatten(tuple(tangents))
        tangent_refs = [x for i, x in enumerate(leaves) if i in f.refs and isinstance(x, Ref)]
        if len(tangent_refs) != len(f.refs):
            raise TypeError(f"{f.describe(min(f.refs))} is a Ref, so its tangent must be one too.")
        tangents = given_tree.unflatten(
            get_p.bind(x) if i in f.refs else x for i, x in enumerate(leaves)
        )
    flat_tangents = from_user(
        tuple(tangents), f.in_tree, _avals(f.primals), "tangent", f.describe, homes_of(f.primals)
    )
    outs, out_tangents = jvp_flat(f, f.primals, flat_tangents, f.origin)
    shown = list(map(_shown, out_tangents, _avals(outs), homes_of(outs)))
    write_back(tangent_refs, shown[f.out_tree.num_leaves :])
    return f.with_aux(f.result(aliased(outs)), f.result(shown))


class Linearization:
    """A derivative as a linear program. Its residuals are kept apart, as a pytree's leaves."""

    def __init__(self, f: Differentiated, outs: Sequence[Any], jaxpr: Jaxpr, nonzero: Mask) -> None:
        self.jaxpr, self.nonzero_out = jaxpr, nonzero
        self.in_tree, self.in_avals = f.in_tree, _avals(f.primals)
        self.out_tree, self.out_avals = f.out_tree, _avals(outs)
        self.in_homes, self.out_homes = homes_of(f.primals), homes_of(outs)

    @boundary
    def push(self, residuals: Sequence[Any], *tangents: Any) -> Any:
        flat = from_user(tangents, self.in_tree, self.in_avals, "tangent", homes=self.in_homes)
        results = Closure(self.jaxpr, residuals)(*keep(flat, _inexact(self.in_avals)))
        shown = map(_shown, spread(self.nonzero_out, results), self.out_avals, self.out_homes)
        return self.out_tree.unflatten(shown)

    def cotangents(self, given: Sequence[Any]) -> list[Any]:
        """The leaves of what a user passed to a pullback, checked."""
        if len(given) != 1:
            raise TypeError(
                f"A pullback takes one argument, shaped like the function's result, but got "
                f"{len(given)}. If the result is a tuple, pass a tuple."
            )
        own = slice(self.out_tree.num_leaves)
        avals, homes = self.out_avals[own], self.out_homes[own]
        return from_user(given[0], self.out_tree, avals, "cotangent", homes=homes)

    def pull_flat(self, residuals: Sequence[Any], cts: Sequence[Any]) -> Any:
        linear = Closure(self.jaxpr, residuals)
        with lending_devices(linear, self.in_homes + self.out_homes):
            results = backward_pass(linear, keep(cts, self.nonzero_out), keep_wide=True)
        results = spread(_inexact(self.in_avals), results)
        return self.in_tree.unflatten(map(_shown, results, self.in_avals, self.in_homes))


def _linearized(f: Differentiated) -> tuple[Any, Linearization, Sequence[Any]]:
    """The result of `f`, its derivative, and the residuals of that."""
    outs, linear, nonzero_out = linearize_flat(f, f.primals, f.origin)
    jaxpr, residuals = prune(linear)
    return f.result(aliased(outs)), Linearization(f, outs, jaxpr, nonzero_out), residuals


def pulled_back(f: Differentiated, saveable_args: Any = True) -> tuple[Any, VJP]:
    """The result of `f`, and its pullback."""
    saveable = per_leaf(saveable_args, f.in_tree, "saveable_args")
    result, derivative, residuals = _linearized(f)
    is_ref = tuple([i in f.refs for i in range(len(f.primals))])
    return result, VJP._of(derivative, residuals, f.primals, is_ref, saveable)


@overload
def linearize(
    fun: Callable[..., R], *primals: Any, has_aux: typing.Literal[False] = False, in_nzs: Any = None
) -> tuple[R, Callable[..., R]]: ...
@overload
def linearize(
    fun: Callable[..., tuple[R, Aux]],
    *primals: Any,
    has_aux: typing.Literal[True],
    in_nzs: Any = None,
) -> tuple[R, Callable[..., R], Aux]: ...
@overload
def linearize(
    fun: Callable[..., Any], *primals: Any, has_aux: bool = False, in_nzs: Any = None
) -> tuple[Any, ...]: ...
@boundary
def linearize(
    fun: Callable[..., Any], *primals: Any, has_aux: bool = False, in_nzs: Any = None
) -> tuple[Any, ...]:
    """Evaluate a function, and make its derivative there a linear function of tangents.

    The linear function repeats none of the work or effects of `fun`.

    Args:
        fun: takes and returns pytrees of arrays.
        *primals: the arguments of `fun`.
        has_aux: `fun` returns `(result, aux)`, and `aux` is passed on undifferentiated.
        in_nzs: as for `vjp`.

    Returns:
        `(result, push)`, where `push` takes one tangent per argument and returns the result's
        tangent. With `has_aux`, `aux` comes third.

    Example:
        >>> y, push = xf.linearize(lambda x: x**2, 3.0)
        >>> print(y, push(1.0), push(2.0))
        9.0 6.0 12.0
    """
    f = Differentiated("linearize", fun, primals, {}, range(len(primals)), has_aux)
    f.perturb_only(in_nzs)
    result, derivative, residuals = _linearized(f)
    return f.with_aux(result, Partial(derivative.push, residuals))


def _refuse_reduce_axes(reduce_axes: Sequence[Any]) -> None:
    if reduce_axes:
        raise NotImplementedError("reduce_axes is not supported. Apply lax.psum to the gradient.")


@overload
def vjp(
    fun: Callable[..., R],
    *primals: Any,
    has_aux: typing.Literal[False] = False,
    reduce_axes: Sequence[Any] = (),
    saveable_args: Any = True,
    in_nzs: Any = None,
) -> tuple[R, VJP]: ...
@overload
def vjp(
    fun: Callable[..., tuple[R, Aux]],
    *primals: Any,
    has_aux: typing.Literal[True],
    reduce_axes: Sequence[Any] = (),
    saveable_args: Any = True,
    in_nzs: Any = None,
) -> tuple[R, VJP, Aux]: ...
@overload
def vjp(
    fun: Callable[..., Any],
    *primals: Any,
    has_aux: bool = False,
    reduce_axes: Sequence[Any] = (),
    saveable_args: Any = True,
    in_nzs: Any = None,
) -> tuple[Any, ...]: ...
@boundary
def vjp(
    fun: Callable[..., Any],
    *primals: Any,
    has_aux: bool = False,
    reduce_axes: Sequence[Any] = (),
    saveable_args: Any = True,
    in_nzs: Any = None,
) -> tuple[Any, ...]:
    """Evaluate a function, and make the pullback that reverse mode uses.

    The pullback is a pytree whose leaves are the residuals. It repeats no effect of `fun`. Its
    method `with_refs` adds gradients to refs, which an argument that is a `Ref` requires.

    Args:
        fun: takes and returns pytrees of arrays.
        *primals: the arguments of `fun`.
        has_aux: `fun` returns `(result, aux)`, and `aux` is passed on undifferentiated.
        reduce_axes: must be empty.
        saveable_args: nested tuples of bools over the arguments. One that is False is left out of
            the residuals, and must be put back into the pullback's `args_res` before a call.
        in_nzs: likewise. An argument that is False counts as a constant, with a zero cotangent.

    Returns:
        `(result, pull)`, where `pull` takes a cotangent like the result and returns a tuple with
        one cotangent per argument. With `has_aux`, `aux` comes third.

    Example:
        >>> z, pull = xf.vjp(lambda x, y: x * y, 2.0, 5.0)
        >>> print(z, *pull(1.0))
        10.0 5.0 2.0
    """
    _refuse_reduce_axes(reduce_axes)
    f = Differentiated("vjp", fun, primals, {}, range(len(primals)), has_aux, refs=True)
    f.perturb_only(in_nzs)
    return f.with_aux(*pulled_back(f, saveable_args))


@boundary
def linear_transpose(
    fun: Callable[..., Any], *primals: Any, reduce_axes: Sequence[Any] = ()
) -> Callable[..., Any]:
    """Make the transpose of a linear function, without evaluating it.

    Args:
        fun: linear in all its arguments together.
        *primals: stand for those arguments. Only their shapes and dtypes matter.
        reduce_axes: must be empty.

    Returns:
        A function that takes a pytree like the result of `fun`, and returns a tuple like `primals`.

    Example:
        >>> transposed = xf.linear_transpose(xnp.cumsum, xnp.zeros(3))
        >>> print(*transposed(xnp.ones(3)))
        [3. 2. 1.]
    """
    _refuse_reduce_axes(reduce_axes)
    leaves, in_tree = tree.flatten(primals)
    avals, homes = [typeof(x) for x in leaves], homes_of(leaves)
    flat = FlatFunction(fun, in_tree)
    linear = stage_linear(flat, avals, Origin("linear_transpose", function_name(fun)))

    @boundary
    def transposed(residuals: Sequence[Any], cotangent: Any) -> Any:
        if all(aval.kind in "iu" for aval in avals):  # An integer map transposes over integers.
            cts = flatten_operands(cotangent, "The cotangent")[0]
        else:
            cts = from_user(cotangent, flat.out_tree, linear.out_avals, "cotangent")
        closure = Closure(linear.jaxpr, residuals)
        with lending_devices(closure, homes):
            results = backward_pass(closure, cts)
        pairs = zip(results, avals, strict=True)
        results = [
            filled(a, 0) if type(ct) is Zero and a.kind not in "fc" else ct for ct, a in pairs
        ]
        return in_tree.unflatten(map(_shown, results, avals, homes))

    return Partial(transposed, linear.consts)


def chosen_positions(argnums: Any, args: Sequence[Any], origin: str) -> list[int]:
    numbers = as_numbers(argnums)
    if any(not -len(args) <= number < len(args) for number in numbers):
        raise TypeError(
            f"{origin} has argnums={argnums}, but was called with {len(args)} positional "
            "arguments. Pass the differentiated arguments by position."
        )
    positions = [number % len(args) for number in numbers]
    if len(set(positions)) < len(positions):
        raise ValueError(f"{origin} names an argument twice in argnums={argnums}.")
    return positions


def check_inputs(f: Differentiated, kinds: str, advice: str) -> None:
    for position, x in enumerate(f.primals):
        if x.aval.kind not in kinds:
            raise TypeError(f"{f.describe(position)} is {x.aval}, but {advice}")


def check_reverse_inputs(f: Differentiated, holomorphic: bool, allow_int: bool) -> None:
    if holomorphic:
        check_inputs(f, "c", "holomorphic=True requires complex inputs.")
    elif not allow_int:
        advice = "Write 1.0 instead of 1, or pass allow_int=True."
        check_inputs(f, "fc", f"grad requires real- or complex-valued inputs. {advice}")


def check_reverse_output(f: Differentiated, aval: ShapedArray, holomorphic: bool) -> None:
    if holomorphic and aval.kind != "c":
        raise TypeError(f"{f.origin} with holomorphic=True requires complex outputs, got {aval}.")
    if not holomorphic and aval.kind != "f":
        raise TypeError(
            f"{f.origin} requires real-valued outputs, got {aval}. For a holomorphic function "
            "pass holomorphic=True; otherwise use vjp."
        )


# A gradient has the type of the first parameter. The first overload sets aside a parameter that
# may be a Python number, or has no annotation: its gradient is not of that type.
@overload
def value_and_grad(
    fun: TakesNumbers,
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    reduce_axes: Sequence[Any] = (),
) -> Returning[tuple[Any, Any]]: ...
@overload
def value_and_grad(
    fun: Callable[Concatenate[T, ...], Any],
    argnums: typing.Literal[0] = 0,
    has_aux: typing.Literal[False] = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    reduce_axes: Sequence[Any] = (),
) -> Returning[tuple[Array, T]]: ...
@overload
def value_and_grad(
    fun: Callable[Concatenate[T, ...], tuple[Any, Aux]],
    argnums: typing.Literal[0] = 0,
    *,
    has_aux: typing.Literal[True],
    holomorphic: bool = False,
    allow_int: bool = False,
    reduce_axes: Sequence[Any] = (),
) -> Returning[tuple[tuple[Array, Aux], T]]: ...
@overload
def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    reduce_axes: Sequence[Any] = (),
) -> Returning[tuple[Any, Any]]: ...
def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    reduce_axes: Sequence[Any] = (),
) -> Callable[..., Any]:
    """Make a function that computes both the value and the gradient of `fun`, in one pass.

    Args:
        fun: returns a real scalar.
        argnums: the position of the argument to differentiate, or a sequence of positions.
        has_aux: `fun` returns `(scalar, aux)`, and the value is that pair.
        holomorphic: `fun` is complex-differentiable, with complex inputs and output.
        allow_int: accept integer inputs. Their gradient has dtype `float0`.
        reduce_axes: must be empty.

    Returns:
        A function with the arguments of `fun`, which returns `(value, gradient)`. The gradient is a
        pytree like the chosen argument, or a tuple of those if `argnums` is a sequence.

    Example:
        >>> print(*xf.value_and_grad(lambda x: x**3)(2.0))
        8.0 12.0
    """
    check_callable(fun, "grad")
    _refuse_reduce_axes(reduce_axes)
    several, name = isinstance(argnums, Sequence), f"grad of {function_name(fun)}"

    @wraps(fun)
    @boundary
    def value_and_gradient(*args: Any, **kwargs: Any) -> Any:
        positions = chosen_positions(argnums, args, name)
        f = Differentiated("grad", fun, args, kwargs, positions, has_aux)
        check_reverse_inputs(f, holomorphic, allow_int)
        outs, (jaxpr, residuals), nonzero_out = linearize_flat(f, f.primals, f.origin)
        if f.out_tree != tree.LEAF or outs[0].aval.ndim:
            found = summary(f.out_tree.unflatten(outs))
            raise TypeError(
                f"Gradient only defined for scalar-output functions, but {f.origin.function} "
                f"returned {found}. Reduce it to a scalar, use has_aux for extra results, "
                "or use jacrev."
            )
        value = aliased(outs[0])
        check_reverse_output(f, value.aval, holomorphic)
        one = literal(1, value.dtype, value.aval.weak_type)
        gradients = Linearization(f, outs, jaxpr, nonzero_out).pull_flat(residuals, [one])
        return f.with_aux(value) if has_aux else value, gradients if several else gradients[0]

    return value_and_gradient


@overload
def grad(
    fun: TakesNumbers,
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    reduce_axes: Sequence[Any] = (),
) -> Returning[Any]: ...
@overload
def grad(
    fun: Callable[Concatenate[T, ...], Any],
    argnums: typing.Literal[0] = 0,
    has_aux: typing.Literal[False] = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    reduce_axes: Sequence[Any] = (),
) -> Returning[T]: ...
@overload
def grad(
    fun: Callable[Concatenate[T, ...], tuple[Any, Aux]],
    argnums: typing.Literal[0] = 0,
    *,
    has_aux: typing.Literal[True],
    holomorphic: bool = False,
    allow_int: bool = False,
    reduce_axes: Sequence[Any] = (),
) -> Returning[tuple[T, Aux]]: ...
@overload
def grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    reduce_axes: Sequence[Any] = (),
) -> Returning[Any]: ...
def grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    reduce_axes: Sequence[Any] = (),
) -> Callable[..., Any]:
    """Make a function that computes the gradient of `fun`.

    Outside `jit`, `fun` sees concrete values, so it may branch and loop on them.

    Args:
        fun: returns a real scalar.
        argnums: the position of the argument to differentiate, or a sequence of positions.
        has_aux: `fun` returns `(scalar, aux)`, and `aux` is passed on undifferentiated.
        holomorphic: `fun` is complex-differentiable, with complex inputs and output.
        allow_int: accept integer inputs. Their gradient has dtype `float0`.
        reduce_axes: must be empty.

    Returns:
        A function with the arguments of `fun`. It returns a pytree like the chosen argument, or a
        tuple of those if `argnums` is a sequence. With `has_aux`, it returns `(gradient, aux)`.

    Example:
        >>> print(xf.grad(lambda x: x**3)(2.0))
        12.0
    """
    both = value_and_grad(fun, argnums, has_aux, holomorphic, allow_int, reduce_axes)

    @wraps(fun)
    @boundary
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient
