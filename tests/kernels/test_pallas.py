import functools

import numpy as np
import pytest
from support.checks import assert_close
from support.kernels import KERNELS
from support.meshes import mesh_of, quick_jit

import xlafront as xf
import xlafront.numpy as xnp
from xlafront.experimental import pallas as pl
from xlafront.experimental.pallas import tpu

X, PAIRS = np.arange(6, dtype="float32"), pl.BlockSpec((2,), lambda i: i)


def by_pairs(kernel, **options):
    return pl.pallas_call(
        kernel, X, **{"grid": 3, "in_specs": [PAIRS], "out_specs": PAIRS} | options
    )


def copy(x, out):
    out[...] = x[...]


@pytest.mark.parametrize("name", KERNELS)
def test_values_lanes_and_gradients(name):
    run, operands, reference = KERNELS[name]
    f, (x, *rest) = functools.partial(run, xf), operands
    assert_close(f(*map(xnp.asarray, operands)), reference(*operands))
    total = lambda results: sum((y**2).sum() for y in xf.tree.leaves(results))
    mapped = xf.vmap(f, (0, *[None] * len(rest)))
    slope = xf.grad(lambda x: total(f(x, *map(xnp.asarray, rest))))
    lanes, gradient = quick_jit(lambda x: (mapped(xnp.stack([x, 2 * x]), *rest), slope(x)))(x)
    assert_close(xf.tree.map(lambda y: y[1], lanes), reference(2 * x, *rest))
    step = np.cos(np.arange(x.size)).reshape(x.shape) * 1e-5
    change = total(reference(x + step, *rest)) - total(reference(x - step, *rest))
    np.testing.assert_allclose(np.vdot(gradient, step), change / 2, rtol=1e-3)


def test_prints_follow_the_grid(capsys):
    def kernel(x, out):
        pl.when(pl.program_id(1) != 1)(lambda: pl.debug_print("at", *map(pl.program_id, (0, 1))))

    xf.jit(pl.pallas_call(kernel, X, grid=(2, 3)))(X)
    assert capsys.readouterr().out == "at 0 0\nat 0 2\nat 1 0\nat 1 2\n"


def test_without_jit_a_kernel_sees_values():
    seen = []
    with xf.disable_jit():
        by_pairs(lambda x, out: seen.append(x[...].tolist()))(X)
    assert seen == [[0, 1], [2, 3], [4, 5]]


def test_a_jitted_helper_sees_each_grid():
    size = xf.jit(lambda: pl.num_programs(0))
    fill = lambda out: out.set(size())
    assert [pl.pallas_call(fill, xnp.int32(0), grid=n)() for n in (2, 3, 0)] == [2, 3, 0]


@pytest.mark.cpu
def test_inside_shard_map():
    kernel = lambda x, out: pl.when(pl.program_id(0) > 0)(lambda: copy(x, out))
    specs = {"in_specs": xf.P("i"), "out_specs": xf.P("i"), "mesh": mesh_of(i=2)}
    result = xf.jit(xf.shard_map(by_pairs(kernel), **specs))(np.arange(12, dtype="float32"))
    assert result.tolist() == [0, 0, 2, 3, 4, 5, 0, 0, 8, 9, 10, 11]


def test_the_program_does_not_grow_with_the_grid_nor_copy_its_arrays():
    def compiled(count):
        x = xf.ShapeDtypeStruct((2 * count,), "float32")
        lowered = xf.jit(
            pl.pallas_call(copy, x, grid=count, in_specs=[PAIRS], out_specs=PAIRS)
        ).lower(x)
        return lowered.as_text().count("\n"), lowered.compile().memory_analysis().temp_size_in_bytes

    (few, _), (many, scratch) = compiled(1000), compiled(1_000_000)
    assert few == many and scratch < 1000


def test_an_input_and_its_alias_are_one_array():
    def running_sum(x, out):
        i = pl.program_id(0)
        out[i + 1] = x[i] + x[i + 1]

    in_place = functools.partial(pl.pallas_call, out_shape=X, input_output_aliases={0: 0})
    x = xnp.asarray(X)
    assert in_place(running_sum, grid=5)(x).tolist() == [0, 1, 3, 6, 10, 15]
    assert in_place(lambda x, out: x.set(9, 0))(x).tolist() == [9, 1, 2, 3, 4, 5]
    assert x.tolist() == X.tolist()


def test_aliases_may_be_padded_differently():
    with_halo = pl.BlockSpec((pl.Element(5, (1, 0)),), lambda i: 4 * i)
    fours, add_left = pl.BlockSpec((4,), lambda i: i), lambda x, out: out.set(x[1:] + x[:-1])
    specs = {"grid": 2, "in_specs": [with_halo], "out_specs": fours}
    f = by_pairs(add_left, input_output_aliases={0: 0}, **specs)
    assert f(X).tolist() == [0, 1, 3, 5, 4 + 5, 9]


def test_a_check_has_a_plain_message():
    f = xf.jit(by_pairs(lambda x, out: pl.debug_check(x[...] < 6, "not in {0..5}")))
    f(X)
    with pytest.raises(xf.errors.CheckError, match=r"not in \{0..5\}"):
        f(X + 1)


def test_hints_for_hardware_change_nothing():
    spec = pl.BlockSpec((2,), lambda i: i, pl.Buffered(2), memory_space=tpu.VMEM)
    params = tpu.CompilerParams(dimension_semantics=[tpu.PARALLEL])
    assert by_pairs(copy, in_specs=[spec], compiler_params=params)(X).tolist() == X.tolist()


def test_helpers():
    assert xf.typeof(pl.empty((6,), X.dtype)) == xf.typeof(pl.empty_like([X])[0]) == xf.typeof(X)
    assert [pl.next_power_of_2(n) for n in (0, 1, 5, 8)] == [1, 1, 8, 8]
    assert (pl.align_to(9, 4), pl.strides_from_shape((2, 3, 4))) == (12, (12, 4, 1))
    assert_close(pl.run_state(lambda refs: refs[0].set(refs[1][...]))((X, -X)), (-X, -X))


MISTAKES = {
    "must return None": lambda: by_pairs(lambda x, out: x[...])(X),
    "1 axes": lambda: by_pairs(copy, in_specs=[pl.BlockSpec((2, 2))])(X),
    "must return 1 indices": lambda: by_pairs(copy, out_specs=pl.BlockSpec((2,), lambda i: (i, 0)))(
        X
    ),
    "tree prefix": lambda: by_pairs(copy, in_specs=[PAIRS, PAIRS])(X),
    "same shape and dtype": lambda: by_pairs(copy, input_output_aliases={0: 0})(X.astype(int)),
    "several inputs": lambda: pl.pallas_call(copy, X, input_output_aliases={0: 0, 1: 0})(X, X),
    "no axis 1": lambda: by_pairs(lambda x, out: out.set(pl.program_id(1)))(X),
    "only in the kernel": lambda: pl.program_id(0),
    "leave out grid": lambda: by_pairs(copy, grid_spec=pl.GridSpec(3)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes(message):
    with pytest.raises(ValueError, match=message):
        MISTAKES[message]()


def test_reciprocal_and_broadcast_to():
    def kernel(x, out):
        out[...] = pl.broadcast_to(pl.reciprocal(x[...], approx=True), out.shape)

    got = pl.pallas_call(kernel, xf.ShapeDtypeStruct((2, 2), "float32"))(np.float32([2, 4]))
    assert got.tolist() == [[0.5, 0.25]] * 2
