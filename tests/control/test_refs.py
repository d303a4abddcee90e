import numpy as np
import pytest
from support.meshes import mesh_of, sharded

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax

f32 = np.float32


def test_indexed_reads_and_writes(maybe_jit):
    def edit(ref, i):
        ref[0] = 5
        ref[i, 1:] += 1
        ref.at[1][0] = ref[0, 0] * 2
        xf.ref.addupdate(ref, np.array([0, 0]), 1.0)
        return xf.ref.swap(ref, (1, 2), -1)

    ref = xf.new_ref(xnp.zeros((2, 3)))
    assert maybe_jit(edit)(ref, 1) == 1
    assert ref[...].tolist() == [[7, 7, 7], [10, 1, -1]]


def test_a_closed_over_ref_counts_as_python_does(maybe_jit):
    count = xf.new_ref(0)

    def tick(x):
        count[...] += 1
        return x * 2

    def f(x):
        x = lax.fori_loop(0, 3, lambda _, x: xf.checkpoint(tick)(x), x)
        x = lax.while_loop(lambda x: x < 20, tick, x)
        return lax.cond(x > 0, tick, lambda x: x, x)

    gradient = maybe_jit(xf.grad(f))
    assert (gradient(1.0), count[...]) == (64, 6)
    assert (gradient(4.0), count[...]) == (16, 10)


def test_gradients_flow_through_a_ref(maybe_jit):
    def f(xs):
        total = xf.new_ref(1.0)
        lax.scan(lambda _, x: (total.set(total[...] * x), None), None, xs)
        return xf.freeze(total)

    assert maybe_jit(xf.grad(f))(f32([2, 3, 5])).tolist() == [15, 10, 6]
    assert maybe_jit(xf.vmap(f))(f32([[2, 3], [4, 5]])).tolist() == [6, 20]


def test_batch_statistics_under_grad(maybe_jit):
    mean = xf.new_ref(0.0)

    def loss(x):
        mean[...] = 0.5 * mean[...] + 0.5 * x.mean()
        return (x * x).sum()

    assert maybe_jit(xf.grad(loss))(f32([2, 6])).tolist() == [4, 12]
    assert mean[...] == 2


def test_vmap_over_a_ref(maybe_jit):
    def bump(ref, x):
        lax.cond(x > 0, lambda: ref.addupdate(x), lambda: None)

    ref = xf.new_ref(xnp.zeros((2, 3)))
    maybe_jit(xf.vmap(bump, (1, 0)))(ref, f32([1, -1, 3]))
    assert ref[...].tolist() == [[1, 0, 3]] * 2
    with pytest.raises(ValueError, match="lanes write different values"):
        xf.vmap(bump, (None, 0))(ref, f32([1, 2]))


@xf.custom_vjp
def stash(ref, x):
    return x


stash.defvjp(lambda ref, x: (x, ref), lambda ref, g: (ref.addupdate(g), g))


@pytest.mark.parametrize(
    "inner", [lambda f: f, xf.jit, xf.checkpoint], ids=["plain", "jit", "remat"]
)
def test_a_backward_rule_writes_to_a_ref(maybe_jit, inner):
    def f(x, ref):
        def step(c, _):
            ref[...] += 100
            return 2 * stash(ref, c), None

        return lax.scan(step, x, length=3)[0]

    ref = xf.new_ref(0.0)
    assert maybe_jit(xf.grad(inner(f)))(1.0, ref) == 8
    assert ref[...] == 300 + 2 + 4 + 8


def test_a_backward_rule_writes_to_a_mapped_ref_or_to_its_closure(maybe_jit):
    lanes, total = xf.new_ref(xnp.zeros(2)), xf.new_ref(0.0)
    tap = xf.custom_vjp(lambda x: x)
    tap.defvjp(lambda x: (x, None), lambda _, g: (total.addupdate(g) or g,))
    f = lambda x: 3 * tap((xf.vmap(stash)(lanes, x) ** 2).sum())
    xf.grad(maybe_jit(f))(f32([1, 2]))
    assert (lanes[...].tolist(), total[...]) == ([6, 12], 3)


def test_donating_a_value_that_was_read_leaves_the_ref_whole():
    start = xnp.ones(3)
    ref, consume = xf.new_ref(start), xf.jit(lambda x: x + 1, donate_argnums=0)
    consume(start), consume(ref[...])
    assert ref[...].tolist() == [1, 1, 1]


def test_misuse():
    ref = xf.new_ref(xnp.zeros(2))
    with pytest.raises(TypeError, match="cannot be returned"):
        xf.jit(lambda r: r)(ref)
    with pytest.raises(ValueError, match="twice"):
        xf.jit(lambda a, b: a.set(b[...]))(ref, ref)
    with pytest.raises(TypeError, match="Read it first"):
        xf.jit(lambda r: r + 1)(ref)
    with pytest.raises(ValueError, match="shape"):
        ref[...] = xnp.ones((2, 2))
    with pytest.raises(ValueError, match="created"):
        xf.jit(xf.freeze)(ref)
    assert isinstance(ref, xf.Ref) and xf.freeze(ref).tolist() == [0, 0]
    with pytest.raises(ValueError, match="frozen"):
        ref[...]


@pytest.mark.parametrize("outer", [xf.jit, lambda f: lambda x: lax.map(f, xnp.stack([x]))[0]])
def test_a_recomputed_custom_function_may_use_a_local_ref(outer):
    def f(x):
        calls = xf.new_ref(2.0)

        @xf.custom_jvp
        def counted(y):
            calls[...] += 1
            return y * calls[...]

        counted.defjvp(lambda ys, ts: (counted(*ys), ts[0]))
        return xf.checkpoint(lambda x: x * x * counted(xnp.array(5.0)))(x) + calls[...]

    assert xf.value_and_grad(outer(f))(2.0) == (63, 60)
    assert xf.grad(xf.grad(outer(f)))(2.0) == xf.hessian(outer(f))(2.0) == 30


def test_a_backward_rule_cannot_use_a_ref_that_is_gone():
    @xf.jit
    def f(x):
        scale = xf.new_ref(3.0)
        same = xf.custom_vjp(lambda x: x)
        same.defvjp(lambda x: (x, None), lambda _, ct: (ct * scale[...],))
        return same(x)

    with pytest.raises(TypeError, match="Create the Ref outside"):
        xf.grad(f)(1.0)


def test_a_large_ref_is_written_in_place_and_earlier_reads_keep_their_values():
    start = xnp.zeros(1 << 20)
    ref, seen = xf.new_ref(start), []
    write = xf.jit(lambda ref, i: ref.set(i + 1.0, i))
    for i in range(60):
        write(ref, i)
        if i in (0, 1, 55):
            seen.append(ref[...])
    address = ref._contents.unsafe_buffer_pointer()
    write(ref, 60)
    assert ref._contents.unsafe_buffer_pointer() == address
    assert [x.sum() for x in (start, *seen, ref[...])] == [0, 1, 3, 56 * 57 / 2, 61 * 62 / 2]


def test_a_large_ref_keeps_its_contents_when_a_callback_fails():
    ref = xf.new_ref(xnp.ones(1 << 20))

    @xf.jit
    def write(x):
        ref[0] = x
        xf.debug.check(x > 0, "not positive")

    with pytest.raises(Exception, match="not positive"):
        write(-1.0)
    assert ref[0] == 1


@pytest.mark.filterwarnings("error")
def test_a_donated_operand_may_become_the_contents_of_a_large_ref():
    ref = xf.new_ref(xnp.zeros(20_000))
    xf.jit(lambda ref, x: ref.set(x + 1), donate_argnums=1)(ref, xnp.ones(20_000))
    np.testing.assert_array_equal(ref[...], 2)


@pytest.mark.parametrize("transform", [lambda f: f, xf.jit])
def test_slices_with_a_traced_start(transform):
    def change(ref, i, take):
        ref[i, take(i, 2)] = -1
        ref[None, ..., take(i - 1, 2, 3)] *= 2
        ref[[0, 2], take(i, 3)] += 100
        return ref[take(i, 2), -1]

    want = np.arange(24).reshape(4, 6)
    ref = xf.new_ref(want)
    read = change(want, 1, lambda start, size, step=1: slice(start, start + size * step, step))
    assert transform(lambda i: change(ref, i, xf.ds))(1).tolist() == read.tolist()
    assert ref[...].tolist() == want.tolist()
    with pytest.raises(IndexError, match="out of bounds for axis 1"):
        ref[0, xf.ds(5, 2)]


@pytest.mark.cpu
def test_a_sharded_ref_is_written_in_place():
    ref = xf.new_ref(sharded(np.zeros((4, 1 << 14), "float32"), mesh_of(i=2), None, "i"))
    write = xf.jit(lambda i: ref.set(1.0, i))
    addresses = lambda: [s.data.unsafe_buffer_pointer() for s in ref[...].addressable_shards]
    write(0)
    before = addresses()
    write(2)
    assert addresses() == before and ref[:, -1].tolist() == [1, 0, 1, 0]


def test_a_ref_tells_where_its_contents_are():
    x = xf.device_put(np.zeros(3, "float32"), xf.devices("cpu")[1])
    ref = xf.new_ref(x)
    xf.jit(lambda: ref.set(1, 0))()
    assert (ref.sharding, ref.format, ref.committed) == (x.sharding, x.format, True)
