import jax
import jax.numpy as jnp
import optax

from workloads import data

X, LABELS = data(32, 5), data(32, 3).argmax(1)
START = {"w": jnp.asarray(data(5, 3)), "b": jnp.zeros(3)}


def _loss(params):
    logits = X @ params["w"] + params["b"]
    return optax.softmax_cross_entropy_with_integer_labels(logits, LABELS).mean()


def _train(optimizer):
    def step(carry, _):
        params, state = carry
        loss, grads = jax.value_and_grad(_loss)(params)
        updates, state = optimizer.update(grads, state, params)
        return (optax.apply_updates(params, updates), state), loss

    (params, _), losses = jax.lax.scan(step, (START, optimizer.init(START)), length=20)
    return params, losses


def first_order():
    schedule = optax.warmup_cosine_decay_schedule(0.0, 0.1, 5, 20)
    optimizers = [
        optax.chain(optax.clip_by_global_norm(0.5), optax.adamw(schedule)),
        optax.MultiSteps(optax.sgd(0.1, 0.9, nesterov=True), 2),
        optax.partition({"w": optax.adafactor(0.1), "b": optax.lion(0.01)}, {"w": "w", "b": "b"}),
        optax.apply_if_finite(optax.inject_hyperparams(optax.lamb)(0.05), 3),
        optax.noisy_sgd(0.1, key=0),
        optax.contrib.muon(0.05),
    ]
    return [_train(optimizer) for optimizer in optimizers]


def lbfgs_with_line_search():
    optimizer = optax.lbfgs()

    @jax.jit
    def step(params, state):
        value, grad = optax.value_and_grad_from_state(_loss)(params, state=state)
        updates, state = optimizer.update(
            grad, state, params, value=value, grad=grad, value_fn=_loss
        )
        return optax.apply_updates(params, updates), state

    params, state = START, optimizer.init(START)
    for _ in range(5):
        params, state = step(params, state)
    return params, _loss(params)
