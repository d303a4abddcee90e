import jax
import jax.numpy as jnp
import jaxopt

from workloads import data

jax.config.update("jax_enable_x64", True)
X, Y = data(12, 3, dtype=float), data(12, dtype=float)


def implicit_gradient_of_a_ridge_fit():
    def held_out_loss(penalty):
        objective = lambda w, p: ((X[:8] @ w - Y[:8]) ** 2).mean() + p * w @ w
        fit = jaxopt.LBFGS(objective, maxiter=30, tol=1e-10).run(jnp.zeros(3), penalty).params
        return ((X[8:] @ fit - Y[8:]) ** 2).mean()

    return jax.jit(jax.value_and_grad(held_out_loss))(0.3)


def lasso():
    solver = jaxopt.ProximalGradient(jaxopt.objective.least_squares, jaxopt.prox.prox_lasso)
    return solver.run(jnp.zeros(3), 0.1, (X, Y)).params
