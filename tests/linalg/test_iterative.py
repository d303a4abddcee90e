import functools

import numpy as np
import pytest
from checks import assert_close
from optable import normal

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
