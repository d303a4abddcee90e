"""`jax.example_libraries.optimizers`, from which numpyro makes its own."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from xlafront import numpy as jnp, tree, tree_util


class Optimizer(NamedTuple):
    init_fn: Callable[[Any], Any]
    update_fn: Callable[[Any, Any, Any], Any]
    params_fn: Callable[[Any], Any]


@tree_util.register_pytree_node_class
class OptimizerState:
    """One state for each leaf of the parameters, and the structure of those."""

    def __init__(self, states: list[Any], treedef: Any) -> None:
        self.states, self.treedef = states, treedef

    def tree_flatten(self) -> tuple[list[Any], Any]:
        return self.states, self.treedef

    @classmethod
    def tree_unflatten(cls, treedef: Any, states: Any) -> "OptimizerState":
        return cls(list(states), treedef)


def optimizer(opt_maker: Callable[..., Any]) -> Callable[..., Optimizer]:
    """Decorator: from a maker of (init, update, get_params) for one array, to one for pytrees."""

    @functools.wraps(opt_maker)
    def make(*args: Any, **kwargs: Any) -> Optimizer:
        start, advance, read = opt_maker(*args, **kwargs)

        def init(params: Any) -> OptimizerState:
            leaves, treedef = tree.flatten(params)
            return OptimizerState(list(map(start, leaves)), treedef)

        def update(step: Any, grads: Any, state: OptimizerState) -> OptimizerState:
            pairs = zip(state.treedef.flatten_up_to(grads), state.states, strict=True)
            return OptimizerState([advance(step, *pair) for pair in pairs], state.treedef)

        return Optimizer(init, update, lambda s: s.treedef.unflatten(list(map(read, s.states))))

    return make


def _descent(step_size: Any, slots: int, direction: Callable[..., Any]) -> tuple[Any, ...]:
    """`direction(step, gradient, *slots)` gives what to subtract, per unit step, and new slots."""
    rate = step_size if callable(step_size) else lambda step: step_size

    def advance(step: Any, gradient: Any, state: Any) -> tuple[Any, ...]:
        change, *kept = direction(step, gradient, *state[1:])
        return state[0] - rate(step) * change, *kept

    return lambda x: (x, *[jnp.zeros_like(x) for _ in range(slots)]), advance, lambda s: s[0]


def _blend(old: Any, new: Any, decay: float) -> Any:
    return decay * old + (1 - decay) * new


@optimizer
def sgd(step_size: Any) -> Any:
    """Plain gradient descent."""
    return _descent(step_size, 0, lambda step, g: (g,))


@optimizer
def momentum(step_size: Any, mass: float) -> Any:
    """Gradient descent with heavy-ball momentum."""
    return _descent(step_size, 1, lambda step, g, speed: (mass * speed + g,) * 2)


@optimizer
def adagrad(step_size: Any, momentum: float = 0.9) -> Any:
    """Adagrad, with a moving average of its steps."""

    def direction(step: Any, g: Any, total: Any, average: Any) -> Any:
        total = total + g * g
        average = _blend(average, g * jnp.where(total > 0, total**-0.5, 0), momentum)
        return average, total, average

    return _descent(step_size, 2, direction)


@optimizer
def rmsprop(step_size: Any, gamma: float = 0.9, eps: float = 1e-8) -> Any:
    """RMSProp."""
    return rmsprop_momentum.__wrapped__(step_size, gamma, eps, 0)  # type: ignore[attr-defined]


@optimizer
def rmsprop_momentum(
    step_size: Any, gamma: float = 0.9, eps: float = 1e-8, momentum: float = 0.9
) -> Any:
    """RMSProp with momentum, which accumulates whole steps."""
    rate = step_size if callable(step_size) else lambda step: step_size

    def direction(step: Any, g: Any, power: Any, speed: Any) -> Any:
        power = _blend(power, g * g, gamma)
        speed = momentum * speed + rate(step) * g / jnp.sqrt(power + eps)
        return speed, power, speed

    return _descent(1, 2, direction)


@optimizer
def adam(step_size: Any, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8) -> Any:
    """Adam."""

    def direction(step: Any, g: Any, mean: Any, power: Any) -> Any:
        mean, power = _blend(mean, g, b1), _blend(power, g * g, b2)
        unbiased = lambda x, decay: x / (1 - jnp.asarray(decay, x.dtype) ** (step + 1))
        return unbiased(mean, b1) / (jnp.sqrt(unbiased(power, b2)) + eps), mean, power

    return _descent(step_size, 2, direction)
