import blackjax
import jax
import jax.numpy as jnp

from workloads import data

jax.config.update("jax_enable_x64", True)
X, Y = data(20, 2, dtype=float), data(20, dtype=float)


def _log_density(p):
    likelihood = jax.scipy.stats.norm.logpdf(Y, X @ p["w"], jnp.exp(p["log_scale"])).sum()
    return likelihood - (p["w"] ** 2).sum() / 2


def nuts_after_warm_up():
    warm_up = blackjax.window_adaptation(blackjax.nuts, _log_density)
    start = {"w": jnp.zeros(2), "log_scale": 0.0}
    (state, tuned), _ = warm_up.run(jax.random.key(0), start, num_steps=25)
    kernel = blackjax.nuts(_log_density, **tuned)

    def step(state, key):
        state, info = kernel.step(key, state)
        return state, (state.position, info.num_integration_steps)

    return tuned, jax.lax.scan(step, state, jax.random.split(jax.random.key(1), 10))[1]
