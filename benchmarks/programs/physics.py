"""Partial differential equations and quantum circuits."""

from typing import Any

import numpy as np

from programs.timing import Work, normal, program_row, uniform


def heated_plate(xf: Any) -> Work:
    start = xf.device_put(uniform(200, 200))

    def step(_: Any, u: Any) -> Any:
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u = u.at[1:-1, 1:-1].add(0.2 * (around - 4 * u[1:-1, 1:-1]))
        return u.at[0].set(1).at[-1].set(0).at[:, 0].set(u[:, 1]).at[:, -1].set(u[:, -2])

    evolve = xf.jit(lambda u, steps: xf.lax.fori_loop(0, steps, step, u))
    return lambda: evolve(start, 100)


def vortices(xf: Any) -> Work:
    """Two-dimensional flow by a spectral method and the midpoint rule."""
    xnp, fft, start = xf.numpy, xf.numpy.fft, xf.device_put(normal(96, 96))

    @xf.jit
    def evolve(vorticity: Any) -> Any:
        kx, ky = fft.fftfreq(96, 1 / 96)[:, None], fft.rfftfreq(96, 1 / 96)
        k2 = kx**2 + ky**2

        def rate(w: Any) -> Any:
            stream = w / k2.at[0, 0].set(1)
            u, v, wx, wy = (fft.irfft2(1j * f) for f in (ky * stream, -kx * stream, kx * w, ky * w))
            return -fft.rfft2(u * wx + v * wy) * (k2 < 32**2) - 1e-3 * k2 * w

        step = lambda w, _: (w + 0.01 * rate(w + 0.005 * rate(w)), None)
        return fft.irfft2(xf.lax.scan(step, fft.rfft2(vorticity), length=20)[0])

    return lambda: xnp.var(evolve(start), axis=0)


def lattice_flow(xf: Any) -> Work:
    """Lattice Boltzmann flow past a cylinder, stepped from Python."""
    xnp = xf.numpy
    links = np.array([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)])
    weights = np.outer([1, 4, 1], [1, 4, 1]).ravel() / 36
    solid = np.hypot(*(np.indices((160, 64)) - np.array([40, 30])[:, None, None])) < 8
    start = xf.device_put(np.tile(weights * (1 + 0.15 * links[:, 0]), (160, 64, 1)))

    @xf.jit
    def step(f: Any) -> Any:
        density = f.sum(-1, keepdims=True)
        velocity = f @ links / density
        along, speed2 = velocity @ links.T, (velocity**2).sum(-1, keepdims=True)
        calm = density * weights * (1 + 3 * along + 4.5 * along**2 - 1.5 * speed2)
        f = xnp.where(solid[..., None], f[..., ::-1], f + 1.5 * (calm - f))
        return xnp.stack([xnp.roll(f[..., i], link, (0, 1)) for i, link in enumerate(links)], -1)

    def work() -> Any:
        f = start
        for _ in range(30):
            f = step(f)
        return f

    return work


def membrane(xf: Any) -> Work:
    """Conjugate gradients without a matrix, differentiated with respect to the stiffness."""
    xnp, cg = xf.numpy, xf.scipy.sparse.linalg.cg
    stiffness, load = xf.device_put((0.05 + 0.1 * uniform(96, 96), normal(96, 96)))

    def compliance(stiffness: Any, load: Any) -> Any:
        def force(u: Any) -> Any:
            p = xnp.pad(u, 1)
            return (4 + stiffness) * u - p[2:, 1:-1] - p[:-2, 1:-1] - p[1:-1, 2:] - p[1:-1, :-2]

        return xnp.vdot(load, cg(force, load, maxiter=100)[0])

    slope = xf.jit(xf.grad(compliance))
    return lambda: slope(stiffness, load)


def informed_network(xf: Any) -> Work:
    """The gradient of a network's residual in Poisson's equation."""
    xnp = xf.numpy
    layers = [(normal(m, n) / m**0.5, 0.1 * normal(n)) for m, n in [(2, 32), (32, 32), (32, 32)]]
    params, points = xf.device_put(((layers, normal(32) / 6), uniform(512, 2)))

    def field(params: Any, point: Any) -> Any:
        h = point
        for w, b in params[0]:
            h = xnp.tanh(h @ w + b)
        return h @ params[1] * xnp.prod(point * (1 - point))

    def residual(params: Any, point: Any) -> Any:
        return xnp.trace(xf.hessian(field, 1)(params, point)) + xnp.sin(xnp.pi * point).prod()

    loss = lambda params, points: xnp.mean(xf.vmap(residual, (None, 0))(params, points) ** 2)
    slope = xf.jit(xf.grad(loss))
    return lambda: slope(params, points)


def variational_circuit(xf: Any) -> Work:
    """The gradient of a magnetization after three layers of gates on eight qubits."""
    xnp, qubits = xf.numpy, 8
    angles = xf.device_put(normal(3, qubits, 2))
    cnot = np.eye(4, dtype=np.complex64)[[0, 1, 3, 2]].reshape(2, 2, 2, 2)

    def rotation(tilt: Any, phase: Any) -> Any:
        c, s, turn = xnp.cos(tilt / 2), xnp.sin(tilt / 2), xnp.exp(0.5j * phase)
        return xnp.array([[c / turn, -s / turn], [s * turn, c * turn]])

    def apply(gate: Any, state: Any, *wires: int) -> Any:
        inputs = tuple(range(len(wires), 2 * len(wires)))
        return xnp.moveaxis(xnp.tensordot(gate, state, (inputs, wires)), range(len(wires)), wires)

    def magnetization(angles: Any) -> Any:
        state = xnp.zeros((2,) * qubits, xnp.complex64).at[(0,) * qubits].set(1)
        for layer in angles:
            for wire in range(qubits):
                state = apply(rotation(*layer[wire]), state, wire)
            for wire in range(qubits - 1):
                state = apply(cnot, state, wire, wire + 1)
        chances = xnp.abs(state) ** 2
        return sum(1 - 2 * chances.take(1, axis=wire).sum() for wire in range(qubits))

    slope = xf.jit(xf.value_and_grad(magnetization))
    return lambda: slope(angles)


ROWS = [
    program_row("Physics: a heated plate", heated_plate),
    program_row("Physics: spectral flow", vortices),
    program_row("Physics: lattice Boltzmann flow", lattice_flow),
    program_row("Physics: a gradient through conjugate gradients", membrane),
    program_row("Physics: a network trained on Poisson's equation", informed_network),
    program_row("Physics: a variational quantum circuit", variational_circuit),
]
