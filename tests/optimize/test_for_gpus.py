"""The forms that a GPU is given in place of the CPU's. Here the CPU runs them."""

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax, random
from xlafront._src.backend import placement
from xlafront._src.base.config import override
from xlafront._src.ops.index import scatter
from xlafront._src.values import dtypes

pytestmark = pytest.mark.cpu
rng = np.random.default_rng(0)


def as_for_a_gpu(f, *args):
    """The result of a GPU's lowering, and its text."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(placement, "platform_named", lambda name: "gpu")
        lowered = xf.jit(lambda *xs: f(*xs)).lower(*args)
        return lowered.compile()(*args), lowered.as_text()


def checked_text(f, *args):
    """The text for a GPU, once it has given the CPU's result."""
    got, text = as_for_a_gpu(f, *args)
    assert_close(got, f(*map(xnp.asarray, args)))
    return text


X, Y = rng.normal(size=(2, 6, 6)).astype("float32")
REPEATS = np.int32([1, 4, 1, 0, 4, -5])
steps = lambda: xnp.arange(6)

APART = {
    "a range": lambda x, i, y: x.at[steps()].set(y),
    "a shifted range": lambda x, i, y: x.at[steps() + i[5]].set(y),
    "a column for each row": lambda x, i, y: x.at[steps(), i].set(y[0]),
    "an outer product of ranges": lambda x, i, y: x.at[steps()[:, None], steps()].set(y),
    "constants": lambda x, i, y: x.at[np.array([5, 0, 2])].set(y[:3]),
    "constants beside any": lambda x, i, y: x.at[np.array([5, 0, 2]), i[:3]].set(y[0, :3]),
    "a permutation": lambda x, i, y: x.at[xnp.argsort(i)].set(y),
    "the largest": lambda x, i, y: x.at[lax.top_k(i, 3)[1]].set(y[:3]),
    "one value": lambda x, i, y: x.at[i].set(7),
    "one row": lambda x, i, y: x.at[i].set(y[0]),
    "a promise": lambda x, i, y: x.at[i[1:4]].set(y[:3], unique_indices=True),
    "in a loop": lambda x, i, y: lax.fori_loop(0, 2, lambda _, x: x.at[steps(), i].set(y[0]), x),
}
MAY_MEET = {
    "any": lambda x, i, y: x.at[i].set(y),
    "constants that repeat": lambda x, i, y: x.at[np.array([5, 0, 5])].set(y[:3]),
    "constants that wrap": lambda x, i, y: x.at[np.array([5, 0, -1])].set(y[:3]),
    "constants that broadcast": lambda x, i, y: x.at[np.array([[5], [0]]), i].set(y[:2]),
    "a range that wraps": lambda x, i, y: x[:3].at[steps() - 3].set(y),
    "a range that is clipped": lambda x, i, y: x[:3].at[steps()].set(y, mode="clip"),
    "a range that broadcasts": lambda x, i, y: x.at[steps()[:, None], i].set(y),
    "a sum of arrays": lambda x, i, y: x.at[steps() + i].set(y),
    "sorted values": lambda x, i, y: x.at[xnp.sort(i)].set(y),
    "a permutation for each row": lambda x, i, y: x[0].at[xnp.argsort(y)].set(y),
    "a column of permutations": lambda x, i, y: x.at[xnp.argsort(y)[:, 0]].set(y),
    "a value for each index": lambda x, i, y: x.at[i].set(y[:, :1]),
}


@pytest.mark.parametrize("name", APART | MAY_MEET)
def test_writes_are_put_in_order_only_if_their_indices_may_repeat(name):
    text = checked_text((APART | MAY_MEET)[name], X, REPEATS, Y)
    assert text.count('"stablehlo.scatter"') == (2 if name in MAY_MEET else 1)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: xnp.nonzero(x > 0, size=9),
        lambda x: xnp.compress(x[0] > 0, x, 1, size=5),
        lambda x: xnp.fill_diagonal(x, x[0, :4], inplace=False),
    ],
)
def test_the_library_promises_that_its_own_indices_differ(f):
    assert checked_text(f, X).count('"stablehlo.scatter"') == 1


@pytest.mark.parametrize("mode", ["drop", "clip"])
@pytest.mark.parametrize("width", [4, 1 << 15])
def test_the_last_write_to_each_element_stays(mode, width):
    rows, columns = rng.integers(-4, 5, (2, 3, 4, 10))
    write = lambda i, j, new: xnp.zeros((3, width)).at[i, j].set(new, mode=mode)
    text = checked_text(xf.vmap(write, 1), rows, columns, np.arange(120.0).reshape(3, 4, 10))
    assert ("stablehlo.sort" in text) == (width > 4)


@pytest.mark.parametrize("limit", [2, 1 << 10, 1 << 20], ids=["table", "one key", "two keys"])
def test_only_the_last_write_to_each_element_is_left(limit):
    """The CPU writes in order, so its results would not show a write that is left over."""
    indices = xnp.array(
        [[[1, 2], [1, 2]], [[1, 0], [0, 2]], [[1, 2], [0, 2]], [[0, limit + 1]] * 2]
    )
    drop = lambda i: scatter._without_superseded(i, paired=(1,), limits=(limit, limit))
    assert xf.jit(drop)(indices)[:3, :, 0].tolist() == [[-1, 1], [1, -1], [1, 0]]


@pytest.mark.parametrize("mode", ["fill", "clip"])
@pytest.mark.parametrize(
    ("picks", "axis", "is_one_per_row"),
    [((2, 3, 1), 2, True), ((2, 1, 6), 1, True), ((2, 3, 2), 2, False), ((1, 3, 1), 2, False)],
)
def test_the_gradient_of_one_pick_per_row_is_no_scatter(mode, picks, axis, is_one_per_row):
    def pull(x, labels):
        picked, back = xf.vjp(lambda x: xnp.take_along_axis(x, labels, axis, mode=mode), x)
        weights = xnp.resize(xnp.array([-0.0, np.inf, np.nan, 2, 3]), picked.shape)
        return back(weights)[0]

    args = X.reshape(2, 3, 6), np.resize([0, 2, -1, 9, -9, 1], picks)
    got, text = as_for_a_gpu(pull, *args)
    assert_close(got, xf.jit(pull)(*args), signed_zeros=True)
    assert ("stablehlo.scatter" not in text) == is_one_per_row


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
@pytest.mark.parametrize("spec", [xf.P("x"), xf.P(None, "x")])
def test_the_forms_are_partitioned(kind, spec):
    def f(x, labels):
        pick = lambda x: xnp.take_along_axis(x, labels[:, None], 1).sum()
        noise = random.uniform(random.key(0), x.shape)
        return xf.grad(pick)(x) + noise, (99 * x).astype("int8")

    mesh = xf.make_mesh((2,), ("x",), axis_types=(getattr(xf.sharding.AxisType, kind),))
    got, text = as_for_a_gpu(f, xf.device_put(X, xf.NamedSharding(mesh, spec)), REPEATS)
    assert_close(got, f(xnp.asarray(X), REPEATS))
    assert "stablehlo.scatter" not in text


def test_bisection_has_a_loop_only_for_many_queries(monkeypatch):
    edges = np.sort(rng.normal(size=100)).astype("float32")
    assert "stablehlo.while" not in checked_text(xnp.searchsorted, edges, X)
    monkeypatch.setattr(placement, "platform_named", lambda name: "gpu")
    queries = xf.ShapeDtypeStruct((1 << 23,), "float32")
    assert "stablehlo.while" in xf.jit(xnp.searchsorted).lower(edges, queries).as_text()


@pytest.mark.parametrize("dtype", ["float32", "float16", dtypes.bfloat16])
def test_floats_sort_by_the_comparator_that_gets_a_radix_sort(dtype):
    x = np.float32([np.nan, 0.0, -np.inf, -0.0, 2, -np.nan, 0.0, np.inf, -2, 2]).astype(dtype)
    (values, order), text = as_for_a_gpu(lambda x: (xnp.sort(x), xnp.argsort(x)), x)
    assert order.tolist() == [2, 8, 1, 3, 6, 4, 9, 7, 0, 5]
    assert_close(values, x[np.asarray(order)], signed_zeros=True)
    assert "TOTALORDER" in text and "bitcast_convert" not in text


@pytest.mark.parametrize("source", ["float32", "float16", dtypes.bfloat16, xnp.float8_e5m2])
def test_casts_to_integers_saturate_without_the_compiler(source):
    edges = [2.0**bits + offset for bits in (7, 8, 15, 31, 32) for offset in (-1, -0.5, 0, 1)]
    edges = np.float32([*edges, 0.9, 2.9, np.inf, np.nan])
    with np.errstate(over="ignore"):
        x = np.concatenate([edges, -edges]).astype(source)
    targets = ["int8", "uint8", "int16", "int32", "uint32"]
    got, text = as_for_a_gpu(lambda x: [x.astype(target) for target in targets], x)
    for result, limits in zip(got, map(np.iinfo, targets)):
        wanted = np.trunc(np.nan_to_num(x.astype("float64"))).clip(limits.min, limits.max)
        assert result.tolist() == wanted.tolist()
    assert text.count("stablehlo.select") == 3 * len(targets)


def test_random_bits_are_not_written_to_memory_but_keys_are():
    mean = lambda seed: random.uniform(random.key(seed), (1000,)).mean()
    assert "optimization_barrier" not in checked_text(mean, 0)
    split = lambda seed: random.uniform(random.split(random.key(seed))[1], (1000,))
    assert checked_text(split, 0).count("optimization_barrier") == 1


def test_the_cipher_is_one_operation():
    def draw(seed):
        keys = random.split(random.key(seed), 3)
        bits = lambda key: [random.bits(key, shape, "uint8") for shape in [(), (0,), (2, 5)]]
        return xf.vmap(bits)(keys), random.key_data(random.fold_in(keys[0], seed))

    assert checked_text(draw, 7).count("stablehlo.map") >= 4


def test_the_zeros_of_a_pooling_gradient_are_its_own():
    pool = lambda x: lax.reduce_window(xf.nn.relu(x), -np.inf, lax.max, (2, 2), (2, 2), "VALID")
    assert "optimization_barrier" in checked_text(xf.grad(lambda x: pool(x).sum()), X)


def test_products_leave_a_scan():
    def f(w, xs):
        return lax.scan(lambda h, x: (xnp.tanh(h + x @ w), None), xnp.zeros(256), xs)[0]

    w, xs = (rng.normal(size=(n, 256)).astype("float32") / 16 for n in (256, 8))
    is_before = lambda text: text.index("dot_general") < text.index("stablehlo.while")
    assert is_before(checked_text(f, w, xs))
    with override(rewrites=False):
        assert not is_before(checked_text(f, w, xs))


def test_repeated_blocks_are_not_shared():
    def f(x):
        for _ in range(64):
            x = xnp.tanh(x @ x) * 0.5 + xnp.sin(x) * 0.25
        return x

    text = checked_text(f, X)
    assert text.count("stablehlo.tanh") == 64 and "inlineable" not in text
