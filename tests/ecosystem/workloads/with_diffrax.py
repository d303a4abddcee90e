"""In double precision, where rounding is too small to change the choice of steps."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import optimistix

from workloads import raises

jax.config.update("jax_enable_x64", True)
START = jnp.array([2.0, 0.0])


def _oscillator(t, y, mu):
    return jnp.stack([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]])


def _solve(mu, solver, **options):
    controller = diffrax.PIDController(1e-5, 1e-7)
    term = diffrax.ODETerm(_oscillator)
    return diffrax.diffeqsolve(
        term, solver, 0, 3, None, START, mu, stepsize_controller=controller, **options
    )


def batched_gradients():
    def loss(mu):
        solution = _solve(mu, diffrax.Tsit5(), saveat=diffrax.SaveAt(ts=jnp.linspace(0, 3, 5)))
        return jnp.sum(solution.ys**2), solution.stats["num_steps"]

    return jax.jit(jax.vmap(jax.value_and_grad(loss, has_aux=True)))(jnp.array([0.5, 2.0]))


def other_adjoints():
    end = lambda adjoint: lambda mu: _solve(mu, diffrax.Bosh3(), adjoint=adjoint).ys.sum()
    return [
        jax.grad(end(diffrax.BacksolveAdjoint()))(1.0),
        jax.jvp(end(diffrax.ForwardMode()), (1.0,), (1.0,)),
    ]


def stiff_solver():
    return jax.value_and_grad(lambda mu: _solve(mu, diffrax.Kvaerno3()).ys.sum())(20.0)


def stochastic():
    path = diffrax.VirtualBrownianTree(0, 1, 1e-2, (), jax.random.key(0))
    drift, noise = diffrax.ODETerm(lambda t, y, _: -y), lambda t, y, _: 0.3 * y
    terms = diffrax.MultiTerm(drift, diffrax.ControlTerm(noise, path))
    return diffrax.diffeqsolve(terms, diffrax.Heun(), 0, 1, 0.05, 1.0).ys


def event_and_step_limit():
    event = diffrax.Event(lambda t, y, args, **_: y[0], optimistix.Newton(1e-8, 1e-8))
    too_few = eqx.filter_jit(lambda mu: _solve(mu, diffrax.Bosh3(), max_steps=3))
    crossing = _solve(1.0, diffrax.Tsit5(), event=event).ts
    return crossing, raises(eqx.EquinoxRuntimeError, too_few, jnp.ones(()))
