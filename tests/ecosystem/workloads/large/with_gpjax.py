import gpjax
import jax
import optax

from workloads import data

jax.config.update("jax_enable_x64", True)


def regression():
    points = gpjax.Dataset(X=data(10, 1, dtype=float), y=data(1, 10, dtype=float).T)
    prior = gpjax.gps.Prior(mean_function=gpjax.mean_functions.Zero(), kernel=gpjax.kernels.RBF())
    posterior = prior * gpjax.likelihoods.Gaussian()
    loss = lambda model, points: -gpjax.objectives.conjugate_mll(model, points)
    options = {"optim": optax.adam(0.05), "num_iters": 5, "verbose": False}
    fitted, history = gpjax.fit(model=posterior, objective=loss, train_data=points, **options)
    return history, fitted.predict(data(3, 1, dtype=float), train_data=points).mean
