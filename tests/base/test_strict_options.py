"""The promotion options and `debug_indices` judge the user's code, and only that."""

import pickle
import warnings

import numpy as np
import pytest
from support.checks import run_script

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax, nn, random
from xlafront.scipy import fft, integrate, stats
from xlafront.scipy.sparse.linalg import bicgstab, cg, gmres

M, V, N = np.ones((3, 3), "float32"), np.ones(3, "float32"), np.ones(3, "int32")
Z = V.astype("complex64")


@pytest.fixture
def strictly():
    with xf.numpy_dtype_promotion("strict"), xf.numpy_rank_promotion("raise"):
        yield


ALLOWED = {
    "convolution": lambda: xf.jit(xnp.convolve)(V, V),
    "resize": lambda: xf.image.resize(M, (7, 2), "cubic"),
    "linear_ramp": lambda: xnp.pad(M, 2, mode="linear_ramp"),
    "where": lambda: xnp.where(M > 0, V, 0.0),
    "idct": lambda: fft.idct(V),
    "solvers": lambda: [solve(xnp.eye(3, dtype=Z.dtype), Z) for solve in (cg, bicgstab, gmres)],
    "roots": lambda: xnp.roots(np.int32([0, 1, -3, 2])),
    "mgrid": lambda: xnp.mgrid[0:1:3j, 0:2],
    "nanvar": lambda: xnp.nanvar(V, dtype="complex64"),
    "masked mean": lambda: xnp.asarray(M).mean(0, where=V > 0),
    "trapezoid": lambda: integrate.trapezoid(N, dx=0.5),
    "lax.dot": lambda: lax.dot(V, N),
    "real and complex": lambda: xnp.multiply(V, Z),
    "NumPy's own": lambda: xf.grad(lambda n: (n + 0.5).sum(), allow_int=True)(N),
    "lanes": lambda: xf.jit(xf.vmap(xnp.logaddexp, (0, None)))(M, V),
    "ufunc methods": lambda: (xnp.add.reduce(M, where=V > 0), xnp.add.at(V, N, 1, inplace=False)),
    "a library's rule": lambda: xf.hessian(xnp.linalg.det)(M + np.eye(3, dtype="float32")),
    "categorical": lambda: random.categorical(random.key(0), M, shape=(2, 3)),
    "initializer": lambda: nn.initializers.orthogonal()(random.key(0), (2, 3)),
    "distribution": lambda: stats.binom.logpmf(V, V, V / 2),
}


@pytest.mark.parametrize("call", ALLOWED.values(), ids=ALLOWED)
def test_insides_are_not_judged(call):
    with xf.numpy_dtype_promotion("strict"), xf.numpy_rank_promotion("raise"):
        got = call()
    xf.tree.map(np.testing.assert_array_equal, got, call())


JOINS = [xnp.concatenate, xnp.hstack, xnp.vstack, xnp.stack, xnp.block, xnp.array, xnp.asarray]
BROADCASTS = [xnp.add, xnp.power, xnp.hypot, xnp.divmod, xnp.clip, xnp.allclose, xnp.logical_or]


@pytest.mark.parametrize("f", [*BROADCASTS, xnp.linspace, stats.norm.pdf, xnp.vecdot])
def test_arguments_are_judged(f, strictly):
    for route in (f, xf.jit(f)):
        with pytest.raises(ValueError, match="'strict'"):
            route(V, N)
        with pytest.raises(ValueError, match="different rank"):
            route(M, V)


@pytest.mark.parametrize("f", JOINS)
def test_joined_arguments_are_judged(f, strictly):
    with pytest.raises(ValueError, match="'strict'"):
        f([xnp.asarray(V), xnp.asarray(N)])


def mixes(x):
    return x + xnp.ones(x.shape, "int32")


def custom(kind, rule):
    """The identity, whose rule number `rule` mixes dtypes."""
    maybe = lambda number, x: mixes(x) if number == rule else x
    f = kind(lambda x: x)
    if kind is xf.custom_jvp:
        f.defjvp(lambda xs, ts: (maybe(0, xs[0]), ts[0]))
    else:
        f.defvjp(lambda x: (maybe(0, x), None), lambda _, ct: (maybe(1, ct),))
    return f


CALLED_BACK = {
    "scan": lambda: xf.grad(lambda x: lax.scan(lambda c, _: (mixes(c), None), x, length=2)[0])(1.0),
    "jvp rule": lambda: xf.grad(xf.jit(custom(xf.custom_jvp, 0)))(V[0]),
    "forward rule": lambda: xf.grad(xf.jit(custom(xf.custom_vjp, 0)))(V[0]),
    "backward rule": lambda: xf.grad(custom(xf.custom_vjp, 1))(V[0]),
    "operator": lambda: cg(mixes, V),
    "preconditioner": lambda: cg(M, V, M=xf.jit(mixes)),
    "piecewise": lambda: xnp.piecewise(V, [V > 0], [mixes, 0.0]),
    "apply_along_axis": lambda: xnp.apply_along_axis(mixes, 0, M),
    "vectorize": lambda: xnp.vectorize(mixes)(V),
    "frompyfunc": lambda: xnp.frompyfunc(lambda x, y: mixes(y), 2, 1).reduce(V),
    "apply": lambda: xnp.asarray(V).at[0].apply(mixes),
}


@pytest.mark.parametrize("name", CALLED_BACK)
def test_the_users_functions_are_judged(name, strictly):
    with pytest.raises(ValueError, match="'strict'"):
        CALLED_BACK[name]()


def test_a_lane_is_judged(strictly):
    with pytest.raises(ValueError, match="different rank"):
        xf.vmap(xnp.add)(xnp.ones((2, 3, 4)), xnp.ones((2, 4)))


def test_an_earlier_call_neither_hides_nor_causes_an_error():
    xnp.isclose(V, N)
    with xf.numpy_dtype_promotion("strict"):
        for _ in range(2):
            assert xnp.array_equiv(V, N)
            with pytest.raises(ValueError, match="'strict'"):
                xnp.isclose(V, N)


def test_one_warning_for_each_broadcast_of_the_users():
    with xf.numpy_rank_promotion("warn"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        xf.jit(xf.grad(lambda v: xnp.hypot(M, v).sum()))(V)
    assert [warning.filename for warning in caught] == [__file__]


def test_indices_are_checked_in_a_library_function_given_straight_to_jit():
    with xf.debug_indices(), pytest.raises(IndexError, match="index 7"):
        xf.jit(xnp.take)(V, 7)


@pytest.mark.parametrize("f", [xnp.sum, xnp.abs, nn.gelu, nn.logsumexp, stats.beta.pdf])
def test_a_guarded_function_is_pickled_as_itself(f):
    assert pickle.loads(pickle.dumps(f)) is f


def test_a_function_is_guarded_in_a_process_that_only_unpickles_it():
    program = f"""
        import pickle, numpy as np, xlafront as xf
        resize = pickle.loads(bytes.fromhex("{pickle.dumps(xf.image.resize).hex()}"))
        with xf.numpy_rank_promotion("raise"):
            resized = resize(np.ones((3, 3), "float32"), (7, 2), "cubic")
        print(resized.shape, resize is xf.image.resize)
    """
    assert run_script(program) == "(7, 2) True\n"
