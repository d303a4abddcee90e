import jax
import jax.numpy as jnp
import mctx

from workloads import data


def _model(weights, key, action, state):
    state = jnp.tanh(state @ weights + jax.nn.one_hot(action, 4))
    return mctx.RecurrentFnOutput(
        reward=state[:, 0],
        discount=jnp.full(len(state), 0.9),
        prior_logits=state,
        value=state[:, 1],
    ), state


def tree_search():
    root = mctx.RootFnOutput(prior_logits=data(2, 4), value=data(2), embedding=data(4, 2).T)

    def search(policy):
        found = policy(jnp.asarray(data(4, 4)), jax.random.key(0), root, _model, num_simulations=12)
        return found.action, found.action_weights, found.search_tree.node_visits

    root = jax.tree.map(jnp.asarray, root)
    return search(mctx.gumbel_muzero_policy), search(mctx.muzero_policy)
