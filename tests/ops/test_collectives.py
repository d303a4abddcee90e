"""Each collective against NumPy, under every map that binds an axis name."""

import numpy as np
import pytest
from support.meshes import mesh_of, quick_jit, sample

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import P, lax

PAIRS = [[0, 3], [2, 1]]
everyone = lambda value: np.stack([value] * 4)
in_pairs = lambda x, f: np.stack([f(x[[0, 3]]), f(x[[2, 1]])])[[0, 1, 1, 0]]

# A function of one member's (4, 8) block and the axis, and its reference on all four blocks.
CASES = {
    "psum": (lax.psum, lambda x: everyone(x.sum(0))),
    "pmean": (lax.pmean, lambda x: everyone(x.mean(0))),
    "pmax": (lax.pmax, lambda x: everyone(x.max(0))),
    "pmin": (lax.pmin, lambda x: everyone(x.min(0))),
    "psum of a constant": (lambda x, i: lax.psum(xnp.ones(2), i), lambda x: np.full((4, 2), 4)),
    "psum twice": (lambda x, i: lax.psum(lax.psum(x, i), i), lambda x: everyone(4 * x.sum(0))),
    "psum of bools": (lambda x, i: lax.psum(x > 0, i), lambda x: everyone((x > 0).sum(0))),
    "axis_index": (lambda x, i: x * lax.axis_index(i), lambda x: x * np.arange(4)[:, None, None]),
    "all_gather": (
        lambda x, i: lax.all_gather(x, i, axis=-1),
        lambda x: everyone(np.stack(x, -1)),
    ),
    "all_gather tiled": (
        lambda x, i: lax.all_gather(x, i, axis=1, tiled=True, to="invarying"),
        lambda x: everyone(np.concatenate(x, 1)),
    ),
    "psum_scatter": (lax.psum_scatter, lambda x: x.sum(0)),
    "psum_scatter tiled": (
        lambda x, i: lax.psum_scatter(x, i, scatter_dimension=1, tiled=True),
        lambda x: np.stack(np.split(x.sum(0), 4, 1)),
    ),
    "all_to_all": (lambda x, i: lax.all_to_all(x, i, 0, 1), lambda x: x.transpose(1, 2, 0)),
    "all_to_all tiled": (
        lambda x, i: lax.all_to_all(x, i, 1, 0, tiled=True),
        lambda x: np.stack(np.split(np.concatenate(x), 4, 1)),
    ),
    "pswapaxes": (lambda x, i: lax.pswapaxes(x, i, 0), lambda x: x.swapaxes(0, 1)),
    "pbroadcast": (lambda x, i: lax.pbroadcast(x, i, 2), lambda x: everyone(x[2])),
}
ONE_TEAM = {
    "ppermute": (
        lambda x, i: lax.ppermute(x, i, [(0, 1), (1, 3), (3, 0)]),
        lambda x: np.stack([x[3], x[0], 0 * x[0], x[1]]),
    ),
    "pshuffle": (lambda x, i: lax.pshuffle(x, i, [1, 2, 3, 0]), lambda x: x[[1, 2, 3, 0]]),
    "psum in groups": (
        lambda x, i: lax.psum(x, i, axis_index_groups=PAIRS),
        lambda x: in_pairs(x, lambda pair: pair.sum(0)),
    ),
    "pmean in uneven groups": (
        lambda x, i: lax.pmean(x, i, axis_index_groups=[[1], [0, 2, 3]]),
        lambda x: np.stack([x[[0, 2, 3]].mean(0), x[1]])[[0, 1, 0, 0]],
    ),
    "all_gather in groups": (
        lambda x, i: lax.all_gather(x, i, axis_index_groups=PAIRS),
        lambda x: in_pairs(x, lambda pair: pair),
    ),
}


def on_mesh(mesh, names, **options):
    def transform(f):
        body = lambda x: xf.tree.map(lambda y: y[None], f(x[0], names))
        return xf.shard_map(body, mesh=mesh, in_specs=P(names), out_specs=P(names), **options)

    return transform


def vmap_on_mesh(f):
    """Two lanes on each of two devices."""
    body = xf.vmap(lambda x: f(x, ("device", "lane")), axis_name="lane")
    return xf.shard_map(body, mesh=mesh_of(device=2), in_specs=P("device"), out_specs=P("device"))


MAPS = {
    "vmap": lambda f: xf.vmap(lambda x: f(x, "i"), axis_name="i"),
    "vmap of jit": lambda f: xf.vmap(xf.jit(lambda x: f(x, "i")), axis_name="i"),
    "shard_map": lambda f: on_mesh(mesh_of(i=4), "i")(f),
    "unchecked": lambda f: on_mesh(mesh_of(j=2, i=4), "i", check_vma=False)(f),
    "two axes, transposed": lambda f: on_mesh(mesh_of(a=2, b=2), ("b", "a"))(f),
    "partly manual": lambda f: on_mesh(mesh_of(j=2, i=4), "i", axis_names={"i"})(f),
    "pmap": lambda f: xf.pmap(lambda x: f(x, "i"), "i", backend="cpu"),
    "vmap on a mesh": vmap_on_mesh,
}


@pytest.mark.parametrize("name", MAPS)
def test_values_derivatives_and_batching(name):
    cases = CASES if name == "vmap on a mesh" else CASES | ONE_TEAM
    mapped = MAPS[name](lambda x, axis: {key: f(x, axis) for key, (f, _) in cases.items()})
    reference = lambda x: {key: f(x) for key, (_, f) in cases.items()}
    x, direction = sample(4, 4, 8), sample(4, 4, 8, seed=1)
    inexact = [key for key in cases if key != "psum of bools"]
    weights = {key: sample(*reference(x)[key].shape, seed=2) for key in inexact}
    loss = lambda f, x: sum((f(x)[key] * weights[key]).sum() for key in inexact)

    @quick_jit
    def everything(x):
        batched = xf.vmap(mapped, 2)(xnp.stack([x, direction], 2))
        gradient = xf.grad(lambda x: sum((y * weights[k]).sum() for k, y in floats(x)))(x)
        return batched, xf.jvp(mapped, (x,), (direction,))[1], gradient

    floats = lambda x: [(key, y) for key, y in mapped(x).items() if key in inexact]
    batched, tangents, gradient = everything(x)
    step = 1e-6 * direction.astype(float)
    for key in cases:
        want = np.stack([reference(x)[key], reference(direction)[key]])
        np.testing.assert_allclose(batched[key], want, atol=1e-5, err_msg=key)
        if key in inexact:
            slope = (reference(x + step)[key] - reference(x - step)[key]) / 2e-6
            np.testing.assert_allclose(tangents[key], slope, atol=1e-4, err_msg=key)
    slope = (loss(reference, x + step) - loss(reference, x - step)) / 2e-6
    np.testing.assert_allclose(np.vdot(gradient, direction), slope, rtol=1e-4)


def test_a_mesh_of_one_device_needs_no_communication():
    def body(x):
        moved = lax.ppermute(lax.all_gather(x, "i", tiled=True), "i", [(0, 0)])
        return lax.psum(moved + lax.axis_index("i"), "i")

    mesh = mesh_of(i=1)
    result = xf.jit(xf.shard_map(body, mesh=mesh, in_specs=P("i"), out_specs=P()))(xnp.arange(2))
    assert result.tolist() == [0, 1] and result.sharding.mesh is mesh


def test_iterators_are_read_once_and_a_spent_one_is_refused():
    lanes = lambda f: xf.vmap(f, axis_name="i")(np.float32([3, 4])).tolist()
    assert lanes(lambda x: lax.pshuffle(x, "i", iter([1, 0]))) == [4, 3]
    assert lanes(lambda x: lax.pmean(x, "i", axis_index_groups=iter([[0, 1]]))) == [3.5, 3.5]
    swap = zip([0, 1], [1, 0])
    assert lanes(lambda x: lax.ppermute(x, "i", swap)) == [4, 3]
    with pytest.raises(TypeError, match="used it up"):
        lanes(lambda x: lax.ppermute(x, "i", swap))


def test_sizes_are_python_numbers():
    seen = []
    f = lambda x: seen.extend([lax.psum(1, "i"), lax.axis_size(("i", "j")), lax.pmean(2.0, "j")])
    xf.vmap(xf.vmap(f, axis_name="j"), axis_name="i")(xnp.zeros((3, 2)))
    assert seen == [3, 6, 2.0] and list(map(type, seen)) == [int, int, float]


def test_a_collective_reaches_its_vmap_through_control_flow():
    def f(x):
        step = lambda total, _: (total + lax.axis_index("i") + lax.psum(x, "i"), None)
        return lax.scan(step, 0.0, None, length=2)[0]

    assert xf.vmap(f, axis_name="i")(xnp.arange(3.0)).tolist() == [6, 8, 10]


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: lax.psum(x, "j"), NameError, "unbound axis name: j"),
        (lambda x: lax.psum(x, ("i", "i")), ValueError, "repeated"),
        (lambda x: lax.psum(x, "i", axis_index_groups=[[0], [0]]), ValueError, "each index"),
        (lambda x: lax.psum(xf.random.key(0), "i"), TypeError, "does not accept"),
        (lambda x: lax.psum_scatter(x, "i"), ValueError, "size must be 2"),
        (lambda x: lax.all_to_all(x, "i", 0, 0, tiled=True), ValueError, "multiple of 2"),
        (lambda x: lax.ppermute(x, "i", [(0, 1), (1, 1)]), ValueError, "unique"),
        (lambda x: lax.ppermute(x, "i", [(0, 2)]), ValueError, "size 2"),
        (lambda x: lax.pshuffle(x, "i", [0, 0]), ValueError, "permutation"),
        (lambda x: lax.pbroadcast(x, "i", 2), ValueError, "size 2"),
        (lambda x: lax.pcast(x, "i", to="unreduced"), NotImplementedError, "varying"),
    ],
)
def test_mistakes(f, error, message):
    with pytest.raises(error, match=message):
        xf.vmap(f, axis_name="i")(xnp.zeros((2, 3)))
