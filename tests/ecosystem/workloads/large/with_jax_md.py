import jax
import numpy as np
from jax_md import energy, minimize, quantity, simulate, space

from workloads import data

BOX = 7.2
SITES = 1.2 * np.indices((6, 6), np.float32).reshape(2, -1).T + 0.03 * data(36, 2)
DISPLACEMENT, SHIFT = space.periodic(BOX)


def thermostat_with_neighbour_lists():
    lists, potential = energy.lennard_jones_neighbor_list(
        DISPLACEMENT, BOX, r_onset=1.5, r_cutoff=1.8
    )
    neighbours = lists.allocate(SITES % BOX)
    init, advance = simulate.nvt_nose_hoover(potential, SHIFT, dt=2e-3, kT=0.3)
    state = init(jax.random.key(0), SITES % BOX, neighbor=neighbours)

    def step(_, carry):
        state, neighbours = carry
        state = advance(state, neighbor=neighbours)
        return state, neighbours.update(state.position)

    state, neighbours = jax.lax.fori_loop(0, 20, step, (state, neighbours))
    temperature = quantity.temperature(momentum=state.momentum, mass=state.mass)
    return state.position, temperature, neighbours.did_buffer_overflow


def gradient_through_a_relaxation():
    def relaxed_energy(diameter):
        potential = energy.soft_sphere_pair(DISPLACEMENT, sigma=diameter)
        init, advance = minimize.fire_descent(potential, SHIFT)
        state, _ = jax.lax.scan(lambda s, _: (advance(s), None), init(SITES), length=5)
        return potential(state.position)

    return jax.jit(jax.value_and_grad(relaxed_energy))(1.3)
