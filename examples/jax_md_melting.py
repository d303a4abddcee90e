"""Heat a Lennard-Jones crystal with JAX MD, and follow it at constant energy.

Once the crystal melts, the atoms leave their sites, and the last column grows.

Needs: pip install jax-md
"""

import argparse
import itertools
from typing import Any

import xlafront.compat

xlafront.compat.install()  # Before anything imports jax.

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
from jax_md import energy, quantity, simulate, space  # noqa: E402

DENSITY, TIME_STEP, REPORT_EVERY = 0.8442, 0.004, 100
SPACING = (4 / DENSITY) ** (1 / 3)  # A face-centred cubic cell holds four atoms.


def crystal(cells: int) -> jax.Array:
    corners = jnp.array(list(itertools.product(range(cells), repeat=3)))
    basis = jnp.array([[0, 0, 0], [0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]])
    return SPACING * (corners[:, None] + basis + 0.25).reshape(-1, 3)


def run(cells: int, temperature: float, steps: int) -> None:
    sites, box = crystal(cells), cells * SPACING
    displacement, shift = space.periodic(box)
    lists, potential = energy.lennard_jones_neighbor_list(displacement, box)
    start, step = simulate.nve(potential, shift, TIME_STEP)

    @jax.jit
    def advance(state: Any, neighbours: Any, count: int) -> tuple[Any, Any]:
        def body(_: jax.Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            state = step(carry[0], neighbor=carry[1])
            return state, carry[1].update(state.position)

        return jax.lax.fori_loop(0, count, body, (state, neighbours))

    @jax.jit
    def measure(state: Any, neighbours: Any) -> tuple[jax.Array, ...]:
        motion = {"momentum": state.momentum, "mass": state.mass}
        total = potential(state.position, neighbor=neighbours) + quantity.kinetic_energy(**motion)
        distances = space.distance(jax.vmap(displacement)(state.position, sites))
        return quantity.temperature(**motion), total / len(sites), distances.mean()

    def report(done: int) -> None:
        print(f"{done:5}", *(f"{x:13.4f}" for x in measure(state, neighbours)))

    neighbours, spare = lists.allocate(sites), 0
    state = start(jax.random.key(0), sites, kT=temperature, neighbor=neighbours)
    print(" step   temperature   energy/atom  displacement")
    report(done := 0)
    while done < steps:
        count = min(REPORT_EVERY, steps - done)
        new_state, new_neighbours = advance(state, neighbours, count)
        if new_neighbours.did_buffer_overflow:  # Pairs were missed, so repeat with more room.
            spare += 8
            neighbours = lists.allocate(state.position, extra_capacity=spare)
            continue
        state, neighbours = new_state, new_neighbours
        report(done := done + count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=6, help="along each edge; at least 4")
    parser.add_argument("--temperature", type=float, default=3.0, help="at the start")
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args()
    if options.cells < 4:
        parser.error("With fewer than 4 cells, an atom would meet two images of its neighbour.")
    run(options.cells, options.temperature, options.steps)
