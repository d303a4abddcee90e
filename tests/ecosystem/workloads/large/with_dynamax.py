import jax
from dynamax.hidden_markov_model import CategoricalHMM
from dynamax.linear_gaussian_ssm import LinearGaussianSSM

from workloads import data


def expectation_maximization():
    model, emissions = CategoricalHMM(2, 1, 3), data(30, 1, 3).argmax(-1)
    guess = dict(
        initial_probs=jax.nn.softmax(data(2)), transition_matrix=jax.nn.softmax(data(2, 2))
    )
    params, properties = model.initialize(emission_probs=jax.nn.softmax(data(2, 1, 3)), **guess)
    params, scores = model.fit_em(params, properties, emissions, num_iters=3, verbose=False)
    return params, scores, model.most_likely_states(params, emissions)


def kalman_smoothing():
    model = LinearGaussianSSM(2, 3)
    params, _ = model.initialize(jax.random.key(0))
    smoothed = jax.jit(model.smoother)(params, data(12, 3))
    return smoothed.marginal_loglik, smoothed.smoothed_means
