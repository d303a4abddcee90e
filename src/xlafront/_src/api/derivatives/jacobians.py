"""Jacobians and Hessians, by mapping a derivative over a basis."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.arguments import wraps
from xlafront._src.api.derivatives.autodiff import (
    Differentiated,
    check_inputs,
    check_reverse_inputs,
    check_reverse_output,
    chosen_positions,
    for_user,
)
from xlafront._src.api.trees import check_callable
from xlafront._src.base.lists import keep, spread
from xlafront._src.core.boundary import boundary
from xlafront._src.core.primitive import Zero
from xlafront._src.ops.pointwise.elementwise import add, convert
from xlafront._src.ops.pointwise.logic import eq
from xlafront._src.ops.shape.broadcasting import batch_at
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import split
from xlafront._src.transforms.batch import Axis, batch_flat
from xlafront._src.transforms.jvp import jvp_flat
from xlafront._src.transforms.split import linearize_flat
from xlafront._src.transforms.transpose import backward_pass
from xlafront._src.values import dtypes
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray


def _blocks(
    linear_map: Callable[..., Sequence[Any]],
    sources: Sequence[ShapedArray],
    targets: Callable[[], Sequence[ShapedArray]],
    source_axes_first: bool,
) -> list[list[Any]]:
    """The matrix of a linear map as `blocks[target][source]`. The map is traced once."""
    sizes = [aval.size for aval in sources]
    total, basis = sum(sizes), []
    for position, aval in enumerate(sources):
        rows, columns = (broadcasted_iota(dtypes.int32, (total, aval.size), d) for d in (0, 1))
        ones = convert(eq(rows, add(columns, sum(sizes[:position]))), aval.dtype)
        basis.append(reshape(ones, (total, *aval.shape)))
    shown = lambda *vectors: list(map(for_user, linear_map(*vectors), targets()))
    images, dims = batch_flat(shown, Axis(None, total), basis, [0] * len(basis))
    blocks = []
    for image, dim, target in zip(images, dims, targets(), strict=True):
        axis = 0 if source_axes_first else target.ndim
        pieces = split(batch_at(as_array(image), dim, total, axis), sizes, axis) if sizes else []
        shapes = [(*target.shape[:axis], *s.shape, *target.shape[axis:]) for s in sources]
        blocks.append(list(map(reshape, pieces, shapes)))
    return blocks


def _assemble(f: Differentiated, rows: Sequence[Sequence[Any]], argnums: Any) -> Any:
    """A tree like the result, each of whose leaves is a tree like the arguments."""
    trees = [f.in_tree.unflatten(row) for row in rows]
    jacobian = f.out_tree.unflatten([x if isinstance(argnums, Sequence) else x[0] for x in trees])
    return f.with_aux(jacobian) if f.has_aux else jacobian


def jacfwd(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """Make a function that computes the Jacobian of `fun`, column by column in forward mode.

    It suits functions with no more inputs than outputs.

    Args:
        fun: takes and returns pytrees of arrays.
        argnums: the position of the argument to differentiate, or a sequence of positions.
        has_aux: `fun` returns `(result, aux)`, and `aux` is passed on undifferentiated.
        holomorphic: `fun` is complex-differentiable. Otherwise its inputs must be real floats.

    Returns:
        A function with the arguments of `fun`. For each array of the result, it returns a pytree
        like the chosen argument, of blocks with the output's axes and then the input's. With
        `has_aux`, it returns `(jacobian, aux)`.

    Example:
        >>> print(xf.jacfwd(lambda x: x * x[0])(xnp.array([2.0, 3.0])))
        [[4. 0.]
         [3. 2.]]
    """
    check_callable(fun, "jacfwd")

    @wraps(fun)
    @boundary
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        positions = chosen_positions(argnums, args, "jacfwd")
        f = Differentiated("jacfwd", fun, args, kwargs, positions, has_aux)
        if holomorphic:
            check_inputs(f, "c", "holomorphic=True requires complex inputs.")
        else:
            check_inputs(f, "f", "jacfwd requires real-valued inputs, or holomorphic=True.")
        out_avals: list[ShapedArray] = []

        def push(*tangents: Any) -> list[Any]:
            outs, out_tangents = jvp_flat(f, f.primals, tangents, f.origin)
            out_avals.extend(x.aval for x in outs)
            return out_tangents

        rows = _blocks(push, [x.aval for x in f.primals], lambda: out_avals, False)
        if holomorphic:
            for aval in out_avals:
                check_reverse_output(f, aval, True)
        return _assemble(f, rows, argnums)

    return jacobian


def jacrev(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """Make a function that computes the Jacobian of `fun`, row by row in reverse mode.

    It suits functions with fewer outputs than inputs. `jacobian` is another name for it.

    Args:
        fun: takes and returns pytrees of arrays.
        argnums: the position of the argument to differentiate, or a sequence of positions.
        has_aux: `fun` returns `(result, aux)`, and `aux` is passed on undifferentiated.
        holomorphic: `fun` is complex-differentiable. Otherwise its outputs must be real floats.
        allow_int: accept integer inputs. Their blocks have dtype `float0`.

    Returns:
        A function with the arguments of `fun`, whose result is laid out like that of `jacfwd`.

    Example:
        >>> print(xf.jacrev(lambda x: x * x[0])(xnp.array([2.0, 3.0])))
        [[4. 0.]
         [3. 2.]]
    """
    check_callable(fun, "jacrev")

    @wraps(fun)
    @boundary
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        positions = chosen_positions(argnums, args, "jacrev")
        f = Differentiated("jacrev", fun, args, kwargs, positions, has_aux)
        check_reverse_inputs(f, holomorphic, allow_int)
        outs, linear, nonzero_out = linearize_flat(f, f.primals, f.origin)
        for x in outs:
            check_reverse_output(f, x.aval, holomorphic)
        in_avals = [x.aval for x in f.primals]

        def pull(*cts: Any) -> list[Any]:
            inexact = [aval.kind in "fc" for aval in in_avals]
            results = spread(inexact, backward_pass(linear, keep(cts, nonzero_out)))
            return [Zero(a) if ct is None else ct for ct, a in zip(results, in_avals, strict=True)]

        columns = _blocks(pull, [x.aval for x in outs], lambda: in_avals, True)
        return _assemble(f, [[column[i] for column in columns] for i in range(len(outs))], argnums)

    return jacobian


def hessian(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """Make a function that computes the Hessian of `fun`, in forward mode over reverse mode.

    Args:
        fun: takes and returns pytrees of arrays; most often it returns a scalar.
        argnums, has_aux, holomorphic: as for `jacfwd`.

    Returns:
        A function with the arguments of `fun`. Each block of its result has the output's axes, and
        then those of two inputs. With `has_aux`, it returns `(hessian, aux)`.

    Example:
        >>> print(xf.hessian(lambda x: x[0] ** 2 * x[1])(xnp.array([1.0, 3.0])))
        [[6. 2.]
         [2. 0.]]
    """
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
