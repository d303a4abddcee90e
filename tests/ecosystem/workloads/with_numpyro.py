"""In double precision, where rounding is too small to change a chain's path."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro import infer, optim
from numpyro.infer.autoguide import AutoLaplaceApproximation, AutoMultivariateNormal, AutoNormal
from numpyro.infer.inspect import get_dependencies
from numpyro.nn import AutoregressiveNN

from workloads import data

numpyro.enable_x64()
X = data(30, 2, dtype=float)
Y = X @ [1.0, -2.0] + 0.3 * data(30, dtype=float)


def _model(y=None):
    weights = numpyro.sample("weights", dist.Normal(0, 2).expand([2]).to_event())
    noise = numpyro.sample("noise", dist.Gamma(2, 2))
    with numpyro.plate("rows", len(X)):
        numpyro.sample("y", dist.Normal(jnp.dot(X, weights), noise), obs=y)


def nuts_and_prediction():
    mcmc = infer.MCMC(infer.NUTS(_model), num_warmup=15, num_samples=15, progress_bar=False)
    mcmc.run(jax.random.key(0), Y, extra_fields=["num_steps"])
    predicted = infer.Predictive(_model, mcmc.get_samples())(jax.random.key(1))
    return mcmc.get_samples(), mcmc.get_extra_fields(), predicted


def variational_inference():
    runs = [
        infer.SVI(_model, AutoNormal(_model), optim.Adam(0.05), infer.TraceGraph_ELBO()),
        infer.SVI(_model, AutoMultivariateNormal(_model), optim.Adagrad(0.1), infer.Trace_ELBO(2)),
    ]
    results = [svi.run(jax.random.key(0), 30, Y, progress_bar=False) for svi in runs]
    return [(result.params, result.losses) for result in results]


def flow_network():
    init, apply = AutoregressiveNN(3, [6, 6], skip_connections=True)
    _, params = init(jax.random.key(0), (3,))
    return apply(params, data(2, 3, dtype=float))


def optimizers():
    results = []
    for optimizer in [
        optim.SGD(lambda step: 0.1 / (step + 1)),
        optim.Momentum(0.1, 0.5),
        optim.RMSProp(0.1),
        optim.RMSPropMomentum(lambda step: 0.1 / (step + 1)),
        optim.ClippedAdam(0.1, clip_norm=0.5),
    ]:
        state = optimizer.init({"x": jnp.asarray(X)})
        for _ in range(3):
            state = optimizer.update(jax.tree.map(jnp.sin, optimizer.get_params(state)), state)
        results.append(optimizer.get_params(state))
    return results


def model_structure():
    found = get_dependencies(_model, (Y,))
    return [str([sorted(parents) for parents in part.values()]) for part in found.values()]


def laplace_approximation_by_bfgs():
    """From a random start, JAX's line search gives up, and so has no minimum to compare with."""
    start = infer.init_to_value(values={"weights": jnp.array([0.8, -1.8]), "noise": 0.5})
    guide = AutoLaplaceApproximation(_model, init_loc_fn=start)
    svi = infer.SVI(_model, guide, optim.Minimize(), infer.Trace_ELBO())
    state, loss = svi.update(svi.init(jax.random.key(0), Y), Y)
    return loss, guide.median(svi.get_params(state))
