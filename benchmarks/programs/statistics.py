"""Fitting, resampling, sampling and optimal transport."""

from typing import Any

import numpy as np

from programs.timing import Work, integers, normal, program_row, uniform


def sinkhorn(xf: Any) -> Work:
    xnp, logsumexp = xf.numpy, xf.scipy.special.logsumexp
    clouds = xf.device_put((normal(300, 5), 1 + normal(400, 5)))

    @xf.jit
    def transport(x: Any, y: Any, blur: float) -> Any:
        cost = ((x[:, None] - y) ** 2).sum(-1)

        def balance(state: Any) -> Any:
            f, g, _ = state
            new_f = -blur * logsumexp((g - cost) / blur, axis=1, b=1 / len(y))
            g = -blur * logsumexp((new_f[:, None] - cost) / blur, axis=0, b=1 / len(x))
            return new_f, g, xnp.abs(new_f - f).max()

        start = xnp.zeros(len(x)), xnp.zeros(len(y)), xnp.inf
        f, g, _ = xf.lax.while_loop(lambda state: state[2] > 1e-3, balance, start)
        return f.mean() + g.mean()

    return lambda: transport(*clouds, 0.5)


def mixture(xf: Any) -> Work:
    """Expectation-maximization for six Gaussians with full covariances."""
    xnp, log_density = xf.numpy, xf.scipy.stats.multivariate_normal.logpdf
    data = 3 * normal(6, 5)[integers(6, 4000)] + normal(4000, 5)
    data, start = xf.device_put((data, (np.ones(6) / 6, data[:6], np.tile(np.eye(5), (6, 1, 1)))))

    @xf.jit
    def improve(model: Any, data: Any) -> Any:
        weights, means, covariances = model
        scores = xf.vmap(log_density, (None, 0, 0), 1)(data, means, covariances)
        shares = xf.nn.softmax(scores + xnp.log(weights), axis=1)
        counts = shares.sum(0)
        means = shares.T @ data / counts[:, None]
        offsets = data[:, None] - means
        spreads = xnp.einsum("nk,nki,nkj->kij", shares, offsets, offsets) / counts[:, None, None]
        return counts / len(data), means, spreads + 1e-4 * xnp.eye(5)

    def work() -> Any:
        model = start
        for _ in range(10):
            model = improve(model, data)
        return model

    return work


def bootstrap(xf: Any) -> Work:
    xnp, incomes = xf.numpy, xf.device_put(np.exp(normal(500)))

    def statistics(key: Any, data: Any) -> Any:
        sample = xf.random.choice(key, data, data.shape)
        return xnp.array([xnp.median(sample), sample.std(ddof=1)])

    @xf.jit
    def intervals(key: Any, data: Any) -> Any:
        draws = xf.vmap(statistics, (0, None))(xf.random.split(key, 300), data)
        return xnp.quantile(draws, xnp.array([0.025, 0.975]), axis=0)

    return lambda: intervals(xf.random.key(0), incomes)


def probit_regression(xf: Any) -> Work:
    """Newton's method with no `jit`, and standard errors from the Hessian."""
    xnp, norm = xf.numpy, xf.scipy.stats.norm
    x = normal(1000, 6)
    x, signs = xf.device_put((x, np.sign(x @ uniform(6) + normal(1000))))
    surprise = lambda beta: -norm.logcdf(signs * (x @ beta)).sum()

    def work() -> Any:
        beta = xnp.zeros(6)
        for _ in range(3):
            curvature = xf.hessian(surprise)(beta)
            beta -= xnp.linalg.solve(curvature, xf.grad(surprise)(beta))
        errors = xnp.sqrt(xnp.diag(xnp.linalg.inv(curvature)))
        return beta, errors

    return work


def particle_filter(xf: Any) -> Work:
    """A stochastic volatility model, with systematic resampling of 2,000 particles."""
    xnp, random, norm = xf.numpy, xf.random, xf.scipy.stats.norm
    returns = xf.device_put(normal(50))

    def step(particles: Any, inputs: Any) -> Any:
        kick, offset = random.split(inputs[0])
        particles = 0.9 * particles + 0.2 * random.normal(kick, particles.shape)
        fits = norm.logpdf(inputs[1], scale=xnp.exp(particles / 2))
        marks = (xnp.arange(2000) + random.uniform(offset)) / 2000
        survivors = xnp.searchsorted(xnp.cumsum(xf.nn.softmax(fits)), marks)
        return particles[survivors], xf.nn.logsumexp(fits) - xnp.log(2000)

    @xf.jit
    def evidence(key: Any, returns: Any) -> Any:
        inputs = random.split(key, len(returns)), returns
        return xf.lax.scan(step, xnp.zeros(2000), inputs)[1].sum()

    return lambda: evidence(random.key(0), returns)


def gibbs(xf: Any) -> Work:
    """Failure rates of 40 machines, under a shared gamma prior."""
    xnp, random = xf.numpy, xf.random
    data = xf.device_put((integers(20, 40), 1 + 10 * uniform(40)))

    @xf.jit
    def sample(key: Any, failures: Any, hours: Any) -> Any:
        def sweep(scale: Any, key: Any) -> Any:
            first, second = random.split(key)
            rates = random.gamma(first, failures + 1.8) / (hours + scale)
            return random.gamma(second, 1.8 * len(hours) + 0.1) / (1 + rates.sum()), rates

        return xnp.mean(xf.lax.scan(sweep, 1.0, random.split(key, 200))[1][50:], axis=0)

    return lambda: sample(random.key(0), *data)


ROWS = [
    program_row("Statistics: optimal transport by Sinkhorn", sinkhorn),
    program_row("Statistics: a Gaussian mixture", mixture),
    program_row("Statistics: bootstrap intervals", bootstrap),
    program_row("Statistics: eager probit regression", probit_regression),
    program_row("Statistics: a particle filter", particle_filter),
    program_row("Statistics: Gibbs sampling", gibbs),
]
