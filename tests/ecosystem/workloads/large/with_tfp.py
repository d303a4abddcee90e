import jax
import jax.numpy as jnp
from tensorflow_probability.substrates import jax as tfp

from workloads import data

tfd, tfb = tfp.distributions, tfp.bijectors


def hamiltonian_monte_carlo_on_a_joint_model():
    model = tfd.JointDistributionSequential(
        [tfd.HalfNormal(1.0), lambda scale: tfd.Sample(tfd.StudentT(4.0, 0.0, scale), 10)]
    )
    inner = tfp.mcmc.HamiltonianMonteCarlo(lambda s: model.log_prob([s, data(10)]), 0.1, 3)
    kernel = tfp.mcmc.TransformedTransitionKernel(inner, tfb.Softplus())
    chain = lambda key: tfp.mcmc.sample_chain(
        8, jnp.ones(()), kernel=kernel, trace_fn=None, seed=key
    )
    return jax.jit(chain)(jax.random.key(0))


def a_gaussian_process():
    def evidence(length):
        kernel = tfp.math.psd_kernels.MaternThreeHalves(1.0, length)
        return tfd.GaussianProcess(kernel, data(6, 2), observation_noise_variance=0.1).log_prob(
            data(6)
        )

    return jax.jit(jax.value_and_grad(evidence))(0.7)
