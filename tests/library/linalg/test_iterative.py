import functools

import numpy as np
import pytest
from support.checks import assert_close
from support.optable import normal

import xlafront as xf
import xlafront.numpy as xnp
from xlafront.scipy.sparse.linalg import bicgstab, cg, gmres

SOLVERS = {"cg": cg, "bicgstab": bicgstab, "gmres": functools.partial(gmres, restart=4)}
each_solver = pytest.mark.parametrize("name", SOLVERS)


@each_solver
def test_solution_and_gradient_match_a_direct_solve(name):
    rng = np.random.default_rng(0)
    a, b = normal(rng, (6, 6), "complex128"), normal(rng, (6,), "complex128")

    def loss(solve, a, b):
        a = (a + a.conj().T if name == "cg" else a) + 12 * xnp.eye(6)
        x = solve(a, b)
        return (x**3).sum().real, x

    iterate = lambda a, b: SOLVERS[name](a, b, tol=1e-13, M=lambda x: x / 12)[0]
    run = lambda solve: xf.grad(functools.partial(loss, solve), (0, 1), has_aux=True)
    with xf.enable_x64():
        assert_close(xf.jit(run(iterate))(a, b), run(xnp.linalg.solve)(a, b))


@each_solver
def test_pytrees_and_early_convergence(name):
    operator = lambda x: {"u": 2 * x["u"], "v": 2 * x["v"]}
    solve = xf.jit(lambda b: SOLVERS[name](operator, b)[0])
    for scale in (1, 0):
        b = {"u": np.full((2, 2), scale, "float32"), "v": np.float32(4 * scale)}
        assert_close(solve(b), {"u": b["u"] / 2, "v": b["v"] / 2})


@each_solver
@pytest.mark.parametrize("options", [{"atol": 1e-3}, {"atol": 1e-3, "tol": 0}])
def test_derivatives_of_any_size_ignore_the_first_guess_and_atol(name, options):
    a = np.float32(2.5 * np.eye(30) - np.eye(30, k=1) - np.eye(30, k=-1))
    b, ones = np.linspace(100, 101, 30, dtype="float32"), np.ones(30, "float32")
    solve = lambda b, guess=np.linalg.solve(a, b): SOLVERS[name](a, b, guess, **options)[0]
    both = xf.jit(lambda t: (xf.jvp(solve, [b], [t])[1], *xf.vjp(solve, b)[1](t)))
    for scale in (1e-25, 1e-6, 1e25):
        got = [np.float64(x) / scale for x in both(scale * ones)]
        assert_close(got, [np.linalg.solve(a, ones)] * 2, 1e-3)


@each_solver
def test_right_hand_sides_whose_squares_are_out_of_range(name):
    a, b = np.float32([[4, 1], [1, 3]]), np.float32([1, 2])
    solve = xf.jit(lambda b: SOLVERS[name](a, b)[0])
    for scale in (1e-30, 1e30):
        assert_close(solve(scale * b) / scale, np.linalg.solve(a, b))


@each_solver
def test_operators_and_guesses_of_any_scale(name):
    a = np.float32(2.5 * np.eye(12) - np.eye(12, k=1) - np.eye(12, k=-1))
    b = np.linspace(1, 2, 12, dtype="float32")

    @xf.jit
    def solve(of_a, of_b, of_m, guess):
        return SOLVERS[name](of_a * a, of_b * b, guess * np.ones_like(b), M=lambda r: of_m * r)[0]

    for scales in [
        (1e-35, 1, 1, 0), (1e35, 1, 1, 0), (1e30, 1e30, 1e-30, 1), (1e-30, 1e-10, 1e30, 1e20),
        (1, 1, 1e-36, 0), (1, 1e-25, 1, 1), (1e20, 1, 1e20, 1e30),
    ]:  # fmt: skip
        got = np.float64(solve(*map(float, scales))) * (scales[0] / scales[1])
        assert_close(got, np.linalg.solve(a, b), 1e-4, note=str(scales))


def test_a_tolerance_of_zero_ends_without_nan():
    a = np.float32(np.diag([1e-3, 0.02, 1]))
    assert_close(cg(a, np.ones(3), tol=0, maxiter=1000)[0], 1 / a.diagonal())


def test_a_tiny_constant_cotangent_under_jit():
    a = np.float32([[4, 1], [1, 3]])
    slope = xf.jit(xf.grad(lambda b: 1e-22 * cg(a, b)[0].sum()))(np.float32([1, 2]))
    assert_close(slope * 1e22, np.linalg.solve(a, [1, 1]))


def test_weak_types_and_nodes_without_equality():
    @xf.tree_util.register_pytree_node_class
    class Box:
        def __init__(self, value):
            self.value = value

        tree_flatten = lambda self: ((self.value,), None)
        tree_unflatten = classmethod(lambda cls, _, leaves: cls(*leaves))

    x = cg(lambda box: Box(4 * box.value), Box(2.0), Box(1.0))[0].value
    assert x == 0.5 and x.weak_type


def test_maxiter_stops_the_iteration():
    a, b = np.diag(np.float32([1, 3])), np.float32([1, 1])
    assert_close(cg(a, b, maxiter=1)[0], b / 2)


def test_bad_input():
    with pytest.raises(ValueError, match="square"):
        cg(np.ones((2, 3)), np.ones(3))
    with pytest.raises(ValueError, match="x0 and b"):
        cg(np.eye(2), np.ones(2), np.ones(3))
    with pytest.raises(TypeError, match="function or a matrix"):
        cg("a", np.ones(2))
