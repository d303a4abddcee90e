import itertools

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp

f32 = np.float32
STEPS = {
    "grad": xf.grad,
    "jvp": lambda f: lambda x: xf.jvp(f, (x,), (1.0,))[1],
    "linearize": lambda f: lambda x: xf.linearize(f, x)[1](1.0),
    "vjp": lambda f: lambda x: xf.vjp(f, x)[1](1.0)[0],
    "jit": xf.jit,
    "vmap": lambda f: lambda x: xf.vmap(f)(xnp.stack([x, x]))[1],
}


@pytest.mark.parametrize("outermost", STEPS)
def test_every_stack_of_three(outermost):
    for names in itertools.product(STEPS, STEPS, [outermost]):
        f = lambda x: xnp.exp(2 * x)
        for name in names:
            f = STEPS[name](f)
        order = sum(name not in ("jit", "vmap") for name in names)
        assert_close(f(0.25), 2**order * np.exp(0.5), note=str(names))


def test_no_perturbation_confusion():
    assert xf.grad(lambda x: x * xf.grad(lambda y: x + y)(2.0))(3.0) == 1
    inner = lambda x: xf.grad(lambda y: (x * y, x * x * y), has_aux=True)(2.0)[1]
    assert xf.grad(inner)(3.0) == 12


def test_python_control_flow_and_recursion():
    def power(x, n):
        return 1.0 if n == 0 else x * power(x, n - 1)

    def f(x):
        while x < 10:
            x = power(x, 2) if x > 2 else 3 * x
        return x

    assert xf.value_and_grad(f)(1.0) == (81, 324)
    assert xf.grad(xf.grad(f))(1.0) == 972


def test_pytrees_argnums_and_aux():
    def f(p, n, y):
        return p["a"] * p["b"][0] * y**n, {"label": "text", "y": y}

    (value, aux), (dp, dy) = xf.value_and_grad(f, (0, -1), has_aux=True)(
        {"a": 2.0, "b": [3.0]}, 2, 4.0
    )
    assert (value, aux, dp, dy) == (96, {"label": "text", "y": 4}, {"a": 48, "b": [32]}, 48)


def test_a_gradient_has_the_type_of_its_primal():
    for x in (1.0, f32(1), xnp.bfloat16(1), xnp.ones((2, 0))):
        for f in (lambda x: xnp.sum(x * f32(2)), lambda x: 1.0):
            assert xf.typeof(xf.grad(f)(x)) == xf.typeof(x)


def test_integers_have_float0_tangents():
    assert xf.grad(lambda n, x: n * x, allow_int=True)(2, 3.0).dtype == xf.float0
    zero = np.zeros((), xf.float0)
    _, (dn, dx) = xf.jvp(lambda n, x: (n + 1, n * x), (2, 3.0), (zero, 1.0))
    assert (dn.dtype, dx) == (xf.float0, 2)


def test_the_complex_convention():
    assert_close(xf.grad(lambda z: xnp.abs(z) ** 2)(3 + 4j), 6 - 8j)
    assert_close(xf.grad(lambda z: z**2, holomorphic=True)(3 + 4j), 6 + 8j)


@pytest.mark.parametrize("jacobian", [xf.jacfwd, xf.jacrev])
def test_jacobians_of_pytrees(jacobian):
    a, x = np.arange(6, dtype=f32).reshape(2, 3), f32([1, 2, 3])
    got, aux = jacobian(lambda p: ({"y": p[0] @ p[1], "c": 1.0}, p[1]), has_aux=True)((a, x))
    assert_close(got["y"], (np.einsum("ij,k->ijk", np.eye(2), x), a))
    assert_close((got["c"], aux), ((0 * a, 0 * x), x))


def test_hessian():
    assert_close(xf.hessian(lambda x: (x**3).sum())(f32([1, 2])), np.diag([6, 12]))


def test_linear_transpose():
    a = np.arange(6, dtype=f32).reshape(2, 3)
    transposed = xf.linear_transpose(xf.jit(lambda x: a @ x * 2), xf.ShapeDtypeStruct((3,), f32))
    assert_close(transposed(f32([1, -1])), 2 * a.T @ [1, -1])


def test_a_pullback_passes_through_jit():
    _, pull = xf.jit(lambda x: xf.vjp(xnp.sin, x))(0.0)
    assert xf.jit(lambda pull: pull(2.0))(pull) == (2,)


def test_vmap_axes():
    x, y = np.arange(6).reshape(2, 3), np.arange(3)
    f = lambda p, label: {"sum": p["x"] + p["y"], "fixed": 7, "label": label}
    out_axes = {"sum": -1, "fixed": 0, "label": None}
    got = xf.vmap(f, ({"x": 1, "y": 0}, None), out_axes)({"x": x, "y": y}, "text")
    assert (got["sum"].tolist(), got["fixed"].tolist()) == ((x + y).tolist(), [7] * 3)
    assert got["label"] == "text"
    assert xf.vmap(lambda: 1.0, axis_size=2)().tolist() == [1, 1]


def test_vmap_and_keyword_arguments():
    scaled = lambda x, gain: x * gain
    assert xf.vmap(scaled)(f32([1, 2]), gain=f32([3, 4])).tolist() == [3, 8]
    assert xf.vmap(scaled, (0, None))(f32([1, 2]), gain=3.0).tolist() == [3, 6]


def test_long_programs_need_no_recursion():
    def chain(x):
        for _ in range(3000):
            x = xnp.where(x > 0, x * 1.0, x) + 0.0
        return x

    assert xf.grad(chain)(1.0) == 1
    assert xf.jit(xf.vmap(xf.grad(chain)))(np.ones(2)).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xf.grad(xnp.sin)(xnp.ones(2)), TypeError, "scalar-output"),
        (lambda: xf.grad(xnp.sin)(1), TypeError, "allow_int"),
        (lambda: xf.grad(lambda z: z * 1j)(1.0), TypeError, "holomorphic"),
        (lambda: xf.grad(lambda x: x)(x=1.0), TypeError, "by position"),
        (lambda: xf.grad(xnp.sin, has_aux=True)(1.0), TypeError, "pair"),
        (lambda: xf.grad(float)(1.0), xf.errors.ConcretizationTypeError, "astype"),
        (lambda: xf.jvp(xnp.sin, (xnp.ones(2),), (xnp.ones(3),)), ValueError, r"float32\[3\]"),
        (lambda: xf.vjp(xnp.sin, 1.0)[1]([1.0]), TypeError, "structure"),
        (lambda: xf.linear_transpose(xnp.sin, 1.0)(1.0), NotImplementedError, "not linear"),
        (
            lambda: xf.vmap(lambda a, b: a)(xnp.ones(2), xnp.ones(3)),
            ValueError,
            "3 for axis 0 of b",
        ),
        (lambda: xf.vmap(xnp.sin)(1.0), ValueError, "no such axis"),
        (lambda: xf.vmap(xnp.sin, out_axes=None)(xnp.ones(2)), ValueError, "between lanes"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
