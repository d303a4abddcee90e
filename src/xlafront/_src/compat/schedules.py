"""The step sizes of `jax.example_libraries.optimizers`, as functions of the step's number."""

from collections.abc import Callable
from typing import Any

from xlafront import numpy as jnp
from xlafront.typing import ArrayLike

Schedule = Callable[[Any], Any]


def constant(step_size: ArrayLike) -> Schedule:
    return lambda step: step_size


def exponential_decay(step_size: float, decay_steps: int, decay_rate: float) -> Schedule:
    return lambda step: step_size * decay_rate ** (step / decay_steps)


def inverse_time_decay(
    step_size: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Schedule:
    def schedule(step: Any) -> Any:
        periods = step / decay_steps
        return step_size / (1 + decay_rate * (jnp.floor(periods) if staircase else periods))

    return schedule


def polynomial_decay(
    step_size: float, decay_steps: int, final_step_size: float, power: float = 1.0
) -> Schedule:
    def schedule(step: Any) -> Any:
        remaining = 1 - jnp.minimum(step, decay_steps) / decay_steps
        return final_step_size + (step_size - final_step_size) * remaining**power

    return schedule


def piecewise_constant(boundaries: Any, values: Any) -> Schedule:
    """`values[k]` up to and including the step `boundaries[k]`, and the last value after those."""
    ends, sizes = jnp.array(boundaries), jnp.array(values)
    if ends.ndim != 1 or sizes.shape != (ends.size + 1,):
        raise ValueError(
            "piecewise_constant takes a sequence of boundaries and one with a value more, but got "
            f"the shapes {ends.shape} and {sizes.shape}."
        )
    return lambda step: sizes[(ends < step).sum()]


def make_schedule(scalar_or_schedule: ArrayLike | Schedule) -> Schedule:
    if callable(scalar_or_schedule):
        return scalar_or_schedule
    if jnp.ndim(scalar_or_schedule):
        raise TypeError(f"A step size is a scalar or a function, got {scalar_or_schedule!r:.60}.")
    return constant(scalar_or_schedule)
