# ruff: noqa: F722
import jax
import jax.numpy as jnp
from beartype import beartype
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree, TypeCheckError, jaxtyped

from workloads import data, raises


@jaxtyped(typechecker=beartype)
def _noisy_layer(
    params: PyTree[Float[Array, "n m"]],
    x: Float[ArrayLike, " m"],
    key: PRNGKeyArray,
) -> Float[Array, " n"]:
    return (params["a"] + params["b"]) @ x + jax.random.normal(key, params["a"].shape[:1])


def checked_shapes():
    params, key = {"a": jnp.asarray(data(3, 4)), "b": jnp.ones((3, 4))}, jax.random.key(0)
    batched = jax.jit(jax.vmap(_noisy_layer, (None, 0, 0)))
    return [
        _noisy_layer(params, data(4), jax.random.PRNGKey(0)),
        batched(params, data(5, 4), jax.random.split(key, 5)),
        raises(TypeCheckError, jax.jit(_noisy_layer), params, data(5), key),
        raises(TypeCheckError, _noisy_layer, params, jnp.arange(4), key),
        raises(TypeCheckError, _noisy_layer, params, data(4), jnp.ones(2)),
    ]
