import folx
import jax
import jax.numpy as jnp

from workloads import data

jax.config.update("jax_enable_x64", True)


def _log_amplitude(electrons):
    features = jnp.tanh(electrons @ data(3, 5, dtype=float))
    orbitals = (features + features.mean(0)) @ data(5, 4, dtype=float)
    envelope = jnp.exp(-jnp.linalg.norm(electrons, axis=-1, keepdims=True))
    return jnp.linalg.slogdet(orbitals * envelope)[1]


def forward_laplacians_dense_and_sparse():
    results = []
    for sparsity in 0, 6:
        laplacian = folx.forward_laplacian(_log_amplitude, sparsity_threshold=sparsity)
        found = jax.jit(laplacian)(data(4, 3, dtype=float))
        results.append((found.x, found.jacobian.dense_array, found.laplacian))
    return results
