import jax
import jax.numpy as jnp
from flowjax.distributions import Normal
from flowjax.flows import masked_autoregressive_flow
from flowjax.train import fit_to_data

from workloads import data


def fitting_an_autoregressive_flow():
    keys, x = jax.random.split(jax.random.key(0), 3), data(40, 2)
    base = Normal(jnp.zeros(2))
    flow = masked_autoregressive_flow(keys[0], base_dist=base, flow_layers=2, nn_width=4)
    flow, losses = fit_to_data(keys[1], flow, x, max_epochs=2, show_progress=False)
    return (
        jnp.array(losses["train"] + losses["val"]),
        flow.log_prob(x[:3]),
        flow.sample(keys[2], (2,)),
    )
