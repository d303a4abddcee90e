import distrax
import jax
import jax.numpy as jnp

from workloads import data


def a_spline_flow():
    def log_likelihood(weights, x):
        spline = lambda p: distrax.RationalQuadraticSpline(p, -4.0, 4.0)
        conditioner = lambda x: (x @ weights).reshape(*x.shape, 10)
        layer = distrax.MaskedCoupling(jnp.array([True, False]), conditioner, spline)
        base = distrax.MultivariateNormalDiag(jnp.zeros(2), jnp.ones(2))
        return distrax.Transformed(base, distrax.Inverse(layer)).log_prob(x).mean()

    return jax.jit(jax.value_and_grad(log_likelihood))(0.3 * data(2, 20), data(8, 2))


def a_bijector_whose_inverse_comes_from_its_jaxpr():
    bijector = distrax.Lambda(lambda x: jnp.tanh(0.5 * x) + 1)
    squashed = distrax.Transformed(distrax.Normal(0.0, 1.0), bijector)
    sample = squashed.sample(seed=jax.random.key(0), sample_shape=5)
    return sample, squashed.log_prob(sample)


def divergences():
    p, q = distrax.Categorical(data(3, 4)), distrax.Categorical(data(4))
    return p.kl_divergence(q), distrax.Beta(2.0, 3.0).kl_divergence(distrax.Beta(1.0, 1.0))
