import jax
import jax.numpy as jnp
import jax_cosmo

jax.config.update("jax_enable_x64", True)


def slopes_of_distance_and_power():
    def observables(dark_matter):
        universe, a = jax_cosmo.Planck15(Omega_c=dark_matter), jnp.array([0.5, 0.8])
        power = jax_cosmo.power.linear_matter_power(universe, jnp.array([0.01, 0.1]))
        return jax_cosmo.background.radial_comoving_distance(universe, a), power

    return jax.jit(lambda x: jax.jvp(observables, (x,), (1.0,)))(0.26)
