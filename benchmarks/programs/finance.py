"""Options, backtests and volatility."""

from typing import Any

import numpy as np

from programs.timing import Work, normal, program_row


def asian_greeks(xf: Any) -> Work:
    xnp = xf.numpy

    def price(spot: float, volatility: float, rate: float, key: Any) -> Any:
        dt = 1 / 64
        shocks = xf.random.normal(key, (10_000, 64))
        moves = (rate - volatility**2 / 2) * dt + volatility * xnp.sqrt(dt) * shocks
        paths = spot * xnp.exp(xnp.cumsum(moves, axis=1))
        return xnp.exp(-rate) * xnp.maximum(paths.mean(axis=1) - 100, 0).mean()

    greeks = xf.jit(xf.value_and_grad(price, argnums=(0, 1, 2)))
    return lambda: greeks(100.0, 0.2, 0.03, xf.random.key(0))


def american_puts(xf: Any) -> Work:
    xnp, steps = xf.numpy, 300

    def put(strike: Any, volatility: Any) -> Any:
        up, growth = xnp.exp(volatility / steps**0.5), xnp.exp(0.05 / steps)
        chance = (growth - 1 / up) / (up - 1 / up)
        payoff = lambda t: xnp.maximum(strike - 100 * up ** (2 * xnp.arange(steps + 1) - t), 0)

        def back(i: Any, values: Any) -> Any:
            held = (chance * xnp.roll(values, -1) + (1 - chance) * values) / growth
            return xnp.maximum(held, payoff(steps - 1 - i))

        return xf.lax.fori_loop(0, steps, back, payoff(steps))[0]

    prices = xf.jit(xf.vmap(put, in_axes=(0, None)))
    return lambda: prices(np.linspace(80, 120, 32), 0.25)


def backtest(xf: Any) -> Work:
    xnp = xf.numpy
    prices = xf.device_put(100 * np.exp(0.01 * normal(2500, 40).cumsum(0)))

    def work() -> Any:
        returns = xnp.diff(xnp.log(prices), axis=0)
        totals = xnp.cumsum(returns, axis=0)
        momentum = totals[60:-1] - totals[:-61]
        signal = momentum - momentum.mean(axis=1, keepdims=True)
        weights = signal / xnp.abs(signal).sum(axis=1, keepdims=True)
        daily = (weights * returns[61:]).sum(axis=1)
        wealth = xnp.cumprod(1 + daily)
        return {
            "volatility": daily.std() * 252**0.5,
            "drawdown": (1 - wealth / xf.lax.cummax(wealth)).max(),
            "at risk": xnp.percentile(daily, 5),
            "turnover": xnp.abs(xnp.diff(weights, axis=0)).sum(axis=1).mean(),
            "correlations": xnp.corrcoef(returns.T),
        }

    return work


def garch_fit(xf: Any) -> Work:
    from scipy.optimize import minimize

    xnp = xf.numpy
    returns = normal(2000) * (1 + 0.6 * np.sin(np.arange(2000, dtype=np.float32) / 40))

    @xf.jit
    @xf.value_and_grad
    def surprise(raw: Any) -> Any:
        floor, (news, memory, _) = xnp.exp(raw[0]), xf.nn.softmax(raw[1:])
        step = lambda variance, r: (floor + news * r**2 + memory * variance, variance)
        variances = xf.lax.scan(step, xnp.var(returns), returns)[1]
        return xnp.mean(xnp.log(variances) + returns**2 / variances)

    def objective(raw: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = surprise(raw)
        return float(value), np.asarray(slope, np.float64)

    options = {"maxiter": 8}
    return lambda: minimize(objective, np.zeros(4), jac=True, method="BFGS", options=options).fun


ROWS = [
    program_row("Finance: Greeks of an Asian option", asian_greeks),
    program_row("Finance: American puts on a binomial tree", american_puts),
    program_row("Finance: an eager backtest", backtest),
    program_row("Finance: GARCH fitted by SciPy", garch_fit),
]
