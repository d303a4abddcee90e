import jax
import numpy as np
import rlax

from workloads import data


def actor_critic_with_vtrace():
    observations, rewards, behaviour = data(7, 3), data(6), data(6, 4)
    discounts = np.full(6, 0.9, np.float32)

    def loss(weights):
        values, logits = observations @ weights[:, 0], observations[:-1] @ weights[:, 1:]
        actions = rlax.softmax().sample(jax.random.key(0), behaviour)
        ratios = rlax.categorical_importance_sampling_ratios(logits, behaviour, actions)
        trace = rlax.vtrace_td_error_and_advantage(
            values[:-1], values[1:], rewards, discounts, ratios
        )
        policy = rlax.policy_gradient_loss(logits, actions, trace.pg_advantage, discounts)
        return policy + rlax.l2_loss(trace.errors).mean() + rlax.entropy_loss(logits, discounts)

    return jax.jit(jax.value_and_grad(loss))(data(3, 5))


def distributional_q_learning():
    atoms, logits = np.linspace(-2, 2, 5, dtype=np.float32), data(2, 3, 5)
    loss = lambda q: rlax.categorical_q_learning(atoms, q, 1, 0.5, 0.9, atoms, logits[1])
    return jax.jit(jax.value_and_grad(loss))(logits[0])
