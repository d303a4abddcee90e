import gymnax
import jax


def rollouts_of_a_random_policy():
    env, params = gymnax.make("CartPole-v1")

    def step(state, key):
        action = env.action_space(params).sample(key)
        seen, state, reward, done, _ = env.step(key, state, action, params)
        return state, (seen, reward, done)

    rollout = lambda key: jax.lax.scan(step, env.reset(key, params)[1], jax.random.split(key, 25))
    return jax.jit(jax.vmap(rollout))(jax.random.split(jax.random.key(0), 3))[1]
