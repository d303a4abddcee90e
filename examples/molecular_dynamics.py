"""Melt a Lennard-Jones crystal, and differentiate the whole trajectory within a memory budget.

Units are reduced: a particle's mass, its diameter and the depth of the potential are all 1.
Needs: pip install 'xlafront[examples]'
"""

import argparse
import functools
import math
from typing import Any, NamedTuple

import numpy as np

import xlafront as xf
import xlafront.numpy as xnp

DENSITY, CUTOFF, SKIN, MAX_NEIGHBOURS, DT = 0.8, 2.5, 0.4, 112, 0.004


class Neighbours(NamedTuple):
    """Per particle, those within `CUTOFF + SKIN` at `origin`, padded with some from further off."""

    indices: Any
    origin: Any


class State(NamedTuple):
    position: Any
    velocity: Any
    force: Any
    neighbours: Neighbours


def box_side(position: Any) -> float:
    return math.cbrt(len(position) / DENSITY)


def squared_distances(position: Any, others: Any) -> Any:
    """To the nearest periodic image of each of `others`."""
    side, offset = box_side(position), position[:, None] - others
    return xnp.sum((offset - side * xnp.round(offset / side)) ** 2, axis=-1)


def find_neighbours(position: Any) -> Neighbours:
    position = xf.lax.stop_gradient(position)
    squared = squared_distances(position, position)
    most = xnp.sum(squared < (CUTOFF + SKIN) ** 2, axis=1).max() - 1
    xf.debug.check(most <= MAX_NEIGHBOURS, "MAX_NEIGHBOURS must be at least {}", most)
    nearest = xf.lax.top_k(-squared, min(MAX_NEIGHBOURS + 1, len(position)))[1]
    return Neighbours(nearest[:, 1:], position)  # The nearest of all is the particle itself.


def potential(position: Any, neighbours: Neighbours) -> Any:
    """Lennard-Jones, faded out before the cutoff so that the force has no jump."""
    squared = squared_distances(position, position[neighbours.indices])
    s = xnp.clip((CUTOFF**2 - squared) / (CUTOFF**2 - 2.0**2), 0, 1)
    return xnp.sum(4 * (squared**-6 - squared**-3) * s * s * (3 - 2 * s)) / 2


def crystal(cells: int, temperature: Any) -> State:
    """A face-centred cubic lattice, with random velocities and no drift."""
    corners = np.indices((cells,) * 3).reshape(3, -1, 1).T
    sites = (corners + np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])[:, None] / 2) / cells
    sites = xnp.asarray(sites.reshape(-1, 3))
    position = sites * box_side(sites)
    velocity = xf.nn.standardize(xf.random.normal(xf.random.key(0), position.shape), axis=0)
    neighbours = find_neighbours(position)
    force = -xf.grad(potential)(position, neighbours)
    return State(position, velocity * xnp.sqrt(temperature), force, neighbours)


def step(state: State, _: None) -> tuple[State, Any]:
    """Velocity Verlet. Also gives the kinetic and the potential energy per particle."""
    velocity = state.velocity + DT / 2 * state.force
    position = state.position + DT * velocity
    moved = xnp.sum((position - state.neighbours.origin) ** 2, axis=-1).max() > (SKIN / 2) ** 2
    neighbours = xf.lax.cond(moved, lambda: find_neighbours(position), lambda: state.neighbours)
    energy, slope = xf.value_and_grad(potential)(position, neighbours)
    velocity -= DT / 2 * slope
    energies = xnp.stack([xnp.sum(velocity**2) / 2, energy]) / len(position)
    return State(position, velocity, -slope, neighbours), energies


def simulate(initial: Any, cells: int, steps: int) -> tuple[Any, Any]:
    """The mean temperature over the second half, and the last state with all the energies."""
    state, energies = xf.lax.scan(step, crystal(cells, initial), length=steps)
    return energies[steps // 2 :, 0].mean() * 2 / 3, (state, energies)


def compile_with_slope(cells: int, steps: int, budget: int | None) -> Any:
    run: Any = functools.partial(simulate, cells=cells, steps=steps)
    run = run if budget is None else xf.checkpoint(run, memory_budget=budget)
    return xf.jit(xf.value_and_grad(run, has_aux=True)).lower(1.0).compile()


def plot(path: str, energies: Any, position: Any, sweep: list[Any]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((13, 3.8), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    curves = np.column_stack([energies, energies.sum(1)])
    left.plot(DT * np.arange(1, len(curves) + 1), curves, label=["kinetic", "potential", "total"])
    left.set(title="Energy per particle", xlabel="time")
    left.legend(loc=(0.7, 0.53))
    distances = np.sqrt(squared_distances(position, position))
    counts, edges = np.histogram(distances, 50, (0.5, box_side(position) / 2))
    in_a_gas = len(position) * DENSITY * np.diff(4 / 3 * np.pi * edges**3)
    middle.stairs(counts / in_a_gas, edges)
    middle.set(title="Pair correlation at the end", xlabel="distance")
    for x, y, slope in sweep:
        right.plot([x - 0.2, x + 0.2], [y - 0.2 * slope, y + 0.2 * slope], "C1", x, y, "C0o")
    right.set(title="Mean temperature, with slopes from grad", xlabel="initial temperature")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=4, help="there are 4 * cells**3 particles")
    parser.add_argument("--steps", type=int, default=250)
    parser.add_argument("--budget", type=float, default=20, help="for residuals, in MB")
    parser.add_argument("--plot", default="molecular_dynamics.png")
    options = parser.parse_args()
    if options.cells < 3 or options.steps < 1:
        parser.error("it needs a step, and 3 cells for the box to be twice the cutoff")
    try:
        run = compile_with_slope(options.cells, options.steps, int(options.budget * 1e6))
    except ValueError as error:
        parser.error(str(error))
    plain = compile_with_slope(options.cells, options.steps, None)
    used, unbounded = (x.memory_analysis().temp_size_in_bytes / 1e6 for x in (run, plain))
    print(f"the gradient takes {used:.1f} MB, against {unbounded:.1f} MB without a budget")
    sweep = []
    for initial in 1.0, 1.5, 2.0, 2.5, 3.0:
        (mean, (state, energies)), slope = run(initial)
        spread = xnp.ptp(energies.sum(1))
        print(f"from {initial}: mean {mean:.4f}, slope {slope:.4f}, energy within {spread:.1e}")
        sweep.append((initial, mean, slope))
    plot(options.plot, energies, state.position, sweep)
    print(f"wrote {options.plot}")


if __name__ == "__main__":
    main()
