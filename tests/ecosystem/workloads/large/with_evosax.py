import jax
import jax.numpy as jnp
from evosax.algorithms import Open_ES, Sep_CMA_ES


def _optimize(strategy):
    params = strategy.default_params

    def generation(state, key):
        population, state = strategy.ask(key, state, params)
        fitness = ((population - jnp.arange(3)) ** 2).sum(1)
        return strategy.tell(key, population, fitness, state, params)[0], fitness.min()

    start = strategy.init(jax.random.key(0), jnp.zeros(3), params)
    end, best = jax.lax.scan(generation, start, jax.random.split(jax.random.key(1), 6))
    return end.mean, best


def evolution_strategies():
    return [
        _optimize(kind(population_size=8, solution=jnp.zeros(3))) for kind in (Open_ES, Sep_CMA_ES)
    ]
