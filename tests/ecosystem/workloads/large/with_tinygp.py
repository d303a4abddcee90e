import jax
import jax.numpy as jnp
from tinygp import GaussianProcess, kernels

from workloads import data

jax.config.update("jax_enable_x64", True)
TIMES, Y = jnp.sort(data(20, 1, dtype=float)[:, 0]), data(20, dtype=float)


def dense_and_quasiseparable_processes():
    def evidence(kind, scale):
        process = GaussianProcess(1.5 * kind(scale=scale), TIMES, diag=0.1)
        conditioned = process.condition(Y, jnp.linspace(-1, 1, 4))
        return conditioned.log_probability, (conditioned.gp.mean, conditioned.gp.variance)

    slope = jax.jit(jax.value_and_grad(evidence, 1, has_aux=True), static_argnums=0)
    return slope(kernels.Matern32, 0.7), slope(kernels.quasisep.Matern32, 0.7)
