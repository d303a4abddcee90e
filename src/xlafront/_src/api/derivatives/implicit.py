"""Derivatives by the implicit function theorem: linear solves and roots."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.derivatives.autodiff import linearize
from xlafront._src.api.trees import flatten_operands, stage_tree
from xlafront._src.base.lists import cut
from xlafront._src.control.custom_rule import bind_custom
from xlafront._src.core.boundary import boundary
from xlafront._src.core.primitive import UndefinedPrimal, Zero
from xlafront._src.core.stage import Closure, stage
from xlafront._src.ops.pointwise.elementwise import add_tangents, neg_p
from xlafront._src.ops.shape.broadcasting import instantiate
from xlafront._src.transforms.jvp import jvp_flat, zero_for
from xlafront._src.transforms.transpose import backward_pass, stage_linear
from xlafront._src.values import tree


class _Space:
    """The pytrees that a solver works on."""

    def __init__(self, example: Any, solver: str) -> None:
        self.solver = solver
        self.leaves, self.tree = flatten_operands(example, f"In {solver}, the argument")
        self.avals, self.size = [x.aval for x in self.leaves], len(self.leaves)

    def stage(
        self, fun: Any, role: str, has_aux: bool = False, arity: int = 1
    ) -> tuple[Closure, Any]:
        """Trace a map into this space, with optional extra results."""
        args_tree = tree.tuple_structure([self.tree] * arity)
        closure, out_tree = stage_tree(fun, args_tree, self.avals * arity, self.solver)
        parts = out_tree.children() if has_aux else [out_tree]
        if len(parts) != 1 + has_aux:
            raise TypeError(
                f"With has_aux, the {role} of {self.solver} must return (solution, aux)."
            )
        if parts[0] != self.tree:
            problem = tree.structure_mismatch(self.tree, parts[0])
            raise TypeError(
                f"The {role} of {self.solver} must keep the pytree structure: {problem}."
            )
        if [a.shape for a in closure.out_avals[: self.size]] != [a.shape for a in self.avals]:
            raise ValueError(
                f"The {role} of {self.solver} must keep the shapes of {self.avals[:4]}, but "
                f"returns {closure.out_avals[: self.size][:4]}."
            )
        return closure, out_tree

    def on_trees(self, flat: Callable[..., Sequence[Any]]) -> Callable[[Any], Any]:
        return lambda x: self.tree.unflatten(flat(*flatten_operands(x, "The argument")[0]))


def _negated(tangents: Sequence[Any]) -> list[Any]:
    return [t if type(t) is Zero else neg_p.bind(t) for t in tangents]


def _change(closure: Closure, consts: Sequence[Any], tangents: Sequence[Any], at: Any) -> list[Any]:
    """How the result at a fixed point changes with the captured values."""
    if all(type(t) is Zero for t in tangents):
        return list(map(zero_for, at))
    return jvp_flat(lambda *xs: Closure(closure.jaxpr, xs)(*at), consts, tangents)[1]


def _solve(maps: Sequence[Closure | None], b: Sequence[Any]) -> list[Any]:
    """`maps` is (matvec, solve, vecmat, transpose_solve, tangent_solve); the last three may be
    None. `tangent_solve` stands in for `solve` on every right-hand side but `b`.
    """
    jaxprs: list[Any] = [closure and closure.jaxpr for closure in maps]
    groups = [closure.consts if closure else () for closure in maps]
    sizes = list(map(len, groups))

    def rebuilt(operands: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        *consts, rhs = cut(operands, *sizes)
        return [j and Closure(j, c) for j, c in zip(jaxprs, consts, strict=True)], rhs

    def body(*operands: Any) -> list[Any]:
        closures, rhs = rebuilt(operands)
        return closures[1](*rhs)

    def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        closures, rhs = rebuilt(primals)
        outs, count = _solve(closures, rhs), len(rhs)
        drift = _change(closures[0], closures[0].consts, tangents[: sizes[0]], outs[:count])
        change = list(map(add_tangents, tangents[sum(sizes) :], _negated(drift)))
        if all(type(t) is Zero for t in change):
            return outs, list(map(zero_for, outs))
        matvec, solve, vecmat, transpose_solve, tangent_solve = closures
        for_tangents = [matvec, tangent_solve or solve, vecmat, transpose_solve, None]
        moved = _solve(for_tangents, list(map(instantiate, change)))[:count]
        return outs, moved + list(map(zero_for, outs[count:]))

    def backward(cts: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
        if any(type(x) is UndefinedPrimal for x in operands[: sum(sizes)]):
            raise NotImplementedError("Cannot transpose a linear solve in its matrix.")
        (matvec, solve, vecmat, transpose_solve, tangent_solve), rhs = rebuilt(operands)
        if transpose_solve is None:
            raise TypeError("Reverse mode through custom_linear_solve needs transpose_solve.")
        given = list(map(instantiate, cts[: len(rhs)]))
        solved = _solve([vecmat, transpose_solve, matvec, tangent_solve or solve, None], given)
        return [None] * sum(sizes) + solved[: len(rhs)]

    operands = [*(x for group in groups for x in group), *b]
    staged = stage(body, [x.aval for x in operands])
    return bind_custom(staged, rule, operands, [], "custom_linear_solve", backward)


@boundary
def custom_linear_solve(
    matvec: Callable[[Any], Any],
    b: Any,
    solve: Callable[..., Any],
    transpose_solve: Callable[..., Any] | None = None,
    symmetric: bool = False,
    has_aux: bool = False,
) -> Any:
    """Solve `matvec(x) == b`, and differentiate through that equation and not the solver.

    Args:
        matvec: a linear function from pytrees like `b` to pytrees like `b`. Derivatives reach what
            it closes over.
        b: the right-hand side, a pytree of arrays.
        solve: `solve(matvec, b)` returns `x`. It need not be differentiable.
        transpose_solve: `transpose_solve(vecmat, b)` solves the transposed system. Reverse mode
            needs it, unless the map is symmetric.
        symmetric: `matvec` is its own transpose.
        has_aux: the solvers return `(x, aux)`.

    Returns:
        What `solve` returns.

    Example:
        >>> divide = lambda matvec, b: b / matvec(xnp.ones_like(b))
        >>> x = lambda a: xf.lax.custom_linear_solve(lambda x: a * x, 8.0, divide, symmetric=True)
        >>> print(*xf.value_and_grad(x)(2.0))
        4.0 -2.0
    """
    return linear_solve(matvec, b, solve, transpose_solve, symmetric=symmetric, has_aux=has_aux)


def linear_solve(
    matvec: Callable[[Any], Any],
    b: Any,
    solve: Callable[..., Any],
    transpose_solve: Callable[..., Any] | None,
    *,
    tangent_solve: Callable[..., Any] | None = None,
    symmetric: bool = False,
    has_aux: bool = False,
) -> Any:
    """`custom_linear_solve`, with a `tangent_solve` for when `solve` suits only this `b`."""
    space = _Space(b, "custom_linear_solve")
    forward, _ = space.stage(matvec, "matvec")
    solver, out_tree = space.stage(
        lambda rhs: solve(space.on_trees(forward), rhs), "solve", has_aux
    )
    transposed = transposed_solver = tangent_solver = None
    if tangent_solve is not None:
        tangent_solver, _ = space.stage(
            lambda rhs: tangent_solve(space.on_trees(forward), rhs), "tangent_solve", has_aux
        )
    if symmetric and transpose_solve is None:
        transposed, transposed_solver = forward, tangent_solver or solver
    elif transpose_solve is not None:
        pull = lambda *ys: list(
            map(instantiate, backward_pass(stage_linear(forward, space.avals), ys))
        )
        transposed = forward if symmetric else stage(pull, forward.out_avals)
        vecmat = space.on_trees(transposed)
        transposed_solver, _ = space.stage(
            lambda y: transpose_solve(vecmat, y), "transpose_solve", has_aux
        )
    return out_tree.unflatten(
        _solve([forward, solver, transposed, transposed_solver, tangent_solver], space.leaves)
    )


@boundary
def custom_root(
    f: Callable[[Any], Any],
    initial_guess: Any,
    solve: Callable[..., Any],
    tangent_solve: Callable[..., Any],
    has_aux: bool = False,
) -> Any:
    """Solve `f(x) == 0`, and differentiate through that equation and not the solver.

    Args:
        f: a function from pytrees like `initial_guess` to the same. Derivatives reach what it
            closes over.
        initial_guess: a pytree of arrays. It gets no derivative.
        solve: `solve(f, initial_guess)` returns the root. It need not be differentiable.
        tangent_solve: `tangent_solve(g, y)` solves `g(x) == y`, where `g` is `f` linearized at the
            root.
        has_aux: `solve` returns `(x, aux)`.

    Returns:
        What `solve` returns.

    Example:
        >>> def newton(f, x):
        ...     return xf.lax.fori_loop(0, 8, lambda _, x: x - f(x) / xf.grad(f)(x), x)
        >>> def root(a):
        ...     return xf.lax.custom_root(lambda x: x * x - a, 1.0, newton, lambda g, y: y / g(1.0))
        >>> print(*xf.value_and_grad(root)(4.0))
        2.0 0.25
    """
    space = _Space(initial_guess, "custom_root")
    residual, _ = space.stage(f, "function")
    on_trees = space.on_trees(residual)
    solver, out_tree = space.stage(lambda guess: solve(on_trees, guess), "solve", has_aux)
    inverse, _ = space.stage(
        lambda x, y: tangent_solve(linearize(on_trees, x)[1], y), "tangent_solve", arity=2
    )
    closures = residual, solver, inverse
    sizes, jaxprs = [len(c.consts) for c in closures], [c.jaxpr for c in closures]

    def body(*operands: Any) -> list[Any]:
        _, consts, _, guess = cut(operands, *sizes)
        return Closure(jaxprs[1], consts)(*guess)

    def root(operands: Sequence[Any]) -> list[Any]:
        return bind_custom(
            stage(body, [x.aval for x in operands]), rule, operands, [], "custom_root"
        )

    def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        consts, _, inverse_consts, guess = cut(primals, *sizes)
        outs = root(primals)
        x, aux = cut(outs, len(guess))
        drift = _change(Closure(jaxprs[0]), consts, tangents[: sizes[0]], x)
        if all(type(t) is Zero for t in drift):
            return outs, list(map(zero_for, outs))
        moved = Closure(jaxprs[2], inverse_consts)(*x, *map(instantiate, drift))
        return outs, _negated(moved) + list(map(zero_for, aux))

    return out_tree.unflatten(root([*(x for c in closures for x in c.consts), *space.leaves]))
