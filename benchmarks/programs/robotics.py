"""Kinematics, dynamics, control and perception."""

import dataclasses
from typing import Any

import numpy as np

from programs.timing import Work, normal, program_row


def inverse_kinematics(xf: Any) -> Work:
    xnp = xf.numpy

    def hand(angles: Any) -> Any:
        pose = xnp.eye(4)
        for joint, angle in enumerate(angles):
            c, s, twist = xnp.cos(angle), xnp.sin(angle), (-1.0) ** joint
            pose @= xnp.array(
                [
                    [c, 0, s * twist, 0.1 * c],
                    [s, 0, -c * twist, 0.1 * s],
                    [0, twist, 0, 0.2],
                    [0, 0, 0, 1],
                ]
            )
        return pose[:3, 3]

    @xf.jit
    def improve(angles: Any, goal: Any, damping: float) -> Any:
        J = xf.jacfwd(hand)(angles)
        return angles + J.T @ xnp.linalg.solve(J @ J.T + damping * xnp.eye(3), goal - hand(angles))

    def work() -> Any:
        angles = xnp.full(7, 0.5)
        for t in np.linspace(0, 1, 100):
            angles = improve(angles, np.array([0.4, 0.3 * t, 0.3]), 0.05)
        return angles

    return work


def regulator(xf: Any) -> Work:
    """Time-varying LQR: gains from a backward Riccati pass, then a rollout."""
    xnp = xf.numpy
    dynamics = xf.device_put((np.eye(12) + 0.03 * normal(200, 12, 12), 0.1 * normal(200, 12, 4)))

    @xf.jit
    def plan(dynamics: Any, start: Any) -> Any:
        def backward(P: Any, model: Any) -> Any:
            A, B = model
            K = xnp.linalg.solve(0.1 * xnp.eye(4) + B.T @ P @ B, B.T @ P @ A)
            P = xnp.eye(12) + A.T @ P @ (A - B @ K)
            return (P + P.T) / 2, K

        def forward(x: Any, step: Any) -> Any:
            (A, B), K = step
            return A @ x - B @ (K @ x), -K @ x

        gains = xf.lax.scan(backward, xnp.eye(12), dynamics, reverse=True)[1]
        return xf.lax.scan(forward, start, (dynamics, gains))[1]

    return lambda: plan(dynamics, np.ones(12, np.float32))


def sampled_control(xf: Any) -> Work:
    """Model-predictive control of a car, by weighting 512 noisy plans."""
    xnp = xf.numpy
    obstacles = 2 + normal(6, 2)

    def drive(state: Any, control: Any) -> Any:
        heading, speed = state[2:]
        rates = [speed * xnp.cos(heading), speed * xnp.sin(heading), speed * control[0], control[1]]
        state = state + 0.1 * xnp.array(rates)
        clearance = xnp.linalg.norm(obstacles - state[:2], axis=1).min()
        return state, xnp.sum((state[:2] - 4) ** 2) + 10 * xnp.exp(-4 * clearance)

    @xf.jit
    def replan(state: Any, plan: Any, key: Any) -> Any:
        plans = xnp.clip(plan + 0.5 * xf.random.normal(key, (512, *plan.shape)), -1, 1)
        costs = xf.vmap(lambda plan: xf.lax.scan(drive, state, plan)[1].mean())(plans)
        plan = xnp.tensordot(xf.nn.softmax(-costs), plans, 1)
        return drive(state, plan[0])[0], xnp.roll(plan, -1, axis=0)

    def work() -> Any:
        state, plan = xnp.zeros(4), xnp.zeros((30, 2))
        for key in xf.random.split(xf.random.key(0), 10):
            state, plan = replan(state, plan, key)
        return state, plan

    return work


def pendulum_chain(xf: Any) -> Work:
    """Three links, with equations of motion derived from the Lagrangian."""
    xnp = xf.numpy

    @xf.tree_util.register_dataclass
    @dataclasses.dataclass
    class State:
        angles: Any
        rates: Any

    def lagrangian(angles: Any, rates: Any) -> Any:
        place = lambda q: xnp.cumsum(xnp.stack([xnp.sin(q), -xnp.cos(q)]), axis=1)
        position, velocity = xf.jvp(place, (angles,), (rates,))
        return xnp.sum(velocity**2) / 2 - 9.81 * position[1].sum()

    def step(state: State, _: None) -> tuple[State, Any]:
        q, v = state.angles, state.rates
        mass = xf.hessian(lagrangian, 1)(q, v)
        force = xf.grad(lagrangian)(q, v) - xf.jacfwd(xf.grad(lagrangian, 1))(q, v) @ v
        v = v + 0.002 * xnp.linalg.solve(mass, force)
        return State(q + 0.002 * v, v), q

    simulate = xf.jit(lambda state: xf.lax.scan(step, state, length=1000))
    start = xf.device_put(State(np.float32([0.4, 0.2, -0.1]), np.zeros(3, np.float32)))
    return lambda: simulate(start)


def align_clouds(xf: Any) -> Work:
    """Iterative closest points."""
    xnp = xf.numpy
    fixed = normal(800, 3) * np.float32([3, 2, 1])
    turn = np.float32([[0.995, -0.0998, 0], [0.0998, 0.995, 0], [0, 0, 1]])
    fixed, start = xf.device_put((fixed, fixed[:600] @ turn + 0.1))

    @xf.jit
    def improve(moving: Any, fixed: Any) -> Any:
        distances = xnp.linalg.norm(moving[:, None] - fixed[None], axis=-1)
        partners = fixed[xnp.argmin(distances, axis=1)]
        centred = moving - moving.mean(0)
        u, _, vt = xnp.linalg.svd(centred.T @ (partners - partners.mean(0)))
        return centred @ u @ vt + partners.mean(0)

    def work() -> Any:
        moving = start
        for _ in range(8):
            moving = improve(moving, fixed)
        return moving

    return work


ROWS = [
    program_row("Robotics: inverse kinematics along a path", inverse_kinematics),
    program_row("Robotics: a linear-quadratic regulator", regulator),
    program_row("Robotics: control by sampling plans", sampled_control),
    program_row("Robotics: dynamics from a Lagrangian", pendulum_chain),
    program_row("Robotics: aligning point clouds", align_clouds),
]
