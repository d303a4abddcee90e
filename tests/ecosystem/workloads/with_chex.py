import chex
import jax
import jax.numpy as jnp

from workloads import data, raises

chex.set_n_cpu_devices(2)


@chex.dataclass
class Particle:
    position: chex.Array
    velocity: chex.Array


def _advance(p):
    chex.assert_equal_shape([p.position, p.velocity])
    chex.assert_type(p.position, float)
    return p.replace(position=p.position + 0.1 * p.velocity)


def dataclasses_and_assertions():
    start = Particle(position=jnp.asarray(data(2, 3)), velocity=jnp.ones((2, 3)))
    once = jax.jit(chex.assert_max_traces(_advance, 1))
    end = once(once(start))
    chex.assert_trees_all_close(once(start), jax.vmap(_advance)(start), jax.pmap(_advance)(start))
    chex.assert_tree_all_finite(end)
    chex.assert_tree_is_on_device(end, platform="cpu")
    chex.assert_numerical_grads(jnp.sin, (start.position,), order=2, atol=0.05)
    return [
        end,
        raises(AssertionError, once, jax.tree.map(lambda x: x[0], start)),
        raises(AssertionError, chex.assert_trees_all_close, start, end),
        raises(AssertionError, chex.assert_rank, end.position, 3),
    ]


def fakes():
    with chex.fake_pmap_and_jit():
        concrete = jax.jit(lambda x: x + 1 if x > 0 else x)(jnp.ones(()))
        return concrete, jax.pmap(lambda x: x / jax.lax.psum(x, "i"), "i")(jnp.arange(5.0))


def assertions_on_values_inside_jit():
    def logarithm(x):
        chex.assert_tree_all_finite(y := jnp.log(x))
        return y

    checked = chex.chexify(jax.jit(logarithm), async_check=False)
    return checked(jnp.arange(1.0, 3.0)), raises(AssertionError, checked, jnp.arange(2.0))
