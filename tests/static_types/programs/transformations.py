"""What checkers must say of transformed functions. It also runs."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple, assert_type

import numpy as np

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import Array, lax

x = xnp.ones(3)
Params = dict[str, Array]
params: Params = {"w": x}


class State(NamedTuple):
    total: Array
    steps: Array


def summed(x: Array, scale: float = 1.0) -> State:
    return State(scale * x.sum(), xnp.int32(1))


def loss(params: Params, x: Array) -> Array:
    return params["w"] @ x


def loss_and_state(params: Params) -> tuple[Array, State]:
    return params["w"].sum(), summed(x)


# A transformed function keeps its parameters and its result.
assert_type(xf.jit(summed)(x, scale=2.0), State)
assert_type(xf.jit(summed, static_argnames="scale")(x, 2.0), State)
assert_type(xf.jit(summed).lower(x).as_text(), str)
assert_type(xf.vmap(summed)(x), State)
assert_type(xf.checkpoint(summed)(x), State)
assert_type(xf.jit(xf.vmap(xf.remat(summed)))(x), State)
assert_type(xf.jit(partial(summed, scale=2.0))(x), State)
assert_type(xf.vmap(xnp.where)(x > 0, x, x), Array)


@xf.jit(static_argnames="count")
def head(x: Array, count: int) -> Array:
    return x[:count]


@partial(xf.jit, static_argnums=1)
def tail(x: Array, count: int) -> Array:
    return x[count:]


@xf.checkpoint(policy=xf.checkpoint_policies.dots_saveable)
def layer(x: Array) -> Array:
    return xnp.tanh(x)


@partial(xf.vmap, in_axes=(0, None))
def shifted(x: Array, by: float) -> Array:
    return x + by


assert_type(head(x, count=2), Array)
assert_type(layer(x), Array)
print(tail(x, 1).sum(), shifted(x, 1.0).sum())


@xf.tree_util.register_dataclass
@dataclasses.dataclass
class Model:
    weights: Array

    @xf.jit
    def __call__(self, x: Array) -> Array:
        return self.weights @ x

    @xf.jit
    def state(self, scale: float) -> State:
        return summed(self.weights, scale)

    @staticmethod
    @xf.jit
    def doubled(x: Array) -> Array:
        return 2 * x

    @xf.checkpoint
    def scaled(self, by: float) -> Array:
        return by * self.weights


assert_type(Model(x).scaled(2.0), Array)
assert_type(Model(x).doubled(x), Array)
assert_type(Model(x)(x), Array)
assert_type(Model.state(Model(x), 2.0), State)
assert_type(Model(x).state(2.0), State)


# Custom rules.
@xf.custom_jvp
def rounded(x: Array) -> Array:
    return xnp.round(x)


@rounded.defjvp
def rounded_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return rounded(*primals), tangents[0]


@xf.custom_vjp
def clipped(x: Array) -> Array:
    return x


@partial(xf.custom_vjp, nondiff_argnums=(0,))
def scaled(by: float, x: Array) -> Array:
    return x


clipped.defvjp(lambda x: (x, None), lambda _, ct: (ct.clip(-1, 1),))
scaled.defvjp(lambda by, x: (x, None), lambda by, _, ct: (by * ct,))
assert_type(rounded(x), Array)
assert_type(rounded_jvp((x,), (x,)), tuple[Array, Array])
assert_type(clipped(x), Array)
print(scaled(2.0, x).sum())


# A gradient has the type of the parameter.
def cube(x: float) -> float:
    return x**3


assert_type(xf.grad(loss)(params, np.ones(3)), Params)
assert_type(xf.jit(xf.value_and_grad(loss))(params, x), tuple[Array, Params])
assert_type(xf.grad(loss_and_state, has_aux=True)(params), tuple[Params, State])
assert_type(
    xf.value_and_grad(loss_and_state, has_aux=True)(params), tuple[tuple[Array, State], Params]
)
assert_type(xf.grad(loss, argnums=1)(params, x), Any)
print(xf.grad(xf.grad(cube))(2.0).dtype, xf.grad(lambda model: model(x))(Model(x)).weights)
print(xf.grad(lambda x: x.sum())(x).shape, xf.grad(xnp.sum)(x).shape)
assert_type(xf.jvp(summed, (x,), (x,)), tuple[State, State])
value, pull = xf.vjp(loss, params, x)
assert_type(value, Array)
params_bar, x_bar = pull(1.0)


# Loops and branches. A Python number that goes in comes out as an array.
def step(state: State, item: Array) -> tuple[State, Params]:
    return State(state.total + item, state.steps + 1), {"w": item}


def add(total: Array, item: Array) -> tuple[Array, Array]:
    return total + item, total


def count(carry: tuple[Array, Array]) -> tuple[Array, Array]:
    return carry[0] + 1, carry[1] * 2


assert_type(lax.scan(step, summed(x), x), tuple[State, Params])
assert_type(lax.scan(add, 0.0, x), tuple[Array, Array])
assert_type(lax.fori_loop(0, 3, lambda i, total: total + i, 0), Array)
assert_type(lax.while_loop(lambda carry: carry[0] < 3, count, (0, x)), tuple[Array, Array])
assert_type(lax.while_loop(lambda n: n < 3, lambda n: n + 1, 0), Array)
assert_type(lax.map(summed, x), State)
assert_type(lax.cond(x[0] > 0, summed, summed, x), State)
assert_type(lax.switch(1, [layer, xnp.sin], x), Array)
print(lax.cond(True, lambda: 0.0, lambda: x[0]).dtype)
print(lax.scan(lambda c, item: ((c[0] + 1, c[1] + item), None), (0, x), x)[0][0].dtype)

with xf.debug_nans(False), xf.named_scope("block"):
    xf.debug.print("{}", x)
device: xf.Device = xf.devices()[0]
treedef: xf.tree_util.PyTreeDef = xf.tree.structure(params)
spec: xf.P = xf.P("rows")


def add_states(a: State, b: State) -> State:
    return State(a.total + b.total, a.steps + b.steps)


zero = State(xnp.float32(0), xnp.float32(0))
assert_type(lax.reduce(np.ones(3), 0.0, lambda a, b: a + b, (0,)), Array)
assert_type(lax.reduce(State(x, x), zero, add_states, (0,)), State)
assert_type(lax.reduce_window(x, -np.inf, lax.max, (2,)), Array)
assert_type(lax.reduce_window(State(x, x), zero, add_states, (2,)), State)
