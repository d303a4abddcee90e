"""Functions that take a size as an argument give, at each symbolic size, the static result."""

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import export, lax, random
from xlafront._src.core.sizes import specialize
from xlafront._src.core.stage import Closure

SPEC = xf.ShapeDtypeStruct(export.symbolic_shape("n"), "float32")


def running(x, **options):
    return lax.scan(lambda c, y: (xnp.sin(c + y), c), 1.0, x, **options)


def windowed(x, n):
    heads = x[None, :, None, None] * xnp.ones((2, 4))
    return xf.nn.dot_product_attention(heads, heads, heads, local_window_size=2)


PROGRAMS = {
    "choice": lambda x, n: random.choice(random.key(0), x, (3,)),
    "permutation": lambda x, n: random.permutation(random.key(0), x),
    "linspace": lambda x, n: xnp.linspace(1, 2, n, retstep=True),
    "arange": lambda x, n: xnp.arange(0.0, n),
    "repeat": lambda x, n: (xnp.repeat(x, n), xnp.repeat(x, n, total_repeat_length=4)),
    "pad by a size": lambda x, n: (xnp.pad(x, (n, -n % 4)), xnp.pad(x, n, "edge")),
    "pad": lambda x, n: [xnp.pad(x, (3, n), mode) for mode in ("wrap", "reflect", "symmetric")],
    "stat_length": lambda x, n: xnp.pad(x, 1, "maximum", stat_length=2),
    "nonzero": lambda x, n: xnp.nonzero(x[:, None] > x, size=n - 1),
    "split": lambda x, n: (xnp.split(x, [-3, 1, n]), xnp.array_split(x, 3)),
    "triangles": lambda x, n: (xnp.tril_indices(n, -1, 3), xnp.triu_indices(n, 1)),
    "delete": lambda x, n: (xnp.delete(x, -1), xnp.delete(x, slice(0, None, 2))),
    "fill_diagonal": lambda x, n: xnp.fill_diagonal(xnp.ones((n, 3)), 0, inplace=False),
    "ravel_multi_index": lambda x, n: xnp.ravel_multi_index(xnp.diag_indices(n), (n, n), "clip"),
    "polynomials": lambda x, n: (xnp.polyval(x, x), xnp.vander(x, n + 1)),
    "calculus": lambda x, n: (xnp.diff(x, 2), xnp.trapezoid(x), xnp.interp(x - 0.1, x.sort(), x)),
    "var": lambda x, n: (x.var(ddof=1), x.var(ddof=0.5)),
    "convolve": lambda x, n: [xnp.convolve(x, xnp.arange(3), m) for m in ("full", "same", "valid")],
    "ufunc": lambda x, n: (xnp.subtract.reduce(x), xnp.subtract.accumulate(x)),
    "unpackbits": lambda x, n: xnp.unpackbits((x * 255).astype("uint8"), count=n),
    "map": lambda x, n: lax.map(xnp.sin, x, batch_size=2),
    "associative_scan": lambda x, n: lax.associative_scan(lambda a, b: a + b + a * b, x, True),
    "checkpoints": lambda x, n: xf.grad(lambda x: running(x, checkpoints=2)[0])(x),
    "window": windowed,
}


def operand(n):
    return np.random.default_rng(n).random(n, "float32")


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=list(PROGRAMS))
def test_one_trace_gives_the_static_results(program):
    traced = xf.jit(lambda x: program(x, x.shape[0])).trace(SPEC)
    traced.lower()
    jaxpr, consts = traced._closure
    for n in (1, 2, 7):
        x = xnp.asarray(operand(n))
        found = Closure(specialize(jaxpr, {"n": n}), consts)(x)
        assert_close(found, xf.tree.leaves(program(x, n)))


@pytest.mark.parametrize(
    "program",
    [
        lambda x: (running(x[1:]), xf.grad(lambda x: running(x[1:], reverse=True)[0])(x)),
        lambda x: random.bits(random.key(0, impl="rbg"), x.shape),
        lax.composite(lambda x: x / x.shape[0], "tests.share"),
    ],
    ids=["a scan that may have no steps", "XLA's generator", "composite"],
)
def test_an_export_gives_the_static_results(program):
    exported = export.export(xf.jit(program))(SPEC)
    for x in map(operand, (1, 3)):
        assert_close(exported.call(x), program(x))


def test_a_permutation_adds_a_round_at_the_same_size():
    shuffle = lambda x: random.permutation(random.key(0), x)
    exported, x = export.export(xf.jit(shuffle))(SPEC), operand(1626)
    np.testing.assert_array_equal(exported.call(x), shuffle(x))


def test_what_has_no_symbolic_form_says_so():
    with pytest.raises(TypeError, match="arange takes whole numbers"):
        xf.eval_shape(lambda x: xnp.arange(0, x.shape[0], 0.5), SPEC)
    with pytest.raises(TypeError, match="assume_unique_indices"):
        xf.eval_shape(lambda x: xnp.delete(x, np.array([0, 1])), SPEC)
    with pytest.raises(xf.errors.InconclusiveDimensionOperation, match="memory_budget=1000 "):
        xf.eval_shape(xf.grad(xf.checkpoint(lambda x: xnp.sin(x).sum(), memory_budget=1000)), SPEC)
