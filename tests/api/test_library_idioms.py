"""Corners of JAX's API on which its libraries rely."""

import functools

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront.sharding import AbstractMesh, NamedSharding, PartitionSpec


def test_cond_with_an_operand_per_branch():
    choose = xf.jit(lambda pred: xf.lax.cond(pred, (1, 2), sum, 5, xnp.negative))
    assert [choose(True), choose(False)] == [3, -5]


def test_a_captured_struct_stands_for_an_array_where_nothing_runs():
    struct = xf.ShapeDtypeStruct((2,), np.float32)
    assert xf.eval_shape(lambda: [struct, xf.jit(xnp.sin)(struct)]) == [struct, struct]
    with pytest.raises(TypeError, match="has no value"):
        xf.jit(lambda: struct)()


def test_a_sharding_over_no_devices_places_nothing():
    nowhere = NamedSharding(AbstractMesh((), ()), PartitionSpec(None))
    ones = lambda: xnp.ones(2, out_sharding=nowhere)
    np.testing.assert_array_equal([ones(), xf.jit(ones)()], np.ones((2, 2)))


def test_lowering_to_hlo():
    text = xf.jit(xnp.sin).lower(1.0).as_text("hlo")
    assert "ENTRY" in text and "sine(" in text


def test_transformations_keep_the_public_attributes_of_a_callable_object():
    class Layer:
        def __init__(self):
            self.width, self.lower = 3, 0.5

        def __call__(self, x):
            return x * self.width

    jitted = xf.jit(xf.vmap(Layer()))
    assert jitted.width == 3 and xf.vmap(Layer()).lower == 0.5
    assert jitted.lower(xnp.ones(2)).compile()(xnp.ones(2)).tolist() == [3, 3]


@pytest.mark.parametrize("dtype", ["int32", "uint8", "bfloat16"])
def test_pooling_starts_from_an_identity_of_any_dtype(dtype):
    x = xnp.array([3, 1, 4, 5], dtype)
    pool = lambda start, combine: xf.lax.reduce_window(x, start, combine, (2,), (2,))
    assert pool(-np.inf, xf.lax.max).tolist() == [3, 5]
    assert pool(np.float32(np.inf), xf.lax.min).tolist() == [1, 4]
    assert pool(0.0, xf.lax.add).tolist() == [4, 9] and pool(0.0, xf.lax.add).dtype == dtype
    with pytest.raises(TypeError, match="initial value"):
        pool(np.float32(0.5), xf.lax.add)


def test_constant_gradients_are_arrays_of_their_own():
    slopes = xf.grad(lambda x, y: x, (0, 1))(1.0, 2.0)
    assert slopes == (1, 0) and {type(x) for x in slopes} == {type(xnp.ones(2))}


def test_float0_gradients_can_be_compared():
    zeros = xf.jit(xf.grad(lambda n: 1.0 * n.sum(), allow_int=True))(xnp.arange(2))
    assert (zeros == zeros).tolist() == [True, True] and not xf.jit(xnp.not_equal)(zeros, zeros)[0]


def test_rank_promotion_is_refused_to_the_user_and_not_to_rules():
    x, y = xnp.ones((2, 3)), xnp.full(3, 2.0)
    total = lambda y: xf.vmap(lambda row: row / y)(x).sum()
    with xf.numpy_rank_promotion("raise"):
        np.testing.assert_allclose(xf.grad(total)(y), [-0.5] * 3)
        with pytest.raises(ValueError, match="different rank"):
            xf.grad(lambda y: (x / y).sum())(y)


def test_a_bare_cotangent_stands_for_a_wrapper_of_one_array():
    f = xf.custom_vjp(lambda box: box["x"])
    f.defvjp(lambda box: (box["x"], None), lambda _, ct: (3 * ct,))
    assert xf.grad(f)({"x": 1.0}) == {"x": 3}
    with pytest.raises(TypeError, match="pytree structure"):
        xf.grad(f)({"x": 1.0, "y": 2.0})


@pytest.mark.parametrize("transform", [xf.jit, lambda f: f])
def test_a_backward_rule_runs_when_the_next_one_returns_none(transform):
    observe = xf.custom_vjp(lambda x, peak: x)
    observe.defvjp(lambda x, peak: (x, x.max()), lambda peak, _: (None, peak))
    block = xf.custom_vjp(lambda x: x)
    block.defvjp(lambda x: (x, None), lambda _, ct: (None,))
    loss = lambda peak: block(2 * observe(xnp.arange(4.0), peak)).sum()
    assert transform(xf.grad(loss))(0.0) == 3


def test_static_numbers_and_names_together_are_taken_as_they_are():
    @functools.wraps(lambda first, mode: None)
    def wrapper(tag, state, first, mode):
        return state[0] + first + len(tag + mode)

    jitted = xf.jit(wrapper, static_argnums=0, static_argnames="mode")
    assert jitted("a", [xnp.ones(())], 2, mode="bc") == 6


def test_the_cotangent_of_an_integer_may_have_any_dtype():
    out, pull = xf.vjp(lambda x: (3 * x, xnp.arange(2)), 2.0)
    assert pull(out) == (18,)


def test_einsum_tells_a_custom_product_its_dtype():
    def product(x, y, dimensions, precision, preferred_element_type):
        assert preferred_element_type == xnp.float16
        return xf.lax.dot_general(x, y, dimensions)

    assert xnp.einsum("i,i", xnp.ones(2, "f2"), xnp.arange(2), _dot_general=product) == 1


def test_a_function_that_serves_as_several_branches_is_traced_once():
    traces = []

    def scaled(x, factor):
        def branch(y):
            traces.append(factor)
            return factor * x * y

        return branch

    def choose(index, x):
        twice, thrice = scaled(x, 2), scaled(x, 3)
        return xf.lax.switch(index, [twice, thrice, twice], x)

    slopes = xf.jit(xf.vmap(xf.grad(choose, 1), (0, None)))(np.arange(3), 1.0)
    assert slopes.tolist() == [4, 6, 4] and traces == [2, 3]
