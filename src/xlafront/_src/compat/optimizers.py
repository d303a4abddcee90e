"""`jax.example_libraries.optimizers`, from which numpyro makes its own."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from xlafront import numpy as jnp, tree, tree_util
from xlafront._src.compat.schedules import make_schedule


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
    rate = make_schedule(step_size)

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
def nesterov(step_size: Any, mass: float) -> Any:
    """Gradient descent with Nesterov's momentum."""

    def direction(step: Any, g: Any, speed: Any) -> Any:
        speed = mass * speed + g
        return mass * speed + g, speed

    return _descent(step_size, 1, direction)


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
    rate = make_schedule(step_size)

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


@optimizer
def adamax(step_size: Any, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8) -> Any:
    """Adam with a decaying maximum in place of the second moment."""

    def direction(step: Any, g: Any, mean: Any, peak: Any) -> Any:
        mean, peak = _blend(mean, g, b1), jnp.maximum(b2 * peak, abs(g))
        bias = 1 - jnp.asarray(b1, mean.dtype) ** (step + 1)
        return mean / bias / (peak + eps), mean, peak

    return _descent(step_size, 2, direction)


@optimizer
def sm3(step_size: Any, momentum: float = 0.9) -> Any:
    """Adagrad that keeps only a bound on its sums for each row, column and so on."""

    def largest_by_axis(sums: Any) -> list[Any]:
        axes = range(sums.ndim)
        return [sums.max([a for a in axes if a != kept], keepdims=True) for kept in axes] or [sums]

    def direction(step: Any, g: Any, average: Any, bounds: list[Any]) -> Any:
        sums = functools.reduce(jnp.minimum, bounds) + g * g
        average = _blend(average, g * jnp.where(sums > 0, sums**-0.5, 0), momentum)
        return average, average, largest_by_axis(sums)

    start, advance, read = _descent(step_size, 1, direction)
    return lambda x: (*start(x), largest_by_axis(jnp.zeros_like(x))), advance, read


def l2_norm(tree: Any) -> Any:
    """The Euclidean norm of all leaves together."""
    return jnp.sqrt(sum(jnp.vdot(x, x) for x in tree_util.tree_leaves(tree)))


def clip_grads(grad_tree: Any, max_norm: Any) -> Any:
    """Shrink a pytree as a whole, if its `l2_norm` is above `max_norm`."""
    norm = l2_norm(grad_tree)
    return tree.map(lambda g: jnp.where(norm < max_norm, g, g * (max_norm / norm)), grad_tree)


class JoinPoint:
    """Makes a leaf of the state that belongs to one parameter."""

    def __init__(self, subtree: Any) -> None:
        self.subtree = subtree


def unpack_optimizer_state(opt_state: OptimizerState) -> Any:
    """A pytree like the parameters, of `JoinPoint`s."""
    return opt_state.treedef.unflatten(list(map(JoinPoint, opt_state.states)))


def pack_optimizer_state(marked_pytree: Any) -> OptimizerState:
    """The inverse of `unpack_optimizer_state`."""
    points, treedef = tree.flatten(marked_pytree)
    return OptimizerState([point.subtree for point in points], treedef)
