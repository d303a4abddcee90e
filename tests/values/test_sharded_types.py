import numpy as np
import pytest
from support.checks import assert_close
from support.meshes import collectives_in, mesh_of, quick_jit, sample, sharded
from support.sharded_programs import PROGRAMS, operands, types_of

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import NamedSharding, P, lax
from xlafront._src.backend import execute
from xlafront.errors import ShardingTypeError
from xlafront.sharding import AxisType

pytestmark = pytest.mark.cpu
MESH = mesh_of(x=2, y=2)


@pytest.fixture
def on_mesh():
    with xf.set_mesh(MESH):
        yield operands(xf)


@pytest.mark.parametrize("name", PROGRAMS)
def test_results_have_their_types_and_the_values_of_one_device(name, on_mesh):
    program, types = PROGRAMS[name]
    f = lambda x, w: program(xf, x, w)
    with xf.set_mesh(mesh_of(x=1, y=1)):
        want = quick_jit(f)(*operands(xf))
    got = quick_jit(f)(*on_mesh)
    assert types_of(xf, xf.eval_shape(f, *on_mesh)) == types_of(xf, got) == types
    if name != "by_hand":  # Its values depend on the number of devices.
        assert_close(got, want)
    eager = f(*on_mesh)
    assert types_of(xf, eager) == types
    assert_close(eager, got)


AMBIGUOUS = {
    "sum on both sides": (lambda x: x.T @ x, "[8,8]"),
    "einsum": (lambda x: xnp.einsum("bi,bj->ij", x, x), "[8,8]"),
    "mesh axis twice": (lambda x: x @ x.T, "[4@x,4]"),
    "conflict": (lambda x: x + xf.reshard(x, P("y")), "[4@x,8]"),
    "rows": (lambda x: x[xnp.array([0, 3, 1])], "[3,8]"),
    "update": (lambda x: x.at[xnp.array([1])].set(0), "[4@x,8]"),
    "odd slice": (lambda x: x[1:], "[3,8]"),
    "merge": (lambda x: x.T.ravel(), "[32@x]"),
    "under grad": (xf.grad(lambda x: (x.T @ x).sum()), "[4@x,8]"),
    "lanes": (lambda x: xf.vmap(xnp.add)(x, xnp.ones((4, 8))), "[4@x,8]"),
    "carry": (lambda x: lax.fori_loop(0, 2, lambda _, c: c + x, xnp.zeros((4, 8))), "[4@x,8]"),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_what_is_ambiguous_is_chosen_or_refused(name, on_mesh):
    (f, chosen), x = AMBIGUOUS[name], on_mesh[0]
    result = quick_jit(f)(x)
    assert types_of(xf, result) == [chosen]
    with xf.set_mesh(mesh_of(x=1, y=1)):
        assert_close(result, quick_jit(f)(operands(xf)[0]))
    for attempt in f, xf.jit(f):
        with xf.strict_shardings(), pytest.raises(ShardingTypeError, match="out_sharding"):
            attempt(x)


def test_out_sharding_satisfies_the_strict_option(on_mesh):
    def f(x):
        rows = x.at[xnp.array([0, 3])].get(out_sharding=P())
        return rows.sum() + xnp.matmul(x.T, x, out_sharding=P("y"))

    step = lambda x: lax.scan(lambda c, _: (c + f(x).sum(), None), 0.0, length=2)[0]
    with xf.strict_shardings():
        assert types_of(xf, [f(on_mesh[0]), xf.jit(xf.grad(step))(on_mesh[0])]) == [
            "[8@y,8]",
            "[4@x,8]",
        ]


def test_shardings_follow_without_a_current_mesh():
    w = sharded(sample(8, 4), MESH, "x")
    ones = np.ones((8, 4), "float32")
    results = [
        xf.jit(xnp.zeros_like)(w),
        xf.grad(xnp.sum)(w),
        xf.jit(xf.grad(xnp.sum))(w),
        xf.grad(xf.jit(xnp.sum))(w),
        xf.jvp(xnp.negative, (w,), (ones,))[1],
        xf.jit(xnp.zeros_like, in_shardings=w.sharding)(ones),
        xf.eval_shape(xnp.sin, w),
    ]
    assert [x.sharding for x in results] == [w.sharding] * len(results)


def test_automatic_axes_stay_out_of_types():
    mixed = MESH.update(axis_types=(AxisType.Explicit, AxisType.Auto))
    x = sharded(sample(4, 8), mixed, "x", "y")
    y = xf.jit(lambda x: 2 * x)(x)
    assert str(xf.typeof(y)) == "float32[4@x,8]" and y.sharding == x.sharding
    rows = NamedSharding(mixed, P("y"))
    assert xf.eval_shape(xf.jit(xnp.sin, out_shardings=rows), x).sharding == rows


def test_new_arrays_are_on_the_current_mesh_but_not_tied_to_it(on_mesh):
    made = [xnp.zeros(()), xnp.arange(3) + 1, xf.random.key(0), xf.jit(xnp.sin)(1.0)]
    assert all(x.sharding == NamedSharding(MESH, P()) for x in made)
    elsewhere = xf.device_put(xnp.ones(3), xf.devices()[5])
    assert (made[1] + elsewhere).devices() == {xf.devices()[5]}
    with xf.set_mesh(None), MESH:
        assert len(xnp.zeros(3).devices()) == 1


def test_a_step_compiles_once_whatever_its_first_state_was_made_by():
    step = xf.jit(lambda w, count, scale: (w * scale, count + 1, scale / 2))
    state = sharded(sample(8, 4), MESH, "x"), xnp.zeros((), "int32"), xnp.ones(4)
    for _ in range(3):
        state = step(*state)
    assert (step.compile_stats().traces, step.compile_stats().compilations) == (1, 1)


def test_a_large_array_is_made_block_by_block(on_mesh, monkeypatch):
    key, shape, moved = xf.random.key(0), (512, 64), []
    makers = [
        lambda **where: xnp.zeros(shape, **where),
        lambda **where: xf.random.normal(key, shape, **where),
        lambda **where: xf.nn.initializers.he_normal()(key, shape, **where),
    ]
    wholes, move = [make() for make in makers], execute.buffer_on
    monkeypatch.setattr(execute, "buffer_on", lambda x, *to: moved.append(x.size) or move(x, *to))
    blocks = [make(out_sharding=P("x")) for make in makers]
    assert types_of(xf, blocks) == ["[512@x,64]"] * 3 and max(moved, default=0) <= 1
    assert_close(blocks, wholes)


def test_a_broadcast_operands_gradient_is_summed_and_never_gathered(on_mesh):
    x = on_mesh[0]
    loss = lambda b, x: (xnp.broadcast_to(b, x.shape) * x).sum()
    text = xf.jit(xf.grad(loss)).lower(xnp.ones(8), x).compile().as_text()
    assert collectives_in(text) == {"all_reduce": 1}


def test_an_abstract_mesh_traces_without_devices():
    mesh = xf.sharding.AbstractMesh((64,), ("x",), (AxisType.Explicit,))
    with xf.sharding.use_abstract_mesh(mesh):
        made = xf.eval_shape(lambda: xnp.ones((128, 3), out_sharding=P("x")).T)
    assert made.sharding == NamedSharding(mesh, P(None, "x")) and xf.get_abstract_mesh().empty


AUTO = MESH.update(axis_types=(AxisType.Auto,) * 2)
MIXED = MESH.update(axis_types=(AxisType.Explicit, AxisType.Auto))


@pytest.mark.parametrize("mesh", [MESH, AUTO], ids=["explicit", "automatic"])
@pytest.mark.parametrize(
    "lay_out",
    [lax.with_sharding_constraint, lambda x, s: xf.shard_map(xnp.copy, in_specs=s, out_specs=s)(x)],
    ids=["constraint", "shard_map"],
)
def test_branches_may_lay_out_their_one_result_differently(mesh, lay_out):
    specs, x = [P("x"), P("y", "x"), P()], sample(4, 8)
    branches = [lambda x, n=n: lay_out(n * x, specs[n]) for n in range(3)]
    with xf.set_mesh(mesh):
        f = quick_jit(lambda n, x: lax.switch(n, branches, x))
        assert_close([f(n, sharded(x, mesh, "x")) for n in range(3)], [0 * x, x, 2 * x])


@pytest.mark.parametrize(
    ("asked", "result"),
    [(P(None, "y"), P("x", "y")), (P(), P("x")), (P(None, "x"),) * 2],
)
def test_a_constraint_on_automatic_axes_keeps_the_explicit_ones(asked, result):
    x = sharded(sample(4, 8), MIXED, "x")
    f = lambda x: lax.with_sharding_constraint(2 * x, NamedSharding(MIXED, asked))
    assert f(x).sharding.spec == quick_jit(f)(x).sharding.spec == result
    assert types_of(xf, quick_jit(xf.grad(lambda x: f(x).sum()))(x)) == ["[4@x,8]"]


def test_a_gradient_that_leaves_explicit_axes_is_not_gathered():
    f = xf.sharding.explicit_axes(xnp.sin, in_sharding=P("x", "y"))
    x = sharded(sample(4, 8), AUTO, "x", "y")
    with xf.set_mesh(AUTO):
        gradient = xf.grad(lambda x: f(x).sum())
        for result in gradient(x), quick_jit(gradient)(x):
            assert result.sharding == x.sharding
            assert_close(result, np.cos(sample(4, 8)))


def test_cotangents_inside_auto_axes_have_no_sharding_in_their_types(on_mesh):
    seen, tap = [], xf.custom_vjp(lambda x: x)
    tap.defvjp(lambda x: (x, None), lambda _, ct: seen.append(ct) or (ct,))
    f = xf.sharding.auto_axes(tap, out_sharding=P("x"))
    gradient = xf.eval_shape(xf.grad(lambda x: f(x).sum()), on_mesh[0])
    assert types_of(xf, [*seen, gradient]) == ["[4,8]", "[4@x,8]"]


@pytest.mark.parametrize("axis_names", [{"x", "y"}, {"y"}])
def test_lanes_leave_a_shard_map_split_as_they_came(axis_names, on_mesh):
    total = xf.shard_map(
        lambda x: lax.psum(x, "y"), in_specs=P("y"), out_specs=P(), axis_names=axis_names
    )
    x = on_mesh[0]
    for result in xf.vmap(total)(x), quick_jit(xf.vmap(total))(x):
        assert types_of(xf, result) == ["[4@x,4]"]
        assert_close(result, np.asarray(x).reshape(4, 2, 4).sum(1))


@pytest.mark.parametrize("current", [None, MESH], ids=["no mesh", "set_mesh"])
@pytest.mark.parametrize("target", ["mesh", "device"])
def test_eager_derivatives_cross_to_other_devices(current, target):
    there = xf.devices()[5]
    if target == "mesh":
        there = NamedSharding(xf.make_mesh((2, 2), ("x", "y"), devices=xf.devices()[4:]), P("x"))
    values = sample(4, 8)
    near, far = sharded(values, MESH, "x"), xf.device_put(values, there)

    def stages(first, second, unused):
        kept, _ = xnp.split(xf.device_put(xnp.sin(first), there) * second, 2, axis=1)
        return kept.sum()

    mask, ones = np.arange(8) < 4, np.ones((4, 8), "float32")
    with xf.set_mesh(current):
        gradients = xf.grad(stages, (0, 1, 2))(near, far, far)
        _, slope = xf.jvp(stages, (near, far, far), (ones, ones, ones))
        updated = xf.tree.map(xnp.subtract, (near, far, far), gradients)
    want = mask * np.cos(values) * values, mask * np.sin(values), 0 * values
    assert_close(gradients, want)
    assert_close(slope, sum(want).sum())
    assert [x.sharding for x in updated] == [near.sharding, far.sharding, far.sharding]


def test_a_transposed_function_gives_results_on_its_primals_mesh():
    w = sharded(sample(8, 4), MESH, "x")
    results = xf.linear_transpose(lambda a, b: a.sum(), w, w)(1.0)
    assert [x.sharding for x in results] == [w.sharding] * 2


@pytest.mark.parametrize("mesh", [MESH, AUTO], ids=["explicit", "automatic"])
def test_a_mapped_cond_gathers_no_lanes(mesh):
    x, w = sample(6, 4), sample(6, 6)
    lane = lambda x, w: lax.cond(x[0] > 0, lambda: xnp.sin(x @ w), lambda: 2 * x)
    step = xf.value_and_grad(lambda x, w: xf.vmap(lane, (1, None))(x, w).sum(), (0, 1))
    plain = lambda x, w: xnp.where(x[0] > 0, xnp.sin(w.T @ x), 2 * x).sum()
    split = sharded(x, mesh, None, "x")
    compiled = quick_jit(step).lower(split, w).compile()
    assert set(collectives_in(compiled.as_text())) == {"all_reduce"}
    assert_close(compiled(split, w), xf.value_and_grad(plain, (0, 1))(x, w))
